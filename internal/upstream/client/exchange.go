package client

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/transport"
)

// ErrTimeout means that the server was silent for the whole of the call's timeout.
var ErrTimeout = errors.New("timed out")

const (
	// maxCall bounds a call that progress keeps alive.
	maxCall = 24 * time.Hour
	// maxRounds bounds how often a modern server may answer input_required.
	maxRounds = 64
)

// exchange is one call on a connection.
type exchange struct {
	conn  *Conn
	call  *call.Call
	start time.Time
	heard bool // the server has answered once, so the call counts as sent

	mu        sync.Mutex
	timer     *time.Timer
	holds     int
	ended     bool
	task      string
	questions []context.CancelFunc
	place     *list.Element
}

// Call carries a call to its end. A JSON-RPC error from the server is returned
// as an *mcp.Error.
func (c *Conn) Call(ctx context.Context, cl *call.Call) (body mcp.Object, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	x := &exchange{conn: c, call: cl, start: time.Now()}
	x.timer = time.AfterFunc(cl.Target.Timeout, func() { cancel(ErrTimeout) })
	c.activate(x)
	defer func() { x.end(ctx.Err() != nil) }()
	if c.modern {
		body, err = x.modern(ctx)
	} else {
		body, err = x.legacy(ctx)
	}
	if _, refused := errors.AsType[*transport.StatusError](err); refused {
		c.opts.Changed("") // a listing will show whether this call or the whole connection is at fault
	}
	if x.heard && errors.Is(err, transport.ErrNotSent) {
		err = sentError{err}
	}
	return body, err
}

// sentError is the failure of a later request of a call whose first was sent.
type sentError struct{ err error }

func (e sentError) Error() string { return e.err.Error() }
func (e sentError) Is(target error) bool {
	return target != transport.ErrNotSent && errors.Is(e.err, target)
}

func (x *exchange) end(aborted bool) {
	x.conn.deactivate(x)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.ended = true
	x.timer.Stop()
	// A server may ask for roots, answer the call, and still want the roots.
	grace := 5 * time.Second
	if aborted {
		grace = 0
	}
	for _, withdraw := range x.questions {
		time.AfterFunc(grace, withdraw)
	}
}

// renew gives the server its whole timeout again.
func (x *exchange) renew() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.holds == 0 && !x.ended {
		x.timer.Reset(min(x.call.Target.Timeout, max(maxCall, x.call.Target.Timeout)-time.Since(x.start)))
	}
}

// hold stops the clock while the call waits for something other than the server.
func (x *exchange) hold() (release func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.holds++
	x.timer.Stop()
	return func() {
		x.mu.Lock()
		x.holds--
		x.mu.Unlock()
		x.renew()
	}
}

// params returns the caller's params under the server's own name for the target.
func (x *exchange) params() mcp.Object {
	c := x.call
	params := c.Params.Without("task", "requestState")
	switch {
	case c.Scope != "" || c.Target.Kind != mcp.Tools && c.Target.Kind != mcp.Prompts:
		return params
	case c.Method == mcp.Complete:
		return params.With("ref", params.Object("ref").With("name", mcp.Quote(c.Target.Name)).JSON())
	}
	return params.With("name", mcp.Quote(c.Target.Name))
}

// roundTrip makes one request for the call. A modern one carries capabilities.
func (x *exchange) roundTrip(ctx context.Context, method string, params, capabilities mcp.Object) (mcp.Object, error) {
	m := &mcp.Message{ID: x.conn.newID(), Method: method, Params: params, Meta: slices.Clip(x.call.Meta)}
	if x.conn.modern {
		m.Meta = withEnvelope(m.Meta, capabilities.JSON())
		if level := x.call.Client.LogLevel; level != "" {
			m.Meta = append(m.Meta, mcp.Member{Name: mcp.MetaLogLevel, Value: mcp.Quote(level)})
		}
	}
	req := transport.Request{Message: m, Related: x.related}
	if method == x.call.Method {
		req.Mirrors, req.Memory = x.call.Target.Mirrors, x.call.Memory
		if x.call.Client.Progress {
			m.Meta = append(m.Meta, mcp.Member{Name: mcp.MetaProgress, Value: m.ID})
		}
	}
	return x.conn.roundTrip(ctx, req)
}

// related handles what the server sends during the call.
func (x *exchange) related(m *mcp.Message) {
	switch {
	case m.IsRequest():
		x.conn.answer(m, x)
	case m.Method == mcp.Cancelled:
		x.conn.withdraw(m, x)
	case m.Method == mcp.Progress:
		x.renew()
		x.call.Peer.Notify(m.Method, m.AllParams())
	case m.Method == mcp.Log || m.Method == mcp.ElicitationDone:
		x.call.Peer.Notify(m.Method, m.AllParams())
	default:
		x.conn.stray(m)
	}
}

func (x *exchange) legacy(ctx context.Context) (mcp.Object, error) {
	x.conn.lowerLogLevel(ctx, x.call.Client.LogLevel)
	params := x.params().Without("inputResponses")
	support := x.call.Target.TaskSupport
	asTask := (support == "required" || support == "optional" && x.call.Client.Tasks) && x.conn.capabilities.Has("tasks")
	if asTask {
		params = params.With("task", x.call.Params.Object("task").JSON())
	}
	body, err := x.roundTrip(ctx, x.call.Method, params, nil)
	if asTask && body.Has("task") {
		return x.legacyTask(ctx, body.Object("task"))
	}
	return body.Without("resultType"), err
}

func (x *exchange) modern(ctx context.Context) (mcp.Object, error) {
	capabilities := x.conn.permitted(x.call.Client.Capabilities).Without("tasks")
	if x.call.Client.Tasks {
		capabilities = withTasks(capabilities)
	}
	params := x.conn.withoutUnaskedRoots(x.params())
	for round := range maxRounds {
		body, err := x.roundTrip(ctx, x.call.Method, params, capabilities)
		if needsTasks(err) && !capabilities.Object("extensions").Has(mcp.ExtensionTasks) {
			capabilities = withTasks(capabilities) // the gateway can wait for the task itself
			continue
		}
		if err != nil {
			return nil, err
		}
		x.heard = true
		switch body.Text("resultType") {
		case "complete":
			return body.Without("resultType"), nil
		case "task":
			return x.modernTask(ctx, body, withTasks(capabilities))
		case "input_required":
			if params, err = x.retry(ctx, params, body, round); err != nil {
				return nil, err
			}
		default:
			return body, nil
		}
	}
	return nil, &transport.InvalidError{Reason: fmt.Sprintf("it asked for more input %d times", maxRounds)}
}

// retry returns the params that answer an input_required result.
func (x *exchange) retry(ctx context.Context, params, body mcp.Object, round int) (mcp.Object, error) {
	params = params.Without("inputResponses", "requestState")
	if body.Has("requestState") {
		params = params.With("requestState", body.Get("requestState"))
	}
	questions := body.Object("inputRequests")
	if len(questions) == 0 { // the server only wants to be called again
		return params, transport.Sleep(ctx, time.Duration(round)*20*time.Millisecond)
	}
	answers, err := x.ask(ctx, questions)
	return params.With("inputResponses", answers.JSON()), err
}

func withTasks(capabilities mcp.Object) mcp.Object {
	return capabilities.With("extensions", capabilities.Object("extensions").With(mcp.ExtensionTasks, emptyObject).JSON())
}

func needsTasks(err error) bool {
	e, ok := errors.AsType[*mcp.Error](err)
	return ok && e.Code == mcp.CodeMissingCapability &&
		mcp.AsObject(e.Data).Object("requiredCapabilities").Object("extensions").Has(mcp.ExtensionTasks)
}

// lowerLogLevel asks a legacy server for logs down to the level, unless it
// already sends them. Each client's own level is applied at the front.
func (c *Conn) lowerLogLevel(ctx context.Context, level string) {
	if level == "" || !c.capabilities.Has("logging") {
		return
	}
	enough := func() bool { return c.logLevel != "" && mcp.Severity(c.logLevel) <= mcp.Severity(level) }
	c.mu.Lock()
	skip := enough()
	c.mu.Unlock()
	if skip {
		return
	}
	// A server that refuses can still serve the call.
	_, _ = c.request(ctx, mcp.SetLevel, mcp.Object{{Name: "level", Value: mcp.Quote(level)}}, nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !enough() {
		c.logLevel = level
	}
}
