package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"gatehouse/internal/egress"
	"gatehouse/internal/process"
	"gatehouse/internal/sandbox/layout"
	"gatehouse/internal/sandbox/probe"
)

// Process is a running program. Its pipes lead straight to it.
type Process struct {
	Stdin io.WriteCloser
	// Stdout is the caller's to close, once it has read what it wants.
	Stdout io.ReadCloser

	spec Spec
	gate *egress.Gate
	view *layout.Layout

	// The backend sets these. The first two start what Stop and Kill wait for.
	stop, kill func()
	// drain waits for the denials that an init has sent, where there is one.
	drain func()
	// refusals counts forks that the process limit has refused, where the kernel does.
	refusals func() int64
	// held says for Doctor how memory, processes and CPUs are limited.
	held map[string]string

	refusalsSeen atomic.Int64
	done         chan struct{}
	exit         *Exit
}

// Main does nothing unless this process was started as part of a sandbox, and
// then never returns. It must come first in main and in TestMain.
func Main() {
	process.Keep()
	platformMain()
	probe.Main()
}

// Start runs a program in a new sandbox. The context bounds only the start.
// Where the isolation is not to be had, Start fails and says how to get it.
func Start(ctx context.Context, spec Spec) (*Process, error) {
	spec, err := spec.settled()
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	p := &Process{spec: spec, done: make(chan struct{})}
	if spec.Isolation == None {
		err = p.keep(process.Spec{Command: spec.Command, Env: spec.Env, Dir: spec.Dir}, waitFor)
	} else if p.gate, err = egress.NewGate(spec.Network, func(d egress.Denial) { spec.Denied(networkDenial(d)) }); err == nil {
		if err = p.confine(ctx); err != nil {
			p.gate.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// keep runs a command under package process's keeper. Wait says how it ended.
func (p *Process) keep(spec process.Spec, wait func(*process.Process) *Exit) error {
	spec.Stderr, spec.ExtraFiles = p.spec.Stderr, p.spec.ExtraFiles
	kept, err := process.Start(spec)
	if err != nil {
		return err
	}
	p.Stdin, p.Stdout, p.stop, p.kill = kept.Stdin, kept.Stdout, kept.Stop, kept.Kill
	go func() { p.finish(wait(kept)) }()
	return nil
}

func waitFor(kept *process.Process) *Exit {
	exit, _ := errors.AsType[*process.Exit](kept.Wait())
	return exitOf(exit)
}

func (p *Process) finish(exit *Exit) {
	if p.gate != nil {
		p.gate.Close()
	}
	p.exit = exit
	close(p.done)
}

// Wait blocks until the program's whole tree has ended, and says how the
// program did. The error is always an *Exit, for status 0 too. By then every
// denial has been reported, and all of stderr written.
func (p *Process) Wait() error {
	<-p.done
	return p.exit
}

// Stop closes the program's input, and ends its tree by force if that is not
// enough. It returns when the tree is gone.
func (p *Process) Stop() {
	_ = p.Stdin.Close()
	p.stop()
	<-p.done
}

// Kill ends the tree at once, and returns when it is gone.
func (p *Process) Kill() {
	p.kill()
	<-p.done
	_ = p.Stdin.Close()
}

// unavailable is the error for an isolation that this host cannot provide.
type unavailable struct {
	cause error
	fix   string
}

func (u *unavailable) Error() string { return fmt.Sprintf("%v. %s", u.cause, u.fix) }
func (u *unavailable) Unwrap() error { return u.cause }
