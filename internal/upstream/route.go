package upstream

import (
	"context"
	"errors"
	"fmt"
	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/client"
	"gatehouse/internal/upstream/transport"
)

// Handle is the end of the call path: it takes a call to its server.
func (p *Pool) Handle(ctx context.Context, c *call.Call) *call.Result {
	t := &c.Target
	switch s := p.current.Load().byName[t.Server]; {
	case !t.Exists && s != nil && s.catalogFor(c.Caller) == nil:
		return unavailable(c, s.lastFailure())
	case !t.Exists:
		return call.Hide(call.NotFound)
	case t.Server == "":
		return p.builtin.handlers[t.Name](ctx, c)
	case c.Method == mcp.Subscribe:
		return p.subscribe(ctx, c)
	}
	body, err := p.attempt(ctx, c)
	if worthAnotherTry(ctx, c, err) {
		body, err = p.attempt(ctx, c)
	}
	if err != nil {
		return failure(ctx, c, err)
	}
	p.links.note(c, body)
	return &call.Result{Body: body}
}

// connectError is a failure to get a connection at all.
type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

func (p *Pool) lease(ctx context.Context, c *call.Call) (*slot, error) {
	for {
		s := p.current.Load().byName[c.Target.Server]
		if s == nil {
			return nil, connectError{errors.New("the server was removed from the config")}
		}
		sl, err := s.lease(ctx, c)
		if errors.Is(err, errReplaced) && p.life.Err() == nil {
			continue
		}
		if err != nil {
			return nil, connectError{err}
		}
		return sl, nil
	}
}

func (p *Pool) attempt(ctx context.Context, c *call.Call) (mcp.Object, error) {
	sl, err := p.lease(ctx, c)
	if err != nil {
		return nil, err
	}
	sl.noteUse(ctx, c.Caller)
	var body mcp.Object
	if c.Method == mcp.Complete && sl.conn.Version != "2024-11-05" && !mcp.AsObject(sl.conn.Capabilities).Has("completions") {
		body = mcp.Object{{Name: "completion", Value: mcp.Raw(`{"values":[]}`)}}
	} else {
		body, err = sl.conn.Call(ctx, c)
	}
	if err == nil && c.Method == mcp.CallTool {
		body = sl.withRestartNotice(c, body)
	}
	if err == nil || isLost(ctx, err) && !transport.Misdirected(err) {
		sl.release(&err)
	} else {
		sl.release(nil)
	}
	return body, err
}

// isLost reports whether the connection failed, as opposed to the call.
func isLost(ctx context.Context, err error) bool {
	return ctx.Err() == nil && !is[*mcp.Error](err) && !is[*mcp.TooLargeError](err) && !is[*transport.InvalidError](err) &&
		!is[*client.ForbiddenError](err) && !is[*call.PeerError](err) &&
		!errors.Is(err, client.ErrTimeout) && !errors.Is(err, client.ErrUnanswered) && !errors.Is(err, client.ErrTaskCancelled)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// worthAnotherTry is the one place that lets a call be sent again. A fresh
// connection often cures a lost one, but not a server that answered by status.
func worthAnotherTry(ctx context.Context, c *call.Call, err error) bool {
	if err == nil || !isLost(ctx, err) || is[connectError](err) || is[*transport.StatusError](err) {
		return false
	}
	return errors.Is(err, transport.ErrNotSent) || c.Target.Repeatable()
}

func unavailable(c *call.Call, err error) *call.Result {
	why := "is not reachable now"
	if status, ok := errors.AsType[*transport.StatusError](err); ok {
		why = fmt.Sprint("turned the request away with HTTP ", status.Code)
	}
	for _, plain := range []error{errStarting, errProcesses, errInstances} {
		if errors.Is(err, plain) {
			why = "is not available: " + plain.Error()
		}
	}
	return call.Deny(call.Unavailable, "The server %q %s. Nothing was done. Try again shortly, or tell the user.", c.Target.Server, why).Because(err)
}

// failure says what went wrong. The cause may hold addresses and credentials,
// so it goes to the audit log and not to the caller.
func failure(ctx context.Context, c *call.Call, err error) *call.Result {
	server := c.Target.Server
	unsent := is[connectError](err) || errors.Is(err, transport.ErrNotSent)
	advice := "It is safe to try again."
	if !unsent && !c.Target.Repeatable() {
		advice = "It may have taken effect: check before you repeat it."
	}
	if peer, ok := errors.AsType[*call.PeerError](err); ok && ctx.Err() == nil {
		return call.Deny(call.Unavailable, "The server %q needed something from the client, and %v. %s", server, peer, advice)
	}
	if answer, ok := errors.AsType[*mcp.Error](err); ok && !is[connectError](err) {
		return &call.Result{Error: answer}
	}
	tooLarge, isTooLarge := errors.AsType[*mcp.TooLargeError](err)
	status, isStatus := errors.AsType[*transport.StatusError](err)
	switch {
	case ctx.Err() != nil:
		return call.Deny(call.Cancelled, "The call was cancelled. %s", advice).Because(context.Cause(ctx))
	case errors.Is(err, client.ErrTimeout):
		return call.Deny(call.Timeout, "The server %q did not answer within %s. %s", server, c.Target.Timeout, advice)
	case errors.Is(err, client.ErrUnanswered):
		return call.Deny(call.Timeout, "The server %q asked the user a question, which was not answered in time. %s", server, advice)
	case errors.Is(err, client.ErrTaskCancelled):
		return call.Deny(call.Unavailable, "The server %q cancelled the task. %s", server, advice)
	case is[*client.ForbiddenError](err):
		return call.Deny(call.Forbidden, "The call cannot go on: %v. Tell the user.", err)
	case isStatus && status.Code == 413:
		return call.Deny(call.TooLarge, "The server %q refused the request as too large. Nothing was done. Send less at a time.", server)
	case unsent:
		return unavailable(c, err)
	case isTooLarge && c.Target.Repeatable():
		return call.Deny(call.TooLarge, "The result is larger than the limit of %d bytes. Ask for less at a time.", tooLarge.Limit)
	case isTooLarge:
		return call.Deny(call.TooLarge, "The call ran, but its result is larger than the limit of %d bytes. %s", tooLarge.Limit, advice)
	case c.Target.Repeatable():
		return call.Deny(call.Unavailable, "The server %q gave no usable answer. %s", server, advice).Because(err)
	}
	return call.Deny(call.OutcomeUnknown, "The call was sent to the server %q, but no usable answer came back. %s", server, advice).Because(err)
}
