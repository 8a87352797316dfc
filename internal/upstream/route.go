package upstream

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/oauth"
	"gatehouse/internal/upstream/client"
	"gatehouse/internal/upstream/transport"
)

// Handle is the end of the call path: it takes a call to its server.
func (p *Pool) Handle(ctx context.Context, c *call.Call) *call.Result {
	t := &c.Target
	sv := p.current.Load().byName[t.Server]
	if !t.Exists {
		if sv != nil {
			if s, listed := sv.front(c.Caller); listed == nil || listed == s.connect {
				return s.unlisted(ctx, c)
			}
		}
		return call.Hide(call.NotFound)
	}
	switch {
	case t.Connects:
		return p.connect(ctx, c)
	case t.Server == "":
		return p.builtin.handlers[t.Name](ctx, c)
	case c.Method == mcp.Subscribe:
		return p.subscribe(ctx, c)
	case sv == nil || len(sv.versions) == 1:
		return p.send(ctx, c)
	}
	v, start := sv.versionFor(c.Caller), time.Now()
	res := p.send(ctx, c)
	if res.Denial == nil || res.Denial.Code != call.AuthorizationRequired {
		v.note(ctx, res, time.Since(start))
	}
	return res
}

func (p *Pool) send(ctx context.Context, c *call.Call) *call.Result {
	res := new(call.Result)
	attempt := func(s *endpoint) error { return s.attempt(ctx, c, res) }
	err := p.route(ctx, c, attempt)
	if needed, ok := errors.AsType[*oauth.ConnectError](err); ok && isUnsent(err) {
		if refusal := p.askToConnect(ctx, c, needed.Reason); refusal != nil {
			return refusal
		}
		err = p.route(ctx, c, attempt)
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

var errRemoved = connectError{errors.New("the server was removed from the config")}

// route is the one place that lets a call be sent again. That takes a call
// that was not sent, or that can do no harm twice. Each endpoint gets one try,
// and the last a second if a fresh connection may be the cure.
func (p *Pool) route(ctx context.Context, c *call.Call, attempt func(*endpoint) error) (failed error) {
	var tried []*endpoint
	for again := true; ; {
		sv := p.current.Load().byName[c.Target.Server]
		if sv == nil {
			return worse(failed, errRemoved)
		}
		s, circuit, err := sv.versionFor(c.Caller).admit(c.Caller, tried)
		if s == nil && again && curable(ctx, failed) {
			again, tried = false, tried[:len(tried)-1]
			continue
		}
		if s == nil {
			return cmp.Or[error](failed, err)
		}
		err = attempt(s)
		circuit.note(ctx, isFault(ctx, err))
		switch {
		case err == nil:
			return nil
		case errors.Is(err, errReplaced) && p.life.Err() == nil:
			continue
		}
		failed, tried = worse(failed, err), append(tried, s)
		if !isFault(ctx, err) && !errors.Is(err, errChanged) || is[*killedError](err) || !isUnsent(err) && !c.Target.Repeatable() {
			return failed
		}
		c.Unanswered = c.Unanswered || !isUnsent(err)
	}
}

// worse keeps the caller from hearing that nothing was done if an earlier try went out.
func worse(earlier, later error) error {
	if earlier != nil && isUnsent(later) && !isUnsent(earlier) {
		return earlier
	}
	return later
}

// admit returns the best endpoint that has not been tried and whose breaker lets the call through.
func (v *version) admit(c *call.Caller, tried []*endpoint) (_ *endpoint, _ *circuit, refusal error) {
	for _, s := range v.order(c, len(tried) == 0) {
		if slices.Contains(tried, s) {
			continue
		}
		circuit := s.circuitFor(c)
		open := circuit.admit()
		if open == nil {
			return s, circuit, nil
		}
		refusal = cmp.Or[error](refusal, connectError{open})
	}
	return nil, nil, refusal
}

func (s *endpoint) attempt(ctx context.Context, c *call.Call, res *call.Result) error {
	start := time.Now()
	sl, err := s.lease(ctx, c)
	if err != nil {
		return connectError{err}
	}
	if err := sl.checkPin(ctx, c); err != nil {
		sl.release(nil)
		return connectError{err}
	}
	if sl.noteUse(ctx, c.Caller); s.connect != nil {
		ctx = context.WithValue(ctx, userKey{}, c.Caller.User)
	}
	if c.Method == mcp.Complete && sl.conn.Version != "2024-11-05" && !mcp.AsObject(sl.conn.Capabilities).Has("completions") {
		res.Body = mcp.Object{{Name: "completion", Value: mcp.Raw(`{"values":[]}`)}}
	} else {
		res.Body, err = sl.conn.Call(ctx, c)
	}
	if err == nil && c.Method == mcp.CallTool {
		sl.noteRestart(c, res)
	}
	if errors.Is(err, client.ErrTimeout) {
		sl.timedOut.Store(true)
	}
	// A status may concern only this call. Listings show whether it concerns all.
	if err == nil || isLost(ctx, err) && !is[*transport.StatusError](err) {
		sl.release(&err)
	} else {
		sl.release(nil)
	}
	if !s.remote && ctx.Err() == nil && (err != nil || res.Failed()) {
		return sl.blame(c, start, res, err)
	}
	return err
}

// isLost reports whether the connection failed, as opposed to the call.
func isLost(ctx context.Context, err error) bool {
	return ctx.Err() == nil && !is[*mcp.Error](err) && !is[*mcp.TooLargeError](err) && !is[*transport.InvalidError](err) &&
		!is[*client.ForbiddenError](err) && !is[*call.PeerError](err) &&
		!errors.Is(err, client.ErrTimeout) && !errors.Is(err, client.ErrUnanswered) && !errors.Is(err, client.ErrTaskCancelled)
}

// isFault reports whether the endpoint is to blame, so that another might do better.
func isFault(ctx context.Context, err error) bool {
	if err == nil || is[*ownRefusal](err) || is[*oauth.ConnectError](err) || errors.Is(err, errReplaced) || errors.Is(err, errChanged) {
		return false
	}
	if status, ok := errors.AsType[*transport.StatusError](err); ok && !is[connectError](err) {
		return !slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, status.Code)
	}
	return isLost(ctx, err) || ctx.Err() == nil && errors.Is(err, client.ErrTimeout)
}

// curable reports whether the same endpoint may do better at once: after a
// lost connection, or a proxy's word that it had none.
func curable(ctx context.Context, err error) bool {
	if status, ok := errors.AsType[*transport.StatusError](err); ok {
		return !is[connectError](err) && status.Code >= http.StatusBadGateway && status.Code <= http.StatusGatewayTimeout && status.Header.Get("Retry-After") == ""
	}
	return err != nil && isLost(ctx, err) && !is[connectError](err)
}

func isUnsent(err error) bool { return is[connectError](err) || errors.Is(err, transport.ErrNotSent) }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
