// Package call is the vocabulary of the call path. Whatever door a request
// came through and whichever era it spoke, it becomes a Call, passes the same
// stages, and ends as a Result.
package call

import (
	"context"
	"slices"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/schema"
)

// Handler carries a call to its end. It always returns a Result, and it blocks
// for the whole exchange: questions to the client, and tasks, happen inside it.
type Handler func(context.Context, *Call) *Result

// Stage is one step of the path. It may refuse a call, change it, or change
// what comes back.
type Stage func(next Handler) Handler

// Chain returns a handler that passes the stages in order, then last.
func Chain(last Handler, stages ...Stage) Handler {
	for _, stage := range slices.Backward(stages) {
		last = stage(last)
	}
	return last
}

// Call is a tool call, a prompt get, a resource read or subscription, or a
// completion.
type Call struct {
	Caller   *Caller
	Method   string
	Scope    string     // the server of /mcp/{server}; empty where names carry a prefix
	Params   mcp.Object // as the caller sent them, without _meta
	Meta     mcp.Object // _meta, without the keys that concern only one hop
	Trace    string     // the trace id; audit makes one if the caller had none
	Client   Client
	Peer     Peer
	Parent   *Call       // the call whose code made this one
	ForModel bool        // the result goes into a model's context
	Memory   *mcp.Memory // holds the bytes of all the above, and of the Result: see there before keeping any

	// Filled in along the path.
	Target     Target
	Rule       string // the config block that decided
	Verdict    Verdict
	Approvers  []*Caller // those who have approved it
	Approval   string    // the id of its approval, if it has one
	AuditID    int64
	Audited    bool // the journal already shows the call as started
	Unanswered bool // a try of it got no answer, and may still be running
	Passed     bool // no stage refused it
}

// Subject returns what the caller named: a tool, a prompt or a resource.
func (c *Call) Subject() (kind mcp.Kind, name string) {
	switch c.Method {
	case mcp.CallTool:
		return mcp.Tools, c.Params.Text("name")
	case mcp.GetPrompt:
		return mcp.Prompts, c.Params.Text("name")
	case mcp.Complete:
		ref := c.Params.Object("ref")
		if ref.Text("type") == "ref/prompt" {
			return mcp.Prompts, ref.Text("name")
		}
		return mcp.Templates, ref.Text("uri")
	}
	return mcp.Resources, c.Params.Text("uri")
}

// Arguments returns the call's arguments, which are an object.
func (c *Call) Arguments() mcp.Raw {
	if arguments := c.Params.Get("arguments"); arguments.Kind() == '{' {
		return arguments
	}
	return noArguments
}

var noArguments = mcp.Raw("{}")

// Target is what a call's name or URI stands for.
type Target struct {
	Kind   mcp.Kind
	Server string // empty for a built-in tool
	Name   string // the server's own name for it, or the URI
	Full   string // the name that config uses: server__name, or the URI
	Exists bool   // false if no catalog has it
	config.Behavior

	Input       func() *schema.Schema // a tool's inputSchema
	State       string                // differs wherever the same call to the same server may get another answer: by version, window or folder
	Connects    bool                  // it stands in for the tools of a server that its caller has not signed in to
	Lent        bool                  // its server is the operator's, and the caller is in another tenant
	Changed     bool                  // its definition is not the pinned one
	Mirrors     []mcp.Mirror
	TaskSupport string // a legacy tool's execution.taskSupport
	App         string // the resource that shows the tool's results
}

// Client is what the caller's software can do during this call.
type Client struct {
	Capabilities mcp.Object
	LogLevel     string // empty if it asked for no logs
	Progress     bool
	Tasks        bool // it would take a task in place of a result
}

// Peer is the way back to the caller while a call runs. A stage that needs to
// see this traffic wraps it.
type Peer interface {
	// Notify passes on progress, a log message or a resource update. It never
	// blocks, and drops what a slow client has no room for.
	Notify(method string, params mcp.Object)

	// Ask puts questions, in the shape of inputRequests, to the client and
	// waits for its inputResponses, which may leave some out.
	Ask(ctx context.Context, questions mcp.Object) (answers mcp.Object, err error)

	// Working says that the server runs the call as a task, and how it is going.
	Working(status string) error
}

// Deaf is the Peer of a caller that takes nothing but the result.
type Deaf struct{}

// Notify implements Peer.
func (Deaf) Notify(string, mcp.Object) {}

// Ask implements Peer.
func (Deaf) Ask(context.Context, mcp.Object) (mcp.Object, error) {
	return nil, mcp.Errorf(mcp.CodeMethodNotFound, "this caller cannot answer questions")
}

// Working implements Peer.
func (Deaf) Working(string) error { return nil }

// PeerError is a failure of Peer.Ask or Peer.Working: the client's side, not
// the server's, is why the call cannot go on.
type PeerError struct{ Err error }

func (e *PeerError) Error() string { return "that failed: " + e.Err.Error() }
func (e *PeerError) Unwrap() error { return e.Err }

// Fact returns what expressions see as user or as tool.
func (c *Call) Fact(name string) map[string]any {
	if name == "user" {
		return c.Caller.Facts
	}
	t, labels := &c.Target, []any{}
	for _, label := range t.Labels {
		labels = append(labels, label)
	}
	return map[string]any{"name": t.Full, "server": t.Server, "own_name": t.Name, "risk": string(t.Risk), "idempotent": t.Idempotent, "labels": labels}
}
