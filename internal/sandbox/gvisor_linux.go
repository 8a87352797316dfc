package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"gatehouse/internal/sandbox/jail"
	"gatehouse/internal/sandbox/layout"
	"gatehouse/internal/sandbox/limit"
	"gatehouse/internal/sandbox/program"
)

// What gVisor's own processes get on top of the program's limits. It needs some
// six host threads for each process, and crashes without them. So the init inside
// it counts the program's, and the host's limit leaves that time to act.
const (
	gvisorMemory           = 128 << 20
	gvisorThreads          = 2048
	gvisorThreadsPerThread = 6
)

type runsc struct {
	path  string
	flags []string
}

var findRunsc = sync.OnceValues(func() (runsc, error) {
	path, err := exec.LookPath("runsc")
	if err != nil {
		return runsc{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	known, err := exec.CommandContext(ctx, path, "flags").CombinedOutput()
	if err != nil {
		return runsc{}, fmt.Errorf("run %s: %w", path, err)
	}
	// The host's network is the sandbox's empty one. Files are shared, so that
	// each side sees the other's changes at once.
	flags := []string{"--root=" + jail.Bundle + "/state", "--network=host", "--ignore-cgroups", "--file-access=shared"}
	if strings.Contains(string(known), "-overlay2") {
		flags = append(flags, "--overlay2=none")
	}
	return runsc{layout.Real(path), flags}, nil
})

// HasGVisor reports whether runsc is installed. It looks only once.
func HasGVisor() bool {
	_, err := findRunsc()
	return err == nil
}

// startGVisor builds a native sandbox that holds runsc and, under
// jail.GuestRoot, the program's tree. What breaks out of gVisor is still in that.
func (p *Process) startGVisor(ctx context.Context) error {
	runsc, err := findRunsc()
	if err != nil {
		return &unavailable{fmt.Errorf("find gVisor: %w", err), "Install runsc (on Debian and Ubuntu: sudo apt install runsc), and restart Gatehouse."}
	}
	id, err := identityFor(p.spec.Name)
	if err != nil {
		return err
	}
	id.inside = user{} // runsc sets itself up only as root
	guest, err := p.planMounted(ctx, id)
	if err != nil {
		return err
	}
	self, guestInit, err := carriedInit()
	if err != nil {
		return err
	}
	mounts := append(devices(),
		layout.Mount{Kind: layout.Proc, Path: "/proc", Writable: true},
		layout.Mount{Kind: layout.Tmp, Path: "/tmp", Size: 1 << 20},
		layout.Mount{Kind: layout.Tmp, Path: jail.Bundle, Size: 1 << 20},
		layout.Mount{Path: "/runsc", Source: runsc.path, Role: layout.Program},
		layout.Mount{Kind: layout.Mask, Path: jail.GuestRoot})
	for _, library := range program.Libraries(runsc.path) {
		mounts = append(mounts, layout.Mount{Path: library, Source: layout.Real(library)})
	}
	for _, dir := range []string{"/proc", "/dev", "/sys"} {
		mounts = append(mounts, layout.Mount{Kind: layout.Folder, Path: jail.GuestRoot + dir})
	}
	for _, m := range slices.Concat(guest.Mounts, self) {
		if m.Path == "/dev/shm" || !layout.WithinAny(m.Path, []string{"/proc", "/dev", "/sys"}) { // gVisor has its own
			m.Path = jail.GuestRoot + m.Path
			mounts = append(mounts, m)
		}
	}
	guest.Mode, guest.Mounts, guest.Limits = jail.Guest, nil, limit.Limits{Processes: p.spec.Processes}
	plan := jail.Plan{
		Mode: jail.Runsc, Mounts: mounts, Network: guest.Network, Extra: guest.Extra, Guest: &guest, GuestInit: guestInit,
		Args: slices.Concat([]string{"/runsc"}, runsc.flags, []string{"run", "--bundle=" + jail.Bundle, "sandbox"}), Dir: "/",
	}
	for _, path := range guest.Forbidden {
		plan.Forbidden = append(plan.Forbidden, jail.GuestRoot+path)
	}
	guest.Forbidden = nil
	return p.startNamespaces(ctx, id, plan, limit.Limits{
		Memory: p.spec.Memory + gvisorMemory, CPUs: p.spec.CPUs, Processes: gvisorThreadsPerThread*p.spec.Processes + gvisorThreads,
	})
}

// carriedInit returns the mounts that bring this binary into a tree that is not
// the host's, and the command that runs it there. A release is static; a build
// with cgo brings its loader and libraries along.
func carriedInit() (mounts []layout.Mount, command []string, err error) {
	const dir = "/.sandbox"
	self, err := os.Executable()
	if err == nil {
		_, err = os.Stat(self)
	}
	if err != nil {
		return nil, nil, errors.Join(errors.New("find own executable"), err)
	}
	mounts = []layout.Mount{{Path: dir + "/init", Source: layout.Real(self), Role: layout.Program}}
	for i, library := range program.Libraries(self) {
		path := filepath.Join(dir, filepath.Base(library))
		if i == 0 {
			command = []string{path, "--library-path", dir}
		}
		if !slices.ContainsFunc(mounts, func(m layout.Mount) bool { return m.Path == path }) {
			mounts = append(mounts, layout.Mount{Path: path, Source: layout.Real(library)})
		}
	}
	return mounts, append(command, dir+"/init"), nil
}
