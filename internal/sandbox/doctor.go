package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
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
		e.otherProcesses(),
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

func (e *exam) otherProcesses() Check {
	const name, detail = "other processes", "other processes cannot be seen or signalled"
	pid := strconv.Itoa(os.Getpid())
	own, _ := os.ReadFile("/proc/self/cmdline")
	switch seen, err := e.patient.Try("read", "/proc/"+pid+"/cmdline"); {
	case err != nil:
		return e.forbidden(name, detail, []string{"signal", pid})
	case seen == string(own):
		return e.failed(name, "the gateway's process can be seen")
	}
	// In a container the gateway's number is low, and inside means another process.
	return Check{Name: name, OK: true, Detail: detail}
}

func (e *exam) failed(name, detail string) Check {
	fix := "This is a fault in Gatehouse or in this kernel. Please report it, with this output."
	if e.iso == None || e.iso == Landlock {
		fix = fmt.Sprintf("Isolation %q does not promise this. Leave isolation unset to get it.", e.iso)
	}
	return Check{Name: name, Detail: detail, Fix: fix}
}
