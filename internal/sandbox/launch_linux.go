package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"

	"golang.org/x/sys/unix"

	"gatehouse/internal/sandbox/jail"
	"gatehouse/internal/sandbox/limit"
)

// launch is how a backend gets its init running.
type launch struct {
	plan   jail.Plan
	cmd    *exec.Cmd
	limits limit.Limits

	// The rest are optional.

	// listener is where the init dials in, if it is not cmd's own process.
	listener net.Listener
	// open returns the trees that go with the plan.
	open func() ([]*os.File, error)
	// explain adds advice to a failure.
	explain func(error) error
	// cleanup runs once the sandbox has ended.
	cleanup func()
}

// startInit starts an init, and returns once its program runs.
func (p *Process) startInit(ctx context.Context, l launch) error {
	s := &session{Process: p, launch: l, group: &limit.Group{}, ended: make(chan struct{})}
	err := s.begin(ctx)
	if err == nil {
		p.stop, p.kill, p.drain, p.held = s.hangUp, s.killInit, s.drain, s.describeLimits()
		if s.group.Held.Processes > 0 {
			p.refusals = s.group.Refusals
		}
		s.group.OnOutOfMemory(s.killInit)
		go func() { p.finish(s.follow()) }()
		return nil
	}
	if s.cmd.Process != nil {
		s.killInit()
		<-s.ended
	}
	outOfMemory := s.group.OutOfMemory()
	s.release()
	if p.Stdin != nil {
		_, _ = p.Stdin.Close(), p.Stdout.Close()
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case outOfMemory:
		return fmt.Errorf("the process %w", p.spec.killedFor(limit.Memory))
	case s.stderr != nil && s.stderr.start() != "":
		err = fmt.Errorf("%w: %s", err, s.stderr.start())
	}
	if l.explain != nil {
		err = l.explain(err)
	}
	return err
}

func (s *session) begin(ctx context.Context) (err error) {
	if err := s.limit(); err != nil {
		return err
	}
	if err := s.spawn(); err != nil {
		return err
	}
	// What the gateway does from here on overlaps the start of the init's runtime.
	var trees []*os.File
	if s.open != nil {
		if trees, err = s.open(); err != nil {
			return err
		}
		defer jail.CloseAll(trees)
	}
	if s.listener != nil {
		if err := s.accept(ctx); err != nil {
			return err
		}
	}
	defer context.AfterFunc(ctx, s.killInit)()
	sent := s.link.Send(s.plan, slices.Concat(s.spec.ExtraFiles, s.group.Tasks, trees)...)
	if sent != nil {
		s.hangUp()
	}
	for {
		event, err := s.next()
		switch {
		case event.Failed != "":
			return errors.New(event.Failed)
		case sent != nil:
			return fmt.Errorf("instruct the sandbox: %w", sent)
		case err != nil:
			return fmt.Errorf("the sandbox ended as it started: %w", err)
		case event.Limit != "":
			return fmt.Errorf("the process %w", s.spec.killedFor(event.Limit))
		case event.Started:
			return ctx.Err()
		}
	}
}

// limit makes what cgroups it can, and leaves the other limits to the init.
func (s *session) limit() error {
	if !s.spec.noCgroups && s.plan.Mode != jail.Container {
		group, err := limit.NewGroup(s.limits)
		if err != nil {
			return err
		}
		s.group = group
	}
	held := s.group.Held
	s.plan.Cgroups = len(s.group.Tasks)
	s.plan.Limits = limit.Limits{Memory: s.limits.Memory - held.Memory, CPUs: s.limits.CPUs - held.CPUs, Processes: s.limits.Processes - held.Processes}
	if s.group.Dir != nil {
		s.cmd.SysProcAttr.UseCgroupFD, s.cmd.SysProcAttr.CgroupFD = true, int(s.group.Dir.Fd())
	}
	return nil
}

func (s *session) spawn() error {
	theirs, err := s.makePipes()
	defer func() { jail.CloseAll(theirs) }()
	if err != nil {
		return err
	}
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr = theirs[0], theirs[1], theirs[2]
	if s.listener == nil {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return os.NewSyscallError("socketpair", err)
		}
		ends := []*os.File{os.NewFile(uintptr(pair[0]), "link"), os.NewFile(uintptr(pair[1]), "link")}
		theirs = append(theirs, ends...)
		conn, err := net.FileConn(ends[0])
		if err != nil {
			return err
		}
		s.link, s.cmd.ExtraFiles = &jail.Link{Conn: conn}, ends[1:]
	}
	// In a session of its own it has no terminal, and a Ctrl-C meant for the
	// gateway does not reach it before its calls have drained.
	s.cmd.SysProcAttr.Setsid = true
	if err := s.cmd.Start(); err != nil {
		return fmt.Errorf("start init: %w", err)
	}
	go func() {
		_ = s.cmd.Wait()
		close(s.ended)
	}()
	return nil
}

func (s *session) accept(ctx context.Context) error {
	defer s.listener.Close()
	go func() {
		select {
		case <-ctx.Done():
		case <-s.ended:
		}
		_ = s.listener.Close()
	}()
	conn, err := s.listener.Accept()
	if err != nil {
		return errors.New("the container did not start")
	}
	s.link = &jail.Link{Conn: conn}
	return nil
}
