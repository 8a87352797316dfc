package code

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"gatehouse/internal/mcp"
	"gatehouse/internal/sandbox"
)

// interpreter is one sandbox, from its start to the end of its one run.
type interpreter struct {
	ctx     context.Context // ends with the process, and ends it
	kill    context.CancelFunc
	started chan struct{} // closed once process or err is set
	gone    chan struct{} // closed once exit and the output are final

	process          *sandbox.Process
	err, exit        error
	replies, queries *os.File // the prelude's descriptors 3 and 4, from this side
	stdout, stderr   output

	mu      sync.Mutex
	denials []sandbox.Denial
}

func newInterpreter(ctx context.Context) *interpreter {
	in := &interpreter{started: make(chan struct{}), gone: make(chan struct{})}
	in.ctx, in.kill = context.WithCancel(ctx)
	return in
}

// live starts the process, and returns when it has ended and been cleared away.
func (in *interpreter) live(spec sandbox.Spec) {
	defer close(in.gone)
	defer func() {
		in.kill()
		_ = in.replies.Close()
		_ = in.queries.Close()
	}()
	in.err = in.start(spec)
	close(in.started)
	if in.err != nil {
		return
	}
	defer context.AfterFunc(in.ctx, in.process.Kill)()
	_, _ = io.Copy(&in.stdout, in.process.Stdout)
	in.exit = in.process.Wait()
	_ = in.process.Stdout.Close()
	_ = in.process.Stdin.Close()
}

func (in *interpreter) start(spec sandbox.Spec) (err error) {
	var reads, writes *os.File
	if reads, in.replies, err = os.Pipe(); err != nil {
		return err
	}
	defer reads.Close()
	if in.queries, writes, err = os.Pipe(); err != nil {
		return err
	}
	defer writes.Close()
	_, _ = reads.Fd(), writes.Fd() // which makes them blocking, as the preludes expect
	spec.ExtraFiles, spec.Stderr, spec.Denied = []*os.File{reads, writes}, &in.stderr, in.deny
	in.process, err = sandbox.Start(in.ctx, spec)
	return err
}

func (in *interpreter) deny(d sandbox.Denial) {
	d.Fix = "" // it would be a line for a server's sandbox block, which code does not have
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.denials) < maxDenials && !slices.Contains(in.denials, d) {
		in.denials = append(in.denials, d)
	}
}

func (in *interpreter) run(ctx context.Context, req Request, timeout time.Duration) Outcome {
	defer in.kill()
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(limited, in.kill)()
	defer context.AfterFunc(in.ctx, cancel)()
	text := mcp.Unquote(req.Input)
	go func() {
		_, _ = io.WriteString(in.process.Stdin, text)
		_ = in.process.Stdin.Close()
	}()
	if writeFrame(in.replies, []byte(req.Source), req.Input) == nil {
		serveCalls(limited, in.queries, in.replies, req)
	}
	// A program that garbled its channel now finds it closed, rather than silent.
	_ = in.replies.Close()
	_ = in.queries.Close()
	<-in.gone

	o := Outcome{ExitCode: 1, Truncated: in.stdout.dropped > 0 || in.stderr.dropped > 0}
	o.Stdout, o.Stderr = in.stdout.String(), in.stderr.String()
	if exit, ok := errors.AsType[*sandbox.Exit](in.exit); ok {
		if o.ExitCode = exit.Code; exit.Signal != 0 {
			o.ExitCode = 128 + int(exit.Signal)
		}
	}
	if o.ExitCode != 0 {
		o.TimedOut = ctx.Err() == nil && errors.Is(limited.Err(), context.DeadlineExceeded)
		for _, d := range in.process.Diagnose(o.Stderr) {
			if d.Kind != "file" { // which would tell the program's author what the host has
				in.deny(d)
			}
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	o.Denials = slices.Clone(in.denials)
	return o
}
