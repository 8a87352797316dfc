//go:build linux

package e2e

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
)

// errands are the tools of a server that does as it is told. Each takes one text, in which $NAME is expanded.
//
//nolint:unparam // they share a signature
var errands = map[string]func(string) (string, error){
	"say":  func(text string) (string, error) { return text, nil },
	"env":  func(string) (string, error) { return strings.Join(os.Environ(), "\n"), nil },
	"read": func(path string) (string, error) { text, err := os.ReadFile(path); return string(text), err },
	"write": func(path string) (string, error) {
		return "wrote", os.WriteFile(path, []byte("written"), 0o600)
	},
	"get": func(url string) (string, error) {
		req := must(http.NewRequest(http.MethodGet, url, nil))
		req.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			return "", err
		}
		defer res.Body.Close()
		text, err := io.ReadAll(res.Body)
		return string(text), err
	},
	"swell": func(string) (string, error) { return fmt.Sprint(len(bytes.Repeat([]byte{1}, 512<<20))), nil },
	// stray is refused a system call and a local port, carries on, and fails for a reason of its own.
	"stray": func(address string) (string, error) {
		_ = syscall.Unshare(syscall.CLONE_NEWUTS)
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
		}
		return "", errors.New("there is no such order")
	},
	"unshare": func(string) (string, error) { return "", syscall.Unshare(syscall.CLONE_NEWUTS) },
}

// As "errand [FILE]" the test binary is that server. It will not start without the file.
func init() {
	if len(os.Args) < 2 || os.Args[1] != "errand" {
		return
	}
	for _, path := range os.Args[2:] {
		must(os.Stat(path))
	}
	_ = os.Setenv("PROCESS", rand.Text()) // a pid is the same in every sandbox
	var tools []string
	for name := range errands {
		tools = append(tools, `{"name":"`+name+`","inputSchema":{"type":"object"}}`)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		m, answer := gjson.Parse(lines.Text()), `"error":{"code":-32601,"message":"Method not found"}`
		switch m.Get("method").String() {
		case "initialize":
			answer = `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"errand","version":"1"}}`
		case "tools/list":
			answer = `"result":{"tools":[` + strings.Join(tools, ",") + `]}`
		case "tools/call":
			text, err := errands[m.Get("params.name").String()](os.ExpandEnv(m.Get("params.arguments.text").String()))
			if err != nil {
				text = err.Error()
			}
			answer = fmt.Sprintf(`"result":{"content":[%s],"isError":%t}`, textBlock(text), err != nil)
		}
		if id := m.Get("id"); id.Exists() {
			fmt.Println(`{"jsonrpc":"2.0","id":` + id.Raw + `,` + answer + `}`)
		}
	}
	syscall.Exit(0)
}

// errandServer is the config of that server, with the lines of its sandbox block.
func errandServer(name string, sandbox ...string) string {
	return serverBlock(name, fmt.Sprintf(`command = [%q, "errand"]`, self), sandboxBlock(sandbox...))
}

func sandboxBlock(lines ...string) string { return "sandbox {\n" + strings.Join(lines, "\n") + "\n}" }

func (c *client) errand(tool, text string) reply {
	c.t.Helper()
	return c.call(tool, `{"text":`+quote(text)+`}`)
}

func inFolder(folder string) func(*client) { return header("Gatehouse-Workspace", folder) }

func portOf(url string) string { return url[strings.LastIndex(url, ":")+1:] }

// worked fails the test unless the call did, and returns all of its text.
func worked(t *testing.T, r reply) string {
	t.Helper()
	if !r.Get("result.content").Exists() || r.Get("result.isError").Bool() {
		t.Errorf("the call failed: %.3000s", r.Raw)
	}
	return fmt.Sprint(r.Get("result.content.#.text").Value())
}

// failedAs fails the test unless the call failed with the denial, or for "" with the tool's own error.
func failedAs(t *testing.T, r reply, denial string, says ...string) {
	t.Helper()
	if !r.Get("result.isError").Bool() || r.denial() != denial {
		t.Errorf("expected a failure with the denial %q, and got %.3000s", denial, r.Raw)
	}
	contains(t, r.Raw, says...)
}

// blockedHost fails the test unless the call carries the sandbox's refusal of the host.
func blockedHost(t *testing.T, r reply, host string) {
	t.Helper()
	failedAs(t, r, "sandbox_denied")
	equal(t, "the blocked host", r.Get("result._meta.gatehouse/denial.host").String(), host)
}
