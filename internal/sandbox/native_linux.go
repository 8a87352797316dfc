package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"gatehouse/internal/sandbox/jail"
	"gatehouse/internal/sandbox/layout"
	"gatehouse/internal/sandbox/limit"
	"gatehouse/internal/sandbox/seccomp"
)

// privateHome is where a sandbox with mounts of its own has its HOME. It is
// not under /home, which on some hosts is a link that granted paths pass through.
const privateHome = "/sandbox/home"

func platformMain() {
	jail.Main()
	holdNamespace()
}

func (p *Process) confine(ctx context.Context) error {
	switch {
	case p.spec.Image != "":
		return p.startImage(ctx)
	case p.spec.Isolation == Landlock:
		return p.startLandlock(ctx)
	case p.spec.Isolation == GVisor:
		return p.startGVisor(ctx)
	}
	id, err := identityFor(p.spec.Name)
	if err != nil {
		return err
	}
	plan, err := p.planMounted(ctx, id)
	if err != nil {
		return err
	}
	return p.startNamespaces(ctx, id, plan, p.spec.limits())
}

func (s Spec) limits() limit.Limits {
	return limit.Limits{Memory: s.Memory, CPUs: s.CPUs, Processes: s.Processes}
}

// mounted is the setting of a sandbox that has a file tree of its own. Its
// writable memory file systems are smaller than the memory limit, which they
// count toward, so that filling one is an error rather than a kill.
func (p *Process) mounted() (setting, error) {
	s := setting{home: "/tmp", tmp: "/tmp", own: []layout.Mount{{Kind: layout.Tmp, Path: "/tmp", Size: max(p.spec.Memory/2, 1)}}}
	for path, data := range p.gate.Files() {
		s.own = append(s.own, layout.Mount{Kind: layout.File, Path: path, Data: data})
	}
	if p.spec.Code {
		return s, nil
	}
	kept, err := p.spec.keptHome()
	home := layout.Mount{Path: privateHome, Source: kept, Role: layout.Private, Writable: true}
	if kept == "" {
		home = layout.Mount{Kind: layout.Tmp, Path: privateHome, Size: max(p.spec.Memory/2, 1)}
	}
	s.home, s.own = privateHome, append(s.own, home, layout.Mount{Kind: layout.Tmp, Path: "/dev/shm", Size: max(p.spec.Memory/4, 1)})
	return s, err
}

// planMounted plans a sandbox whose whole tree is built from the host's files.
func (p *Process) planMounted(ctx context.Context, id identity) (jail.Plan, error) {
	s, err := p.mounted()
	if err != nil {
		return jail.Plan{}, err
	}
	s.own = append(append(s.own, devices()...),
		layout.Mount{Kind: layout.Proc, Path: "/proc"},
		layout.Mount{Kind: layout.Link, Path: "/dev/fd", Source: "/proc/self/fd"},
		layout.Mount{Kind: layout.File, Path: "/etc/passwd", Data: fmt.Appendf(nil,
			"sandbox:x:%d:%d:sandbox:%s:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", id.inside.uid, id.inside.gid, s.home)},
		layout.Mount{Kind: layout.File, Path: "/etc/group", Data: fmt.Appendf(nil, "sandbox:x:%d:\nnogroup:x:65534:\n", id.inside.gid)},
	)
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		s.own = append(s.own, layout.Mount{Kind: layout.Link, Path: "/dev/" + name, Source: fmt.Sprint("/proc/self/fd/", fd)})
	}
	if !p.spec.Code {
		s.own = append(s.own,
			layout.Mount{Kind: layout.Pty, Path: "/dev/pts"},
			layout.Mount{Kind: layout.Link, Path: "/dev/ptmx", Source: "pts/ptmx"},
			layout.Mount{Kind: layout.Link, Path: "/var/tmp", Source: "/tmp"})
	}
	w, err := p.prepare(ctx, s)
	if err != nil {
		return jail.Plan{}, err
	}
	return p.newPlan(jail.Namespaces, w), nil
}

func (p *Process) newPlan(mode jail.Mode, w world) jail.Plan {
	return jail.Plan{
		Mode: mode, Mounts: p.view.Mounts(), Forbidden: p.view.Forbidden, Network: p.gate.Plan(), MaxABI: p.spec.maxABI,
		Filter: seccomp.Policy{Code: p.spec.Code, NoSetID: os.Geteuid() == 0},
		Args:   w.args, Env: w.environ(), Dir: w.dir, Extra: len(p.spec.ExtraFiles),
	}
}

// startNamespaces starts an init as the first process of new namespaces.
func (p *Process) startNamespaces(ctx context.Context, id identity, plan jail.Plan, limits limit.Limits) error {
	attr := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
			unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: id.inside.uid, HostID: id.host.uid, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: id.inside.gid, HostID: id.host.gid, Size: 1}},
		// Only root may drop its supplementary groups.
		GidMappingsEnableSetgroups: id.own,
		Credential:                 &syscall.Credential{Uid: uint32(id.inside.uid), Gid: uint32(id.inside.gid)},
		// An init that is not root inside would lose its capabilities at exec.
		AmbientCaps: []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE,
			unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE,
		},
	}
	launch := launch{plan: plan, cmd: initCommand(attr), limits: limits, explain: explainNamespaces}
	if id.own {
		launch.plan.Opened, launch.open = true, func() ([]*os.File, error) { return id.openTrees(plan.Mounts) }
	}
	return p.startInit(ctx, launch)
}

// initCommand starts this same binary, even after an upgrade has replaced its file.
func initCommand(attr *syscall.SysProcAttr) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: []string{jail.Name}, Env: []string{"GOMAXPROCS=2"}, SysProcAttr: attr}
}
