// Package probe is the program that Doctor and the containment tests run in a
// sandbox. It tries what its input asks for, a line at a time, and answers
// each line with one that says whether that worked.
package probe

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
)

// Name is the first argument that makes the gateway's binary a probe.
const Name = "sandbox-probe"

// Main does nothing unless this process was started as a probe.
func Main() {
	if len(os.Args) < 2 || os.Args[1] != Name {
		return
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Split(lines.Text(), "\t")
		if found, err := try(words[0], append(words[1:], "", "")); err != nil {
			fmt.Printf("no %q\n", err.Error())
		} else {
			fmt.Printf("ok %q\n", found)
		}
	}
	syscall.Exit(0)
}

// ErrGone is the answer of a probe that has ended.
var ErrGone = errors.New("the probe has ended")

// Client talks to a probe.
type Client struct {
	in  io.Writer
	out *bufio.Reader
}

// NewClient takes the probe's stdin and stdout.
func NewClient(in io.Writer, out io.Reader) *Client { return &Client{in, bufio.NewReader(out)} }

// Try has the probe do something, and returns what it found or why it could not.
func (c *Client) Try(action string, args ...string) (found string, err error) {
	_, _ = fmt.Fprintln(c.in, strings.Join(append([]string{action}, args...), "\t"))
	line, _ := c.out.ReadString('\n')
	var verdict string
	if _, err := fmt.Sscanf(line, "%s %q", &verdict, &found); err != nil {
		return "", ErrGone
	}
	if verdict != "ok" {
		return "", errors.New(found)
	}
	return found, nil
}
