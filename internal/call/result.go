package call

import (
	"fmt"
	"strconv"

	"gatehouse/internal/mcp"
)

// Result is how a call ended. Exactly one of Body, Error and Denial is set.
type Result struct {
	Body   mcp.Object // the server's result, without a resultType of "complete"
	Error  *mcp.Error // the server's JSON-RPC error
	Denial *Denial

	// Stop ends what a successful resources/subscribe began.
	Stop func()
}

// Code says why the gateway, not the server, ended a call.
type Code string

// The codes. The last three appear only in the audit log.
const (
	Forbidden       Code = "forbidden"
	Unavailable     Code = "unavailable"
	Timeout         Code = "timeout"
	OutcomeUnknown  Code = "outcome_unknown"
	TooLarge        Code = "too_large"
	Cancelled       Code = "cancelled"
	NotFound        Code = "not_found"
	InvalidRequest  Code = "invalid_request"
	Unauthenticated Code = "unauthenticated"
)

// Denial is a refusal, or a failure to get an answer.
type Denial struct {
	Code    Code
	Message string // for the model: what happened, and what it may do instead
	Detail  string // for the operator only
	Hidden  bool   // the caller is told only that the target does not exist
}

// Deny ends a call with a sentence for the model.
func Deny(code Code, format string, args ...any) *Result {
	return &Result{Denial: &Denial{Code: code, Message: fmt.Sprintf(format, args...)}}
}

// Hide ends a call as if its target did not exist.
func Hide(code Code) *Result { return &Result{Denial: &Denial{Code: code, Hidden: true}} }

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
	denial := mcp.Object{{Name: "code", Value: mcp.Quote(string(d.Code))}}
	if c.AuditID != 0 {
		denial = denial.With("audit_id", mcp.Quote(FormatID(c.AuditID)))
	}
	meta := mcp.Object{{Name: "gatehouse/denial", Value: denial.JSON()}}.JSON()
	if c.Method != mcp.CallTool {
		return nil, &mcp.Error{Code: mcp.CodeInternal, Message: d.Message, Data: meta}
	}
	return mcp.Object{
		{Name: "content", Value: mcp.Array([]mcp.Raw{mcp.TextContent(d.Message)})},
		{Name: "isError", Value: mcp.Raw("true")},
		{Name: "_meta", Value: meta},
	}, nil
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
