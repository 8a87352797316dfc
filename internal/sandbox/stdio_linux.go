package sandbox

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"gatehouse/internal/process"
	"gatehouse/internal/sandbox/jail"
)

// makePipes makes the program's stdin, stdout and stderr, and returns its ends
// of them. It never gets a descriptor of the gateway's own, such as a terminal.
func (s *session) makePipes() (theirs []*os.File, err error) {
	var ours []*os.File
	for fd := range 3 {
		near, far, err := os.Pipe()
		if err != nil {
			jail.CloseAll(ours)
			return theirs, fmt.Errorf("make pipe: %w", err)
		}
		if fd == 0 {
			near, far = far, near
		}
		_ = far.Chmod(0o666) // so that another uid can open /dev/stderr
		ours, theirs = append(ours, near), append(theirs, far)
	}
	process.Widen(ours[0])
	process.Widen(ours[1])
	s.Stdin, s.Stdout, s.stderr = ours[0], ours[1], copyStderr(ours[2], s.spec.Stderr)
	return theirs, nil
}

// stderrCopy passes stderr on, and keeps its start, where runsc or a container
// engine says why it failed.
type stderrCopy struct {
	pipe  *os.File
	to    io.Writer
	first []byte
	done  chan struct{}
}

func copyStderr(pipe *os.File, to io.Writer) *stderrCopy {
	c := &stderrCopy{pipe: pipe, to: to, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		defer pipe.Close()
		_, _ = io.Copy(c, struct{ io.Reader }{pipe})
	}()
	return c
}

// Write never fails, so that a broken log does not block the program.
func (c *stderrCopy) Write(b []byte) (int, error) {
	c.first = append(c.first, b[:min(len(b), 1024-len(c.first))]...)
	if c.to != nil {
		_, _ = c.to.Write(b)
	}
	return len(b), nil
}

// wait returns when all has been passed on. An engine's helper may hold the pipe open.
func (c *stderrCopy) wait() {
	_ = c.pipe.SetReadDeadline(time.Now().Add(time.Second))
	<-c.done
}

// start must follow wait.
func (c *stderrCopy) start() string { return strings.TrimSpace(string(c.first)) }
