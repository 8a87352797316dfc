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
func (t *tenant) path() call.Handler {
	judge := policy.Stage(t.history)
	return call.Chain(t.pool.Handle,
		t.server.audit.Stage,
		failClosed,
		call.Annotate,
		discovery.Stage,
		t.pool.Resolve,
		judge,
		t.desk.Stage(t.pool.Resolve, judge),
		t.results.Stage,
		t.limiter.Stage,
		offload.Compacting,
		shape.Stage(&t.masks),
		t.history.Stage,
		t.cache.Stage,
		t.locks.Stage,
		t.server.audit.Commit,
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
