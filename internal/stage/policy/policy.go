// Package policy decides what a caller may reach, and on what terms.
package policy

import (
	"context"

	"gatehouse/internal/call"
)

// Stage refuses a call that the rules do not permit, and gives any other its
// Verdict. The caller cannot tell a target that no grant covers from one that
// does not exist; the audit log can.
func Stage(w World) call.Stage {
	return func(next call.Handler) call.Handler {
		return func(ctx context.Context, c *call.Call) *call.Result {
			if refusal := (&trial{call: c, world: w}).judge(); refusal != nil {
				return refusal
			}
			return next(ctx, c)
		}
	}
}
