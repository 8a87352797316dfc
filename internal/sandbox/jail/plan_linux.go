// Package jail is the inside of a Linux sandbox: the init that builds it, starts
// the program in it and ends it, and the link over which the gateway directs that.
//
// The init is the gateway's own binary, started once for each sandbox. It
// confines one of its threads and forks the program from there, so its other
// threads stay free to supervise, and nothing is executed a second time.
package jail

import (
	"gatehouse/internal/egress"
	"gatehouse/internal/process"
	"gatehouse/internal/sandbox/layout"
	"gatehouse/internal/sandbox/limit"
	"gatehouse/internal/sandbox/seccomp"
)

// Name is the init's argv[0], or its argv[1] where a loader or an engine decides
// argv[0]. It leaves out "gatehouse", so that `pkill -9 -f gatehouse` leaves
// the inits alive to clean up.
const Name = "mcp-server-init"

// Mode is where an init finds itself.
type Mode int

const (
	// Namespaces are fresh ones, with all capabilities in them.
	Namespaces Mode = iota
	// Shared is the host's namespaces, where only Landlock and seccomp confine.
	Shared
	// Container is one that an engine has built.
	Container
	// Runsc is Namespaces in which the program is gVisor, with a Guest inside it.
	Runsc
	// Guest is gVisor's own kernel.
	Guest
)

// Plan is all that an init is told. These files come with it, in this order:
// Extra for the program, Cgroups for it to join, and, if Opened, a tree for
// each Bind in Mounts.
type Plan struct {
	Mode   Mode
	Mounts []layout.Mount
	// Forbidden is layout.Layout.Forbidden.
	Forbidden []string
	Network   egress.Plan
	Filter    seccomp.Policy
	// Limits are those that no cgroup holds.
	Limits limit.Limits
	// MaxABI, if not zero, makes the init use no newer Landlock than that, and none if it is negative.
	MaxABI int

	Args, Env []string
	Dir       string

	Extra, Cgroups int
	Opened         bool

	// Scratch is a host folder for the init to remove at the end.
	Scratch string
	// Guest is the plan of the init inside gVisor, and GuestInit the command that starts it.
	Guest     *Plan
	GuestInit []string
}

// Event is what an init reports. One field is set, but for Exit with Limit.
type Event struct {
	// Network comes with the files for the egress gate.
	Network bool `json:",omitzero"`
	Started bool `json:",omitzero"`
	// Failed says why the program was not started.
	Failed string `json:",omitzero"`
	// Syscall names a call that was refused.
	Syscall string `json:",omitzero"`
	// Removed is a forbidden file that had appeared.
	Removed string `json:",omitzero"`
	// Socket is a Unix socket of the host's that the program was kept from.
	Socket string        `json:",omitzero"`
	Exit   *process.Exit `json:",omitzero"`
	// Limit is the one for which the init killed the program.
	Limit string `json:",omitzero"`
}
