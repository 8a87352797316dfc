package upstream

import (
	"context"
	"errors"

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
	res := new(call.Result)
	err := p.attempt(ctx, c, res)
	if first := err; worthAnotherTry(ctx, c, first) {
		// The caller must not hear that nothing was done if the first try went out.
		if err = p.attempt(ctx, c, res); isUnsent(err) && !isUnsent(first) {
			err = first
		}
	}
	if err != nil {
		return failure(ctx, c, err)
	}
	p.links.note(c, res.Body)
	return res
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

func (p *Pool) attempt(ctx context.Context, c *call.Call, res *call.Result) error {
	sl, err := p.lease(ctx, c)
	if err != nil {
		return err
	}
	if err := sl.checkPin(ctx, c); err != nil {
		sl.release(nil)
		return connectError{err}
	}
	sl.noteUse(ctx, c.Caller)
	if c.Method == mcp.Complete && sl.conn.Version != "2024-11-05" && !mcp.AsObject(sl.conn.Capabilities).Has("completions") {
		res.Body = mcp.Object{{Name: "completion", Value: mcp.Raw(`{"values":[]}`)}}
	} else {
		res.Body, err = sl.conn.Call(ctx, c)
	}
	if err == nil && c.Method == mcp.CallTool {
		sl.noteRestart(c, res)
	}
	// A status may concern only this call. Listings show whether it concerns all.
	if err == nil || isLost(ctx, err) && !is[*transport.StatusError](err) {
		sl.release(&err)
	} else {
		sl.release(nil)
	}
	return err
}

// isLost reports whether the connection failed, as opposed to the call.
func isLost(ctx context.Context, err error) bool {
	return ctx.Err() == nil && !is[*mcp.Error](err) && !is[*mcp.TooLargeError](err) && !is[*transport.InvalidError](err) &&
		!is[*client.ForbiddenError](err) && !is[*call.PeerError](err) &&
		!errors.Is(err, client.ErrTimeout) && !errors.Is(err, client.ErrUnanswered) && !errors.Is(err, client.ErrTaskCancelled)
}

func isUnsent(err error) bool { return is[connectError](err) || errors.Is(err, transport.ErrNotSent) }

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
