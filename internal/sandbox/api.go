package sandbox

import (
	"context"
	"errors"
	"io"
	"syscall"

	"gatehouse/internal/process"
)

// Denial is something that a sandbox refused.
type Denial struct{ Kind, What, Reason, Fix string }

// Exit is how a process ended.
type Exit struct {
	Code   int
	Signal syscall.Signal
	Limit  string
}

func (e *Exit) Error() string { return "ended" }

// Process is a running program.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.ReadCloser
	p      *process.Process
}

// Start runs the program.
func Start(_ context.Context, spec Spec) (*Process, error) {
	spec, err := spec.settled()
	if err != nil {
		return nil, err
	}
	if spec.Isolation != None {
		return nil, errors.New("this isolation is not built yet")
	}
	p, err := process.Start(process.Spec{Command: spec.Command, Env: spec.Env, Dir: spec.Dir, Stderr: spec.Stderr})
	if err != nil {
		return nil, err
	}
	return &Process{p.Stdin, p.Stdout, p}, nil
}

func (p *Process) Wait() error              { return p.p.Wait() }
func (p *Process) Stop()                    { p.p.Stop() }
func (p *Process) Kill()                    { p.p.Stop() }
func (p *Process) Diagnose(string) []Denial { return nil }
func Main()                                 { process.Keep() }
func HasGVisor() bool                       { return false }

// Check is one guarantee.
type Check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

func Doctor(context.Context, Isolation) []Check { return nil }
