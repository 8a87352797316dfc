package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"

	"gatehouse/internal/egress"
	"gatehouse/internal/process"
	"gatehouse/internal/sandbox/layout"
	"gatehouse/internal/sandbox/limit"
	"gatehouse/internal/sandbox/seatbelt"
)

const sandboxExec = "/usr/bin/sandbox-exec"

func platformMain() {}

// HasGVisor reports false: gVisor needs Linux.
func HasGVisor() bool { return false }

func (p *Process) confine(ctx context.Context) error {
	switch _, err := os.Stat(sandboxExec); {
	case p.spec.Image != "":
		return &unavailable{errors.New("images run only on Linux"), "Run the server's own command instead."}
	case p.spec.Isolation != Native:
		return &unavailable{fmt.Errorf("isolation %q needs Linux", p.spec.Isolation), "Leave isolation unset to use Seatbelt."}
	case p.spec.CPUs > 0:
		return &unavailable{errors.New("macOS cannot limit a server's CPU time"), "Remove cpus."}
	case err != nil:
		return &unavailable{err, `This macOS has no Seatbelt launcher, which leaves only isolation = "none".`}
	}
	s, scratch, err := p.spec.inPlace(layout.Subtractive)
	if err == nil {
		err = p.startSeatbelt(ctx, s, scratch)
	}
	if err != nil {
		_ = os.RemoveAll(scratch)
	}
	return err
}

func (p *Process) startSeatbelt(ctx context.Context, s setting, scratch string) error {
	bundle := filepath.Join(scratch, "ca.pem")
	if err := os.WriteFile(bundle, p.gate.Files()[egress.BundlePath], 0o444); err != nil {
		return err
	}
	s.own = append(s.own, layout.Mount{Path: bundle, Source: bundle})
	w, err := p.prepare(ctx, s)
	if err != nil {
		return err
	}
	for name, value := range w.env {
		if value == egress.BundlePath {
			w.env[name] = bundle
		}
	}
	// There is a proxy even with no network, so that attempts are seen as denials.
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("listen for the proxy: %w", err)
	}
	maps.Copy(w.env, p.gate.ServeProxy(listener))
	policy := seatbelt.Policy{View: p.view, Dir: w.dir, ProxyPort: listener.Addr().(*net.TCPAddr).Port}
	if p.spec.Code {
		// The python of a framework build is a stub that executes the real one.
		policy.Only = []string{w.args[0], filepath.Join(w.args[0], "../../Resources/Python.app/Contents/MacOS/Python")}
	}
	profile, err := seatbelt.Profile(policy)
	if err != nil {
		return err
	}
	p.held = map[string]string{limit.Memory: byWatchdog, limit.Processes: byWatchdog}
	command := slices.Concat([]string{sandboxExec, "-p", profile}, w.args)
	return p.keep(process.Spec{Command: command, Env: w.env, Dir: w.dir}, func(kept *process.Process) *Exit {
		defer func() { _ = os.RemoveAll(scratch) }()
		return p.watch(kept)
	})
}

// watch holds the program to its limits until it has ended.
func (p *Process) watch(kept *process.Process) *Exit {
	var exit *Exit
	done := make(chan struct{})
	go func() {
		exit = waitFor(kept)
		close(done)
	}()
	limits := limit.Limits{Memory: p.spec.Memory, Processes: p.spec.Processes}
	if passed := limit.Watch(limits, func() limit.Usage { return limit.MeasureWithPS(kept.Keeper()) }, done); passed != "" {
		kept.Kill()
		return p.spec.killedFor(passed)
	}
	return exit
}
