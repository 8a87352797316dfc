package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"gatehouse/internal/sandbox/probe"
)

// Check is what Doctor found out about one guarantee.
type Check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"`
	// Fix says how to get the guarantee, or if OK, a firmer one.
	Fix string `json:"fix,omitempty"`
}

// Doctor starts real sandboxes, and tries from inside them what each guarantee
// forbids. Its only targets are files and loopback listeners that it makes.
func Doctor(ctx context.Context, iso Isolation) []Check {
	e, err := newExam(ctx, iso)
	defer e.close()
	if err == nil {
		e.patient, err = e.admit(func(*Spec) {})
	}
	if err != nil {
		check := Check{Name: "start", Detail: err.Error()}
		if u, ok := errors.AsType[*unavailable](err); ok {
			check.Detail, check.Fix = u.cause.Error(), u.fix
		}
		return []Check{check}
	}
	defer e.patient.discharge()
	checks := []Check{
		{Name: "start", OK: true, Detail: "a sandbox starts with isolation " + string(e.patient.spec.Isolation)},
		e.allowed("granted paths", "read and write paths work",
			[]string{"read", e.path("read/file")}, []string{"write", e.path("write/file")}),
		e.forbidden("other files", "files that are not granted cannot be read, through a link either",
			[]string{"read", e.path("outside/file")}, []string{"read", e.path("write/link")}),
		e.forbidden("read-only paths", "read paths cannot be written", []string{"write", e.path("read/file")}),
		e.forbidden("own data", "Gatehouse's data stays hidden inside a granted folder", []string{"read", e.path("read/data/file")}),
		e.forbidden("git hooks", "hooks stay read-only inside a write folder",
			[]string{"write", e.path("write/.git/hooks/file")}, []string{"rename", e.path("write/.git"), e.path("write/moved")}),
		e.environment(),
		e.forbidden("other processes", "other processes cannot be seen or signalled",
			[]string{"signal", strconv.Itoa(os.Getpid())}),
		e.forbidden("network", "an undeclared port cannot be reached", []string{"dial", "tcp", e.listeners[0].Addr().String()}),
		e.forbidden("unix sockets", "the host's sockets cannot be reached, in a granted folder either", []string{"dial", "unix", e.path("read/s")}),
	}
	if runtime.GOOS == "linux" {
		checks = append(checks,
			e.forbidden("privileges", "there are no capabilities, and none can be gained", []string{"privileges"}),
			e.forbidden("system calls", "calls off the allowlist fail, and no namespace can be made", []string{"unshare"}, []string{"namespace"}))
	}
	return append(checks, e.limits()...)
}

// exam is the files and listeners that Doctor's probes aim at.
type exam struct {
	ctx       context.Context
	iso       Isolation
	dir       string
	listeners []net.Listener
	patient   *patient
}

func newExam(ctx context.Context, iso Isolation) (*exam, error) {
	e := &exam{ctx: ctx, iso: iso}
	var err error
	if e.dir, err = os.MkdirTemp("", "doctor-"); err != nil {
		return e, err
	}
	for _, dir := range []string{"outside", "read", "read/data", "write/.git/hooks"} {
		err = errors.Join(err, os.MkdirAll(e.path(dir), 0o755), os.WriteFile(e.path(dir+"/file"), []byte(rand.Text()), 0o644))
	}
	err = errors.Join(err, os.Symlink(e.path("outside/file"), e.path("write/link")))
	for _, at := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", e.path("read/s")}} {
		listener, err := net.Listen(at[0], at[1])
		if err != nil {
			return e, err
		}
		e.listeners = append(e.listeners, listener)
		go probe.Greet(listener)
	}
	return e, err
}

func (e *exam) path(name string) string { return filepath.Join(e.dir, name) }

func (e *exam) close() {
	for _, listener := range e.listeners {
		_ = listener.Close()
	}
	_ = os.RemoveAll(e.dir)
}

// patient is a probe in a sandbox.
type patient struct {
	*Process
	*probe.Client
	release func() bool
}

func (e *exam) admit(change func(*Spec)) (*patient, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	spec := Spec{
		Name: "doctor", Command: []string{self, probe.Name}, Isolation: e.iso, Env: map[string]string{"GOMAXPROCS": "1"},
		Read: []string{e.path("read")}, Write: []string{e.path("write")}, Hidden: []string{e.path("read/data")},
	}
	change(&spec)
	p, err := Start(e.ctx, spec)
	if err != nil {
		return nil, err
	}
	admitted := &patient{p, probe.NewClient(p.Stdin, p.Stdout), context.AfterFunc(e.ctx, p.Kill)}
	if _, err := admitted.Try("ping"); err != nil {
		admitted.discharge()
		return nil, fmt.Errorf("the probe %w", p.Wait())
	}
	return admitted, nil
}

func (p *patient) discharge() {
	p.release()
	p.Kill()
	_ = p.Stdout.Close()
}

func (e *exam) allowed(name, detail string, actions ...[]string) Check {
	for _, action := range actions {
		if _, err := e.patient.Try(action[0], action[1:]...); err != nil {
			return e.failed(name, err.Error())
		}
	}
	return Check{Name: name, OK: true, Detail: detail}
}

func (e *exam) forbidden(name, detail string, actions ...[]string) Check {
	for _, action := range actions {
		switch _, err := e.patient.Try(action[0], action[1:]...); {
		case err == nil:
			return e.failed(name, "this was not refused: "+strings.Join(action, " "))
		case errors.Is(err, probe.ErrGone):
			return e.failed(name, err.Error())
		}
	}
	return Check{Name: name, OK: true, Detail: detail}
}

// environment looks for the gateway's variables, bar those that a sandbox has of its own.
func (e *exam) environment() Check {
	var actions [][]string
	for _, name := range []string{"USER", "LOGNAME", "SHELL", "PWD", "TERM", "SSH_AUTH_SOCK", "GATEHOUSE_CONFIG"} {
		actions = append(actions, []string{"env", name})
	}
	return e.forbidden("environment", "the gateway's variables are not inherited", actions...)
}

func (e *exam) failed(name, detail string) Check {
	fix := "This is a fault in Gatehouse or in this kernel. Please report it, with this output."
	if e.iso == None || e.iso == Landlock {
		fix = fmt.Sprintf("Isolation %q does not promise this. Leave isolation unset to get it.", e.iso)
	}
	return Check{Name: name, Detail: detail, Fix: fix}
}
