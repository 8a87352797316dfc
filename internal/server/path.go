package server

import (
	"context"
	"log/slog"
	"runtime/debug"

	"gatehouse/internal/call"
	"gatehouse/internal/stage/discovery"
	"gatehouse/internal/stage/offload"
	"gatehouse/internal/stage/policy"
	"gatehouse/internal/stage/shape"
)

// path is the call path. Its order is written here and nowhere else.
func (s *Server) path() call.Handler {
	judge := policy.Stage(s.history)
	return call.Chain(s.pool.Handle,
		s.audit.Stage,
		failClosed,
		call.Annotate,
		discovery.Stage,
		s.pool.Resolve,
		judge,
		s.desk.Stage(s.pool.Resolve, judge),
		s.results.Stage,
		s.limiter.Stage,
		offload.Compacting,
		shape.Stage(&s.masks),
		s.history.Stage,
		s.cache.Stage,
		s.locks.Stage,
		s.audit.Commit,
	)
}

// failClosed turns a bug in a later stage into the recorded failure of one call.
func failClosed(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) (res *call.Result) {
		defer func() {
			if bug := recover(); bug != nil {
				slog.Error("a call panicked", "tool", c.Target.Full, "panic", bug, "stack", string(debug.Stack()))
				res = call.Deny(call.Unavailable, "The gateway failed before it sent this call. Tell the user.")
				if c.Passed {
					res = call.Deny(call.OutcomeUnknown, "The gateway failed during this call, which may have taken effect. Tell the user.")
				}
			}
		}()
		return next(ctx, c)
	}
}
