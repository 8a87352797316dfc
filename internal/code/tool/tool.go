// Package tool is run_code: it puts the runner on the call path, and gives the
// code its caller's tools.
package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"

	"gatehouse/internal/call"
	"gatehouse/internal/code"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/sandbox"
	"gatehouse/internal/sandbox/install"
	"gatehouse/internal/upstream"
)

// Definition is that of run_code.
const Definition = `{"name":"run_code","description":"Runs a short program in a fresh sandbox with no network, files or shell, and returns what it ` +
	`prints. In it, call(name, args) runs one of your tools and returns its whole result (content, structuredContent), so use it to filter or ` +
	`sum up large results.","inputSchema":{"type":"object","properties":{"language":{"enum":["python","javascript"]},"source":{"type":"string"},` +
	`"input":{"description":"Any JSON, which the program finds in the variable input."}},"required":["language","source"]}}`

// Tool runs code under the settings of the latest Configure.
type Tool struct {
	// Path takes the calls that code makes.
	Path func(context.Context, *call.Call) *call.Result
	// Blocked records what a sandbox refused.
	Blocked func(c *call.Caller, server string, d sandbox.Denial)

	mu      sync.Mutex
	current *engine
	ending  sync.WaitGroup
}

// engine is a runner for one set of settings.
type engine struct {
	settings config.Code
	host     upstream.Host
	stop     context.CancelFunc
	runs     sync.WaitGroup

	ready  chan struct{} // closed once its packages are installed
	runner *code.Runner
	err    error
}

// Configure installs the packages, in the background, if the settings are new or the last try failed.
func (t *Tool) Configure(settings config.Code, host upstream.Host) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.current; old != nil && reflect.DeepEqual(old.settings, settings) && reflect.DeepEqual(old.host, host) && !old.failed() {
		return
	}
	t.retire()
	ctx, stop := context.WithCancel(context.Background())
	e := &engine{settings: settings, host: host, stop: stop, ready: make(chan struct{})}
	t.current = e
	go e.prepare(ctx)
}

func (e *engine) prepare(ctx context.Context) {
	defer close(e.ready)
	s := code.Settings{Isolation: sandbox.Isolation(e.settings.Isolation), Timeout: e.settings.Timeout, Memory: int64(e.settings.Memory), Hidden: e.host.Hidden}
	var errs [2]error
	s.PythonPackages, errs[0] = e.host.Installs().Packages(ctx, "python", e.settings.Python, install.Options{})
	s.NodePackages, errs[1] = e.host.Installs().Packages(ctx, "javascript", e.settings.JavaScript, install.Options{})
	if e.err = errors.Join(errs[:]...); e.err != nil && ctx.Err() == nil {
		slog.Error("could not install the packages of run_code; reload to try again", "error", e.err)
	}
	e.runner = code.NewRunner(s)
}

func (e *engine) failed() bool {
	select {
	case <-e.ready:
		return e.err != nil
	default:
		return false
	}
}

// retire lets the current engine finish its runs. It needs t.mu.
func (t *Tool) retire() {
	if e := t.current; e != nil {
		t.ending.Go(func() {
			e.runs.Wait()
			e.stop()
			<-e.ready
			e.runner.Close()
		})
	}
}

// Close returns once every sandbox has ended. No call may follow.
func (t *Tool) Close() error {
	t.mu.Lock()
	t.retire()
	t.mu.Unlock()
	t.ending.Wait()
	return nil
}

// Handle is the handler of run_code.
func (t *Tool) Handle(ctx context.Context, c *call.Call) *call.Result {
	if c.Parent != nil {
		return call.Refuse(call.Forbidden, "Code cannot call run_code.")
	}
	t.mu.Lock()
	e := t.current
	e.runs.Add(1)
	t.mu.Unlock()
	defer e.runs.Done()
	waiting, cancel := context.WithTimeout(ctx, c.Target.Timeout)
	defer cancel()
	select {
	case <-e.ready:
	case <-waiting.Done():
		return call.Refuse(call.Unavailable, "The packages for code are still being installed. Try again shortly.")
	}
	if e.err != nil {
		return call.Refuse(call.Unavailable, "The packages for code could not be installed. Tell the user.").Because(e.err)
	}
	arguments := mcp.AsObject(c.Arguments())
	out, err := e.runner.Run(ctx, code.Request{
		Language: arguments.Text("language"), Source: arguments.Text("source"), Input: arguments.Get("input").Clone(),
		Call: func(ctx context.Context, name string, arguments mcp.Raw) (mcp.Object, error) {
			return t.nested(ctx, c, name, arguments)
		},
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return call.Deny(call.Cancelled, "The run was cancelled.").Because(err)
	case err != nil:
		return call.Refuse(call.Unavailable, "The code could not be run: %v.", err)
	}
	for _, d := range out.Denials {
		t.Blocked(c.Caller, config.RunCode, d)
	}
	return e.result(out)
}

// nested makes a call for the code, as its caller and under their key as it is now.
func (t *Tool) nested(ctx context.Context, parent *call.Call, name string, arguments mcp.Raw) (_ mcp.Object, err error) {
	c := &call.Call{
		Caller: parent.Caller, Method: mcp.CallTool, Peer: call.Deaf{}, Parent: parent, Trace: parent.Trace,
		Params: mcp.Object{{Name: "name", Value: mcp.Quote(name)}, {Name: "arguments", Value: arguments}},
	}
	if renew := c.Caller.Renew; renew != nil {
		if c.Caller, err = renew(); err != nil {
			return nil, err
		}
	}
	body, failure := t.Path(ctx, c).Wire(c)
	if failure != nil {
		return nil, errors.New(failure.Message)
	}
	return body, nil
}

func (e *engine) result(out code.Outcome) *call.Result {
	text := out.Stdout
	for _, part := range []string{labelled("stderr:\n", out.Stderr), labelled("exit status ", strings.TrimPrefix(fmt.Sprint(out.ExitCode), "0"))} {
		if part != "" {
			text = strings.TrimPrefix(strings.TrimSuffix(text, "\n")+"\n", "\n") + part
		}
	}
	res := call.Structured(mcp.Marshal(struct {
		Stdout    string `json:"stdout"`
		Stderr    string `json:"stderr"`
		ExitCode  int    `json:"exit_code"`
		Truncated bool   `json:"truncated,omitzero"`
	}{out.Stdout, out.Stderr, out.ExitCode, out.Truncated}))
	res.Body = res.Body.With("content", mcp.Array([]mcp.Raw{mcp.TextContent(cmp.Or(text, "The program printed nothing."))}))
	if out.ExitCode == 0 && !out.TimedOut {
		return res
	}
	res.Body = res.Body.With("isError", mcp.Raw("true"))
	// Libraries try to start programs, and carry on when they cannot.
	causes := slices.DeleteFunc(out.Denials, func(d sandbox.Denial) bool { return d.Kind == "syscall" && !sandbox.SaysRefused(text) })
	if out.TimedOut {
		res.Blocked = call.Deny(call.Timeout, "The program was stopped after %s. Calls that it had made stand.", cmp.Or(e.settings.Timeout, code.DefaultTimeout)).Denial
	} else if len(causes) > 0 {
		d := causes[len(causes)-1]
		res.Blocked = call.Deny(call.SandboxDenied, "The sandbox blocked %.300s (%s). Code has no network, no shell and no files but /tmp; "+
			"reach other things with call().", d.What, d.Reason).Denial
		res.Blocked.Extra = call.BlockedExtra(nil, d.Kind, d.What)
	}
	return res
}

func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + text
}
