// Package e2e runs the real binary against real and fake peers. The tests that
// need more than Go are behind the tag "peers", and the slow ones behind "long".
package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gatehouse/e2e/fake"
)

var binary, goServer, self string

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "fake" {
		var o fake.Options
		if err := json.Unmarshal([]byte(os.Args[2]), &o); err != nil {
			panic(err)
		}
		if address := os.Getenv("LISTEN"); address != "" {
			panic(http.ListenAndServe(address, fake.New(o)))
		}
		fake.New(o).ServeStdio()
		syscall.Exit(0) // os.Exit would give the race detector a second
	}
	dir, err := os.MkdirTemp("", "gatehouse-e2e-")
	if err == nil {
		err = build(dir)
	}
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Println(err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

// build compiles the gateway with the race detector if the tests have it.
func build(dir string) (err error) {
	binary, goServer = filepath.Join(dir, "gatehouse"), filepath.Join(dir, "everything-server")
	args := []string{"build", "-o", dir}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	args = append(args, "gatehouse/cmd/gatehouse", "gatehouse/examples/support-desk/shop", "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w\n%s", err, out)
	}
	self, err = os.Executable()
	return err
}

// patience is how long a test waits for what must happen. No test passes by being quick.
const patience = 30 * time.Second

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.500v, want %.500v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%.300q is missing from:\n%.3000s", want, text)
		}
	}
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, s := range unwanted {
		if strings.Contains(text, s) {
			t.Errorf("%q must not be in:\n%.3000s", s, text)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func quote(s string) string { return string(must(json.Marshal(s))) }

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// alive reports whether a process runs. One that has ended and is not yet collected does not.
func alive(pid int) bool {
	out, _ := exec.Command("ps", "-o", "stat=", "-p", fmt.Sprint(pid)).Output()
	return len(out) > 0 && !strings.Contains(string(out), "Z")
}

func parentOf(pid int) int {
	return must(strconv.Atoi(strings.TrimSpace(string(must(exec.Command("ps", "-o", "ppid=", "-p", fmt.Sprint(pid)).Output())))))
}

func sha256Hex(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func childrenOf(pid int) int {
	parents := strings.Fields(string(must(exec.Command("ps", "-A", "-o", "ppid=").Output())))
	return len(slices.DeleteFunc(parents, func(p string) bool { return p != fmt.Sprint(pid) }))
}

// closedPort returns an address that refuses connections until the test ends.
func closedPort(t *testing.T) string {
	syscall.ForkLock.RLock()
	fd := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))
	syscall.CloseOnExec(fd)
	syscall.ForkLock.RUnlock()
	t.Cleanup(func() { _ = syscall.Close(fd) })
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint("127.0.0.1:", must(syscall.Getsockname(fd)).(*syscall.SockaddrInet4).Port)
}
