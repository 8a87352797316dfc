package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/client"
	"gatehouse/internal/upstream/transport"
)

func unavailable(c *call.Call, err error) *call.Result {
	if errors.Is(err, errChanged) {
		return call.DefinitionRefusal(&c.Target)
	}
	if open, ok := errors.AsType[*openError](err); ok && open.manual {
		return call.Refuse(call.CircuitOpen, "Calls to the server %q are stopped, because too many failed. Nothing was done. "+
			"Do not try again: tell the user that an admin must run `gatehouse breaker reset %s`.", c.Target.Server, open.name)
	} else if ok {
		return call.Refuse(call.CircuitOpen, "Calls to the server %q are paused, because too many failed. Nothing was done.", c.Target.Server).RetryAfter(open.left)
	}
	if blocked, ok := errors.AsType[*blockedError](err); ok {
		res := sandboxRefusal(c, blocked.blocked).Because(err)
		res.Denial.Message, res.Denial.Unsent = "The server could not start, so nothing was done. "+res.Denial.Message, true
		return res
	}
	why := "is not reachable now"
	if own, ok := errors.AsType[*ownRefusal](err); ok {
		why = "is not available: " + own.text
	} else if errors.Is(err, errStarting) {
		why = "is not available: " + errStarting.Error()
	}
	return call.Refuse(call.Unavailable, "The server %q %s. Nothing was done. Try again shortly, or tell the user.", c.Target.Server, why).Because(err)
}

// failure says what went wrong. The cause may hold addresses and credentials,
// so it goes to the audit log and not to the caller.
func failure(ctx context.Context, c *call.Call, err error) *call.Result {
	res := describe(ctx, c, err)
	if res.Denial != nil {
		res.Denial.Unsent = isUnsent(err)
	}
	blocked, wasBlocked := errors.AsType[*blockedError](err)
	if !wasBlocked || is[connectError](err) {
		return res
	}
	cause := sandboxRefusal(c, blocked.blocked)
	switch {
	case res.Error != nil && c.Method == mcp.CallTool: // as a result, so that the model hears of it
		return &call.Result{Blocked: cause.Denial, Body: mcp.ToolError(res.Error.Message)}
	case res.Error != nil:
		return res
	case !isUnsent(err) && !c.Target.Repeatable():
		cause.Denial.Message += " The call may have taken effect in part."
	}
	cause.Denial.Unsent = isUnsent(err)
	return cause.Because(err)
}

func describe(ctx context.Context, c *call.Call, err error) *call.Result {
	server := c.Target.Server
	unsent := isUnsent(err)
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
	case isStatus && status.Code == http.StatusRequestEntityTooLarge:
		return call.Deny(call.TooLarge, "The server %q refused the request as too large. Nothing was done. Send less at a time.", server)
	case isStatus && unsent:
		return call.Refuse(call.Unavailable, "The server %q turned the request away with HTTP %d. Nothing was done. %s", server, status.Code, afterRefusal(status)).Because(err)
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

func afterRefusal(status *transport.StatusError) string {
	if seconds, err := strconv.Atoi(status.Header.Get("Retry-After")); err == nil {
		return fmt.Sprintf("Try again in %d seconds.", seconds)
	}
	if status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden {
		return "Trying again will not help: tell the user that the gateway's credentials for it were refused."
	}
	return "Try again shortly, or tell the user."
}
