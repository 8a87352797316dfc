package sandbox

import (
	"errors"
	"runtime"
	"strings"

	"gatehouse/internal/egress"
	"gatehouse/internal/sandbox/limit"
	"gatehouse/internal/sandbox/probe"
)

// How a limit is held.
const (
	byCgroup   = "held by a cgroup"
	byWatchdog = "held by a watchdog, so it can be passed for a moment before the kill"
)

const cgroupAdvice = "For limits that the kernel holds, give Gatehouse a cgroup: Delegate=yes in its systemd unit, " +
	"or systemd-run --user --scope -p Delegate=yes gatehouse serve"

// limits checks the guarantees that each need a sandbox of their own.
func (e *exam) limits() []Check {
	checks := []Check{
		e.trial("memory", func(s *Spec) { s.Memory = 64 << 20 }, func(p *patient) bool { return p.stoppedBy(limit.Memory, "allocate", "320") }),
		e.trial("processes", func(s *Spec) { s.Processes = 24 }, func(p *patient) bool { return p.stoppedBy(limit.Processes, "spawn", "64") }),
		e.trial("code", func(s *Spec) { s.Code = true }, func(p *patient) bool {
			_, forked := p.Try("run", p.spec.Command[0], probe.Name)
			_, replaced := p.Try("exec", "/bin/sh")
			return forked != nil && replaced != nil && !errors.Is(replaced, probe.ErrGone)
		}),
	}
	if runtime.GOOS == "linux" {
		checks = append(checks, e.trial("cpus", func(s *Spec) { s.CPUs = 1 }, func(p *patient) bool {
			cores, _ := p.Try("cores")
			return p.held["cpus"] == byCgroup || p.held["cpus"] != "" && (cores == "1" || e.iso == GVisor) // which never shows fewer than two
		}))
	}
	if runtime.GOOS == "linux" && e.iso != Landlock {
		address := e.listeners[0].Addr().String()
		allow, _ := egress.ParseAllowlist([]string{address})
		checks = append(checks, e.trial("declared hosts", func(s *Spec) { s.Network.Allow = allow }, func(p *patient) bool {
			_, err := p.Try("dial", "tcp", address)
			return err == nil
		}))
	}
	return checks
}

var trialDetails = map[string]string{
	"code":           "generated code can start no process and no shell",
	"declared hosts": "a declared port is reached through the gate",
}

func (e *exam) trial(name string, change func(*Spec), holds func(*patient) bool) Check {
	p, err := e.admit(change)
	if err != nil {
		return e.failed(name, err.Error())
	}
	defer p.discharge()
	if !holds(p) {
		return e.failed(name, "it does not hold")
	}
	check := Check{Name: name, OK: true, Detail: p.held[name] + trialDetails[name]}
	if held := p.held[name]; held != "" && held != byCgroup && runtime.GOOS == "linux" && (e.iso != GVisor || name != limit.Processes) {
		check.Fix = cgroupAdvice
	}
	return check
}

// stoppedBy reports whether a limit refuses an action, or kills the probe for it.
func (p *patient) stoppedBy(kind string, action ...string) bool {
	_, err := p.Try(action[0], action[1:]...)
	if err == nil && p.held[kind] == byWatchdog {
		_, err = p.Try("linger")
	}
	if !errors.Is(err, probe.ErrGone) {
		return err != nil && strings.HasPrefix(err.Error(), "fork child")
	}
	exit, _ := errors.AsType[*Exit](p.Wait())
	return exit.Limit == kind
}
