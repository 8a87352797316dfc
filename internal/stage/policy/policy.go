// Package policy decides what a caller may reach.
package policy

import (
	"context"

	"gatehouse/internal/call"
)

// Stage refuses a call that no grant covers. The caller cannot tell that from
// a target that does not exist; the audit log can.
func Stage(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) *call.Result {
		d := c.Caller.Grants.Decide(&c.Target)
		c.Rule = d.Rule
		switch {
		case d.Allowed:
			return next(ctx, c)
		case c.Target.Exists:
			return call.Hide(call.Forbidden)
		}
		return call.Hide(call.NotFound)
	}
}
