// Package sandbox runs a program so that it can touch only what it was given.
//
// A Spec is first turned into a layout, which says what the program sees of the
// host and is the same on every platform. A backend then enforces that layout:
// Linux namespaces, gVisor, a container engine, Landlock alone, or Seatbelt.
// docs/threat-model.md says what each of them promises.
package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"gatehouse/internal/egress"
)

// Isolation names a way of confining a program. The zero value means Native.
type Isolation string

const (
	// Native is namespaces, Landlock and seccomp on Linux, and Seatbelt on macOS.
	Native Isolation = "native"
	// GVisor puts runsc's kernel between the program and a native sandbox.
	GVisor Isolation = "gvisor"
	// Landlock is Landlock and seccomp alone, for where namespaces are blocked.
	// It cannot hold an allowlist of hosts, so it is refused with any network.
	Landlock Isolation = "landlock"
	// None confines nothing. The program still ends with the gateway.
	None Isolation = "none"
)

// The limits of a Spec that sets none. They leave room for a browser.
const (
	DefaultMemory    int64 = 2 << 30
	DefaultProcesses       = 1024
)

// Spec says what to run, and all that it may touch.
type Spec struct {
	// Name is the server's. Under root it decides the uid.
	Name    string
	Command []string
	Env     map[string]string
	// Dir is the working folder, by default the private home. It grants
	// nothing: unless Read or Write cover it, it is there but empty.
	Dir    string
	Stderr io.Writer

	Isolation Isolation
	// Image is an OCI image to run under podman or Docker. Command may then be
	// empty. It replaces the image's entry point, unless it starts with a flag.
	Image string

	// Read and Write are absolute host paths, seen at the same paths inside.
	// Where one lies under another, the deeper one decides.
	Read, Write []string
	// Hidden paths can be neither seen nor replaced, whatever Read and Write say.
	Hidden []string
	// Home is the host folder that is kept as the private HOME. It is created
	// if need be, and may lie inside Hidden. Without it, HOME vanishes.
	Home string
	// Program lists read-only folders that the gateway itself provides. They
	// may lie inside Hidden. What they hold is untrusted.
	Program []string
	// Interpreter is the host's program that a package in Program was installed
	// for. Its installation is shown, and Command is run without being looked into.
	Interpreter string

	// Network is what the program may connect to. The zero value is nothing.
	Network egress.Policy

	// Memory is in bytes, and includes what is kept in /tmp. Zero means DefaultMemory.
	Memory int64
	// CPUs is a number of cores. Zero means no limit.
	CPUs float64
	// Processes counts threads too. Zero means DefaultProcesses.
	Processes int

	// Code is the strict profile for generated code: only the interpreter and
	// its libraries are there, and it can start no other process or program.
	Code bool
	// ExtraFiles become descriptors 3 and up. They remain the caller's to close.
	ExtraFiles []*os.File

	// Denied is told what the sandbox refused. It must not block, and may be
	// called from several goroutines.
	Denied func(Denial)

	// Tests set these to stand in for a lesser host: see jail.Plan.MaxABI.
	maxABI    int
	noCgroups bool
}

// settled checks the spec and fills in its defaults.
func (s Spec) settled() (Spec, error) {
	s.Isolation = cmp.Or(s.Isolation, Native)
	s.Memory = cmp.Or(s.Memory, DefaultMemory)
	s.Processes = cmp.Or(s.Processes, DefaultProcesses)
	if s.Denied == nil {
		s.Denied = func(Denial) {}
	}
	switch {
	case !slices.Contains([]Isolation{Native, GVisor, Landlock, None}, s.Isolation):
		return s, fmt.Errorf("unknown isolation %q", s.Isolation)
	case len(s.Command) == 0 && s.Image == "":
		return s, errors.New("no command")
	case s.Memory < 0 || s.CPUs < 0 || s.Processes < 0:
		return s, errors.New("a limit is negative")
	case s.Image != "" && (s.Isolation != Native || s.Code):
		return s, errors.New("an image is confined by its container engine: leave isolation unset")
	case s.Isolation == None && len(s.Network.Credentials) > 0:
		return s, errors.New(`isolation "none" has no gate to put a credential in at: pass it in env, or confine the server`)
	case s.Isolation == Landlock && !s.Network.IsZero():
		return s, errors.New(`isolation "landlock" cannot hold an allowlist of hosts: remove the network, or use "native"`)
	}
	for _, path := range slices.Concat(s.Read, s.Write, s.Hidden, s.Program, []string{cmp.Or(s.Home, "/")}) {
		if !filepath.IsAbs(path) {
			return s, fmt.Errorf("path %q is not absolute", path)
		}
	}
	return s, nil
}
