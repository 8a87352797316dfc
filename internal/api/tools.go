package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/stage/policy"
	"gatehouse/internal/upstream"
)

// Tool is a tool that a user may call.
type Tool struct {
	Name        string          `json:"name" doc:"The name that clients see."`
	FullName    string          `json:"full_name" doc:"The name that config uses. It differs where the other had to be shortened or cleaned."`
	Server      string          `json:"server,omitempty"`
	Risk        string          `json:"risk" enum:"read,write,execute"`
	Idempotent  bool            `json:"idempotent"`
	Description string          `json:"description"`
	Definition  json.RawMessage `json:"definition" doc:"The tool as tools/list gives it."`
}

// Tools is a list of tools.
type Tools struct {
	Tools []Tool `json:"tools"`
}

func (g *Gateway) registerTools(api huma.API) {
	huma.Register(api, forAnyUser(operation("list-tools", http.MethodGet, "/tools", "List the tools that a user may call")), g.tools)

	op := forAnyUser(operation("call-tool", http.MethodPost, "/tools/{tool}/call", "Call a tool, and get its MCP result"))
	object := func(description string) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{mcp.JSON: {Schema: &huma.Schema{Type: huma.TypeObject, Description: description, AdditionalProperties: true}}}
	}
	op.Responses = map[string]*huma.Response{"200": {Description: "The result, which may have isError.", Content: object("A CallToolResult.")}}
	op.Errors = []int{http.StatusBadRequest, http.StatusNotFound, http.StatusRequestEntityTooLarge, http.StatusBadGateway}
	huma.Register(api, op, g.call)
	// Described after registering, since huma would otherwise decode the body.
	api.OpenAPI().Paths[op.Path].Post.RequestBody = &huma.RequestBody{Content: object("The tool's arguments.")}

	op = operation("explain-call", http.MethodPost, "/tools/{tool}/explain", "Judge a user's call, and do not make it")
	huma.Register(api, op, g.explain)
	api.OpenAPI().Paths[op.Path].Post.RequestBody = &huma.RequestBody{Content: object("The tool's arguments.")}
}

func (g *Gateway) tools(ctx context.Context, in *struct {
	User string `query:"user" doc:"Another user, for an admin to ask about."`
},
) (*reply[Tools], error) {
	caller := callerOf(ctx)
	if in.User != "" && in.User != caller.User {
		if !caller.Admin {
			return nil, huma.Error403Forbidden(needsAdmin)
		}
		if caller = g.As(in.User); caller == nil {
			return nil, noSuchUser(in.User)
		}
	}
	g.Pool.WaitListed(ctx, upstream.FirstListing, caller.Sees)
	tools := []Tool{}
	for _, e := range g.Pool.Visible(caller, "", mcp.Tools) {
		t, definition := g.Pool.Target(e), e.Append(nil, true, true)
		tools = append(tools, Tool{
			Name: e.Published, FullName: t.Full, Server: t.Server, Risk: string(t.Risk), Idempotent: t.Idempotent,
			Description: mcp.AsObject(definition).Text("description"), Definition: definition,
		})
	}
	return ok(Tools{tools}), nil
}

func noSuchUser(name string) error {
	return huma.Error404NotFound(fmt.Sprintf("there is no user %q in the config", name))
}

// rawBody keeps a body as bytes, so that numbers keep their digits.
type rawBody struct{ body io.Reader }

// Resolve implements huma.Resolver.
func (in *rawBody) Resolve(ctx huma.Context) []error {
	in.body = ctx.BodyReader()
	return nil
}

type callInput struct {
	Tool        string `path:"tool"`
	Traceparent string `header:"traceparent"`
	rawBody
}

type callOutput struct {
	ContentType string `header:"Content-Type"`
	AuditID     string `header:"Gatehouse-Audit-Id"`
	Body        []byte
}

func (g *Gateway) call(ctx context.Context, in *callInput) (*callOutput, error) {
	caller := callerOf(ctx)
	arguments, status, err := g.arguments(in.body)
	if err != nil {
		g.Audit.Refuse(caller, mcp.CallTool, in.Tool, call.InvalidRequest, err.Error())
		return nil, huma.NewError(status, err.Error())
	}
	c := toolCall(caller, in.Tool, arguments)
	c.Trace = call.TraceID(in.Traceparent)
	res := g.Path(ctx, c)
	body, failure := res.Wire(c)
	switch {
	case failure != nil && res.Denial != nil:
		return nil, huma.Error404NotFound(failure.Message + "; `gatehouse tools` lists those that this key may call")
	case failure != nil:
		return nil, huma.Error502BadGateway(strings.TrimSpace(fmt.Sprintf("the call failed: %v %s", failure, []byte(failure.Data))))
	}
	return &callOutput{mcp.JSON, call.FormatID(c.AuditID), body.JSON()}, nil
}

func toolCall(caller *call.Caller, tool string, arguments mcp.Raw) *call.Call {
	return &call.Call{
		Caller: caller, Method: mcp.CallTool, Peer: call.Deaf{},
		Params: mcp.Object{{Name: "name", Value: mcp.Quote(tool)}, {Name: "arguments", Value: arguments}},
	}
}

type explainInput struct {
	Tool string `path:"tool"`
	User string `query:"user" required:"true"`
	rawBody
}

func (g *Gateway) explain(ctx context.Context, in *explainInput) (*reply[policy.Explanation], error) {
	caller := g.As(in.User)
	if caller == nil {
		return nil, noSuchUser(in.User)
	}
	arguments, status, err := g.arguments(in.body)
	if err != nil {
		return nil, huma.NewError(status, err.Error())
	}
	var e policy.Explanation
	g.Pool.Resolve(func(_ context.Context, c *call.Call) *call.Result {
		e = policy.Explain(c, g.World)
		return nil
	})(ctx, toolCall(caller, in.Tool, arguments))
	return ok(e), nil
}

func (g *Gateway) arguments(body io.Reader) (arguments mcp.Raw, status int, err error) {
	limits := g.Config().Limits
	text, err := mcp.ReadBody(body, -1, limits.Request)
	if _, tooLarge := errors.AsType[*mcp.TooLargeError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, err
	}
	if text = bytes.TrimSpace(text); err == nil && len(text) == 0 {
		return mcp.Raw("{}"), 0, nil
	}
	if err == nil {
		err = mcp.CheckArguments(text, limits.Depth)
	}
	return text, http.StatusBadRequest, err
}
