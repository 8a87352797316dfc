package sandbox

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gatehouse/internal/sandbox/layout"
	"gatehouse/internal/sandbox/probe"
)

// roles are the other programs that the test binary can be, by first argument.
var roles = map[string]func(){}

// afterAll undoes what several tests share.
var afterAll []func()

func TestMain(m *testing.M) {
	Main()
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		roles[os.Args[1]]()
	}
	m.Run()
	for _, cleanup := range afterAll {
		cleanup()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tree is a folder of the test's own. It is outside /tmp, which a sandbox has
// its own of, and its path is short enough for a Unix socket.
type tree string

func newTree(t testing.TB, files ...string) tree {
	dir := tree(layout.Real(must(os.MkdirTemp("/var/tmp", "sbx"))))
	t.Cleanup(func() { _ = os.RemoveAll(string(dir)) })
	for _, name := range files {
		dir.put(t, name, "content")
	}
	return dir
}

func (d tree) at(name string) string { return filepath.Join(string(d), name) }

func (d tree) put(t testing.TB, name, content string) {
	check(t, os.MkdirAll(filepath.Dir(d.at(name)), 0o755))
	check(t, os.WriteFile(d.at(name), []byte(content), 0o644))
}

// record collects what a sandbox reports.
type record struct {
	mu      sync.Mutex
	denials []Denial
	stderr  bytes.Buffer
}

func (r *record) Write(b []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stderr.Write(b)
}

func (r *record) denied(d Denial) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.denials = append(r.denials, d)
}

func (r *record) log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stderr.String()
}

func (r *record) find(kind, what string) (Denial, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.denials, func(d Denial) bool { return d.Kind == kind && strings.Contains(d.What, what) })
	if i < 0 {
		return Denial{}, false
	}
	return r.denials[i], true
}

func (r *record) await(t *testing.T, kind, what string) (d Denial) {
	t.Helper()
	eventually(t, "a "+kind+" denial of "+what, func() (ok bool) {
		d, ok = r.find(kind, what)
		return ok
	})
	return d
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// running is a started program. If it is the probe, it has a Client.
type running struct {
	*Process
	*probe.Client
	*record
	t testing.TB
}

func probeCommand() []string { return []string{must(os.Executable()), probe.Name} }

// start runs a spec, by default of the probe.
func start(t testing.TB, spec Spec) *running {
	t.Helper()
	r := &running{record: &record{}, t: t}
	if spec.Command == nil && spec.Image == "" {
		spec.Command = probeCommand()
	}
	spec.Stderr, spec.Denied = r.record, r.denied
	var err error
	r.Process, err = Start(t.Context(), spec)
	check(t, err)
	r.Client = probe.NewClient(r.Stdin, r.Stdout)
	t.Cleanup(func() {
		r.Kill()
		_ = r.Stdout.Close()
		if t.Failed() {
			t.Logf("the process %v; denials: %v; stderr: %s", r.Wait(), r.denials, r.log())
		}
	})
	return r
}

// can has the probe do something that must work.
func (r *running) can(action string, args ...string) string {
	r.t.Helper()
	found, err := r.Try(action, args...)
	if err != nil {
		r.t.Fatalf("%s %v: %v", action, args, err)
	}
	return found
}

// cannot has the probe do something that must be refused, and returns the error.
func (r *running) cannot(action string, args ...string) string {
	r.t.Helper()
	found, err := r.Try(action, args...)
	if err == nil || errors.Is(err, probe.ErrGone) {
		r.t.Fatalf("%s %v: got %q, %v; want a refusal", action, args, found, err)
	}
	return err.Error()
}

func (r *running) ending() *Exit {
	exit, _ := errors.AsType[*Exit](r.Wait())
	return exit
}

// output runs a program that must succeed, and returns what it prints.
func output(t testing.TB, spec Spec) string {
	t.Helper()
	r := start(t, spec)
	_ = r.Stdin.Close()
	out := must(io.ReadAll(r.Stdout))
	if r.ending().Code != 0 {
		t.Fatalf("%v failed, and printed %q", spec.Command, out)
	}
	return strings.TrimSpace(string(out))
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func contains(t testing.TB, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q lacks %q", text, want)
	}
}
