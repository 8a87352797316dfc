// Package code runs generated Python and JavaScript, each run in a sandbox of
// its own, and lets it call tools.
//
// The interpreter starts on a prelude (see that folder), which waits for the
// source on a pipe. So a sandbox can be made ready before there is anything to
// run in it.
package code

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"gatehouse/internal/mcp"
	"gatehouse/internal/sandbox"
)

// The limits of Settings that set none.
const (
	DefaultTimeout       = 10 * time.Second
	DefaultMemory  int64 = 256 << 20
)

// The limits of every run.
const (
	maxSource    = 1 << 20
	maxOutput    = 256 << 10 // of stdout and of stderr
	maxCalls     = 1000
	maxArguments = 4 << 20
	maxDepth     = 64
	maxDenials   = 16
	maxThreads   = 128
)

// Settings apply to every run of a Runner.
type Settings struct {
	Isolation sandbox.Isolation
	Timeout   time.Duration // includes the time spent in call()
	Memory    int64
	// PythonPackages and NodePackages are folders from install.Packages, or "".
	PythonPackages, NodePackages string
	Hidden                       []string
}

// Request is a program to run.
type Request struct {
	Language string // python or javascript
	Source   string
	// Input is any JSON, or nil. The program finds it decoded in the variable
	// input, and a string on its standard input as well.
	Input mcp.Raw
	// Call serves call(), one at a time, on the goroutine of Run. Its context
	// ends with the run. The arguments are a checked JSON object, and the text
	// of an error is shown to the program. If Call is nil, every call() fails.
	Call func(ctx context.Context, name string, arguments mcp.Raw) (result mcp.Object, err error)
}

// Outcome is how a program ended.
type Outcome struct {
	Stdout, Stderr string // valid UTF-8
	ExitCode       int    // 128 plus the number of a signal that ended it
	Truncated      bool   // the middle of Stdout or Stderr was left out
	TimedOut       bool
	Denials        []sandbox.Denial
}

// Runner runs programs. It is safe for concurrent use.
type Runner struct {
	timeout time.Duration
	slots   chan struct{}
	pools   map[string]*pool
	ctx     context.Context // ends with the Runner
	cancel  context.CancelCauseFunc
}

var errClosed = errors.New("the code runner has been stopped")

// NewRunner starts nothing until a language is first used.
func NewRunner(s Settings) *Runner {
	s.Memory = cmp.Or(s.Memory, DefaultMemory)
	r := &Runner{
		timeout: cmp.Or(s.Timeout, DefaultTimeout),
		slots:   make(chan struct{}, min(max(2*runtime.GOMAXPROCS(0), 4), 16)),
	}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	r.pools = map[string]*pool{"python": newPool(r.ctx, pythonSpec(s)), "javascript": newPool(r.ctx, nodeSpec(s))}
	return r
}

// Run runs one program. Whatever the program does is an Outcome; an error means
// that it could not be run, or that ctx or the Runner ended first.
func (r *Runner) Run(ctx context.Context, req Request) (Outcome, error) {
	pool := r.pools[req.Language]
	switch {
	case pool == nil:
		return Outcome{}, fmt.Errorf("there is no language %q: use python or javascript", req.Language)
	case len(req.Source) > maxSource:
		return Outcome{}, fmt.Errorf("the source is over %d bytes: pass data as the input", maxSource)
	}
	if len(req.Input) > 0 {
		var err error
		if req.Input, err = mcp.Mend(req.Input, 4*maxDepth); err != nil {
			return Outcome{}, fmt.Errorf("read the input: %w", err)
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.ctx, func() { cancel(errClosed) })()

	// The wait is bounded because runs that call run_code could hold every slot.
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-time.After(r.timeout):
		return Outcome{}, fmt.Errorf("%d programs are already running: try again shortly", cap(r.slots))
	case <-ctx.Done():
		return Outcome{}, context.Cause(ctx)
	}
	in, err := pool.take(ctx)
	if err != nil {
		return Outcome{}, fmt.Errorf("start %s: %w", req.Language, err)
	}
	outcome := in.run(ctx, req, r.timeout)
	return outcome, context.Cause(ctx)
}

// Close ends the spares and any runs under way, and waits until they are gone.
func (r *Runner) Close() {
	r.cancel(errClosed)
	for _, pool := range r.pools {
		pool.close()
	}
}
