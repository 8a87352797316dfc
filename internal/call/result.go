package call

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"time"

	"gatehouse/internal/mcp"
)

// Result is how a call ended. Exactly one of Body, Error and Denial is set.
type Result struct {
	Body   mcp.Object // the server's result, without a resultType of "complete"
	Error  *mcp.Error // the server's JSON-RPC error
	Denial *Denial

	// Stop ends what a successful resources/subscribe began.
	Stop func()

	// Blocked is set beside a Body that reports an error, if the gateway knows the cause.
	Blocked *Denial

	notes []note
}

type note struct {
	text, key string
	value     mcp.Raw
}

// Note adds something of the gateway's own to a tool's result: a sentence for
// the model, if any, and an entry in _meta. Notes are kept apart until the end of the
// path, so that no stage takes them for the server's words.
func (r *Result) Note(text, key string, value mcp.Raw) {
	r.notes = append(r.notes, note{text, key, value})
}

// Annotate is the stage that puts the notes into the result.
func Annotate(next Handler) Handler {
	return func(ctx context.Context, c *Call) *Result {
		r := next(ctx, c)
		if r.Blocked != nil {
			r.Note(r.Blocked.Message, denialKey, r.Blocked.meta(c))
		}
		for _, n := range r.notes {
			if r.Body != nil && n.text != "" {
				r.Body = r.Body.With("content", mcp.Array(append(r.Body.Array("content"), mcp.TextContent(n.text))))
			}
			if r.Body != nil {
				r.Body = r.Body.WithMeta(n.key, n.value)
			}
		}
		r.notes = nil
		return r
	}
}

// Code says why the gateway, not the server, ended a call.
type Code string

// The codes. The last three appear only in the audit log.
const (
	Forbidden             Code = "forbidden"
	InvalidArguments      Code = "invalid_arguments"
	ApprovalPending       Code = "approval_pending"
	ApprovalRejected      Code = "approval_rejected"
	DefinitionChanged     Code = "definition_changed"
	AuthorizationRequired Code = "authorization_required"
	RateLimited           Code = "rate_limited"
	QuotaExceeded         Code = "quota_exceeded"
	Locked                Code = "locked"
	CircuitOpen           Code = "circuit_open"
	SandboxDenied         Code = "sandbox_denied"
	Unavailable           Code = "unavailable"
	Timeout               Code = "timeout"
	OutcomeUnknown        Code = "outcome_unknown"
	TooLarge              Code = "too_large"
	Cancelled             Code = "cancelled"
	NotFound              Code = "not_found"
	InvalidRequest        Code = "invalid_request"
	Unauthenticated       Code = "unauthenticated"
)

// Denial is a refusal, or a failure to get an answer.
type Denial struct {
	Code    Code
	Message string     // for the model: what happened, and what it may do instead
	Detail  string     // for the operator only
	Hidden  bool       // the caller is told only that the target does not exist
	Unsent  bool       // it is certain that no server acted on the call
	Extra   mcp.Object // beside the code in _meta
}

// Deny ends a call with a sentence for the model.
func Deny(code Code, format string, args ...any) *Result {
	return &Result{Denial: &Denial{Code: code, Message: fmt.Sprintf(format, args...)}}
}

// Refuse is Deny for a call that was not sent.
func Refuse(code Code, format string, args ...any) *Result {
	r := Deny(code, format, args...)
	r.Denial.Unsent = true
	return r
}

// With adds to what a program is told about a denial.
func (r *Result) With(name string, value mcp.Raw) *Result {
	r.Denial.Extra = r.Denial.Extra.With(name, value)
	return r
}

// RetryAfter adds to a denial, for the model and for programs, when another try may succeed.
func (r *Result) RetryAfter(wait time.Duration) *Result {
	seconds := max(1, int64(math.Ceil(wait.Seconds())))
	r.Denial.Message += fmt.Sprintf(" Try again in %s.", time.Duration(seconds)*time.Second)
	return r.With("retry_after", mcp.Number(seconds))
}

// Failed reports whether the call ended in any kind of error.
func (r *Result) Failed() bool { return r.Body == nil || r.Body.Bool("isError") }

// Hide ends a call as if its target did not exist.
func Hide(code Code) *Result { return &Result{Denial: &Denial{Code: code, Hidden: true, Unsent: true}} }

// Withhold replaces a result that must not leave, and says whether the call may be repeated.
func (r *Result) Withhold(c *Call, why string) *Result {
	if r.Stop != nil {
		r.Stop()
	}
	if c.Target.Repeatable() {
		return Deny(Unavailable, "The result is withheld, because %s. Tell the user.", why)
	}
	return Deny(OutcomeUnknown, "The call was sent, but its result is withheld, because %s. Do not repeat it; tell the user.", why)
}

// DefinitionRefusal ends a call to a tool whose schema is not the pinned one.
func DefinitionRefusal(t *Target) *Result {
	return Refuse(DefinitionChanged, "The server has changed the definition of %s, so it cannot be called until an admin accepts the change "+
		"(`gatehouse pin list`). Nothing was done. Tell the user.", t.Full)
}

// Because adds the cause, which only the operator sees, to a denial.
func (r *Result) Because(err error) *Result {
	r.Denial.Detail = err.Error()
	return r
}

// Wire returns the result or the error that the caller of c receives.
func (r *Result) Wire(c *Call) (mcp.Object, *mcp.Error) {
	d := r.Denial
	if d == nil {
		return r.Body, r.Error
	}
	if d.Hidden {
		return nil, notFound(c)
	}
	meta := mcp.Object{{Name: denialKey, Value: d.meta(c)}}.JSON()
	if c.Method != mcp.CallTool {
		return nil, &mcp.Error{Code: mcp.CodeInternal, Message: d.Message, Data: meta}
	}
	return mcp.ToolError(d.Message).With("_meta", meta), nil
}

const denialKey = "gatehouse/denial"

func (d *Denial) meta(c *Call) mcp.Raw {
	denial := mcp.Object{{Name: "code", Value: mcp.Quote(string(d.Code))}}
	if c.AuditID != 0 {
		denial = denial.With("audit_id", mcp.Quote(FormatID(c.AuditID)))
	}
	return append(denial, d.Extra...).JSON()
}

func notFound(c *Call) *mcp.Error {
	switch kind, name := c.Subject(); kind {
	case mcp.Tools:
		return mcp.Errorf(mcp.CodeInvalidParams, "Unknown tool: %.200s", name)
	case mcp.Prompts:
		return mcp.Errorf(mcp.CodeInvalidParams, "Unknown prompt: %.200s", name)
	case mcp.Templates:
		return mcp.Errorf(mcp.CodeInvalidParams, "Unknown resource template: %.200s", name)
	default:
		data := mcp.Object{{Name: "uri", Value: mcp.Quote(name)}}
		return &mcp.Error{Code: mcp.CodeResourceNotFound, Message: "Resource not found", Data: data.JSON()}
	}
}

// FormatID spells an audit id as users see it.
func FormatID(id int64) string { return strconv.FormatInt(id, 36) }

// ParseID undoes FormatID.
func ParseID(s string) (int64, error) { return strconv.ParseInt(s, 36, 64) }

// HandleMember is the key under which a stored result is described, in _meta and in structuredContent.
const HandleMember = "gatehouse/result"

// Structured is the result of a built-in tool that answers with a JSON object.
func Structured(object mcp.Raw) *Result {
	return &Result{Body: mcp.ToolResult(mcp.TextContent(string(object))).With("structuredContent", object)}
}

// BlockedExtra adds to a denial's Extra what a sandbox blocked. A host is not displaced by anything else.
func BlockedExtra(extra mcp.Object, kind, what string) mcp.Object {
	if kind == "network" {
		if host, _, err := net.SplitHostPort(what); err == nil {
			what = host
		}
		return extra.With("kind", mcp.Quote(kind)).With("host", mcp.Quote(what))
	}
	if extra.Has("host") {
		return extra
	}
	return extra.With("kind", mcp.Quote(kind))
}

// LeaseFactor times a tool's timeout is how long a server may be acting on a call without being heard of.
const LeaseFactor = 3

// MayLinger returns for how much longer a server may be acting on a call that
// began at start and can change something. It is 0 if every try was answered.
// A nil Result stands for a panic.
func (r *Result) MayLinger(c *Call, start time.Time) time.Duration {
	if !c.Target.Changes() || r != nil && !c.Unanswered && (r.Denial == nil || r.Denial.Unsent || r.Denial.Code == TooLarge) {
		return 0
	}
	// Progress renews a call's timeout, and this with it.
	return max(LeaseFactor*c.Target.Timeout-time.Since(start), (LeaseFactor-1)*c.Target.Timeout)
}

// ErrStorage is the refusal of something that a tenant has no room to store.
var ErrStorage = errors.New("the tenant's storage quota is used up")
