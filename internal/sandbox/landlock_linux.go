package sandbox

import (
	"context"
	"errors"
	"os"
	"syscall"

	"gatehouse/internal/sandbox/jail"
	"gatehouse/internal/sandbox/layout"
)

// startLandlock confines a program in the host's own namespaces.
func (p *Process) startLandlock(ctx context.Context) error {
	if jail.LandlockABI(p.spec.maxABI) < jail.ABITruncate {
		return &unavailable{
			errors.New("this kernel has no Landlock that can confine a program by itself"),
			`It takes Linux 6.2 or later, with "landlock" in the lsm= boot parameter, and in a container Docker 23 or later.`,
		}
	}
	s, scratch, err := p.spec.inPlace(layout.Additive)
	cleanup := func() { _ = os.RemoveAll(scratch) }
	if err != nil {
		cleanup()
		return err
	}
	// The rest of /proc would show other processes' command lines.
	for _, path := range []string{"/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/sys/vm", "/etc/passwd", "/etc/group"} {
		s.own = append(s.own, layout.Mount{Path: path, Source: path})
	}
	w, err := p.prepare(ctx, s)
	if err != nil {
		cleanup()
		return err
	}
	plan := p.newPlan(jail.Shared, w)
	plan.Scratch = scratch
	return p.startInit(ctx, launch{plan: plan, cmd: initCommand(&syscall.SysProcAttr{}), limits: p.spec.limits(), cleanup: cleanup})
}
