package sandbox

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"

	"gatehouse/internal/egress"
	"gatehouse/internal/process"
	"gatehouse/internal/sandbox/limit"
)

// Denial is something that a sandbox refused.
type Denial struct {
	// Kind is "network", "file", "syscall", "memory" or "processes".
	Kind string
	// What is the host and port, the path, the system call's name, or the limit.
	// A path is the program's own choice of text.
	What   string
	Reason string
	// Fix is the line for a sandbox block that would allow it, or "" if none should.
	Fix string
}

// Exit is how a program ended. Its text reads after "the process ".
type Exit struct {
	Code   int // -1 unless it exited by itself
	Signal syscall.Signal
	// Limit is "memory" or "processes" if it was killed for passing that.
	Limit string

	text string
}

func (e *Exit) Error() string { return e.text }

func exitOf(e *process.Exit) *Exit { return &Exit{Code: e.Code, Signal: e.Signal, text: e.Error()} }

// killedFor reports a kill by a limit, and returns the ending to go with it.
func (s Spec) killedFor(kind string) *Exit {
	d, text := s.limitDenial(kind), "was killed for passing its memory limit of %s"
	if kind == limit.Processes {
		text = "was killed for passing its limit of %s processes"
	}
	s.Denied(d)
	return &Exit{Code: -1, Signal: syscall.SIGKILL, Limit: kind, text: fmt.Sprintf(text, d.What)}
}

func (s Spec) limitDenial(kind string) Denial {
	if kind == limit.Processes {
		return Denial{kind, strconv.Itoa(s.Processes), "the sandbox reached its limit of processes and threads", fmt.Sprint("processes = ", 2*s.Processes)}
	}
	return Denial{limit.Memory, size(s.Memory), "the sandbox passed its memory limit", fmt.Sprintf("memory = %q", size(2*s.Memory))}
}

// size writes a number of bytes exactly, in the largest unit that divides it.
func size(n int64) string {
	for _, unit := range []struct {
		name  string
		bytes int64
	}{{"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}} {
		if n%unit.bytes == 0 {
			return fmt.Sprint(n/unit.bytes, unit.name)
		}
	}
	return fmt.Sprint(n, "B")
}

func networkDenial(d egress.Denial) Denial {
	what := d.Host
	if d.Port != 0 {
		what = net.JoinHostPort(d.Host, strconv.Itoa(d.Port))
	}
	return Denial{"network", what, d.Reason, d.Fix}
}

// grantLine writes a read or write line. The path came from the program, so it
// must not be able to start an HCL template.
func grantLine(key, path string) string {
	return key + " = [" + strings.NewReplacer("${", "$${", "%{", "%%{").Replace(strconv.Quote(path)) + "]"
}
