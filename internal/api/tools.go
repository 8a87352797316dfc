package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/search/lint"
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
	More
}

func registerTools(api huma.API) {
	register(api, forAnyKey(operation("list-tools", http.MethodGet, "/tools", "List the tools that a user may call")), (*Gateway).tools)
	register(api, forAnyUser(operation("lint-tools", http.MethodGet, "/tools/lint", "Find what makes models choose badly among a user's tools")), (*Gateway).lint)

	op := forAnyKey(operation("call-tool", http.MethodPost, "/tools/{tool}/call", "Call a tool, and get its MCP result"))
	object := func(description string) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{mcp.JSON: {Schema: &huma.Schema{Type: huma.TypeObject, Description: description, AdditionalProperties: true}}}
	}
	op.Responses = map[string]*huma.Response{"200": {Description: "The result, which may have isError.", Content: object("A CallToolResult.")}}
	op.Errors = []int{http.StatusBadRequest, http.StatusNotFound, http.StatusRequestEntityTooLarge, http.StatusBadGateway}
	register(api, op, (*Gateway).call)
	// Described after registering, since huma would otherwise decode the body.
	api.OpenAPI().Paths[op.Path].Post.RequestBody = &huma.RequestBody{Content: object("The tool's arguments.")}

	op = operation("explain-call", http.MethodPost, "/tools/{tool}/explain", "Judge a user's call, and do not make it")
	register(api, op, (*Gateway).explain)
	api.OpenAPI().Paths[op.Path].Post.RequestBody = &huma.RequestBody{Content: object("The tool's arguments.")}
}

// AboutUser names whose tools a request is about.
type AboutUser struct {
	User string `query:"user" doc:"Another user, for an admin to ask about."`
}

// subject returns the user whom a request asks about, once their servers are listed.
func (g *Gateway) subject(ctx context.Context, user string) (*call.Caller, error) {
	caller := callerOf(ctx)
	if user != "" && user != caller.User {
		if !caller.Admin {
			return nil, huma.Error403Forbidden(needsAdmin)
		}
		if caller = g.As(user); caller == nil {
			return nil, noSuchUser(user)
		}
	}
	g.Pool.Await(ctx, caller, "")
	return caller, nil
}

func (g *Gateway) tools(ctx context.Context, in *struct {
	AboutUser
	Paging
},
) (*reply[Tools], error) {
	caller, err := g.subject(ctx, in.User)
	if err != nil {
		return nil, err
	}
	tools := []Tool{}
	for _, e := range g.Pool.Visible(caller, "", mcp.Tools) {
		t, definition := g.Pool.Target(e, caller), e.Append(nil, true, true)
		tools = append(tools, Tool{
			Name: e.Published, FullName: t.Full, Server: t.Server, Risk: string(t.Risk), Idempotent: t.Idempotent,
			Description: mcp.AsObject(definition).Text("description"), Definition: definition,
		})
	}
	tools, more, err := page(tools, in.Paging, func(t Tool) string { return t.Name })
	return ok(Tools{tools, more}), err
}

// Lint is what is wrong with a catalog, and what it costs.
type Lint struct {
	Findings []lint.Finding `json:"findings"`
	Costs    []lint.Cost    `json:"costs" doc:"Estimated tokens, by server."`
}

func (g *Gateway) lint(ctx context.Context, in *AboutUser) (*reply[Lint], error) {
	caller, err := g.subject(ctx, in.User)
	if err != nil {
		return nil, err
	}
	entries := g.Pool.Visible(caller, "", mcp.Tools)
	if caller.Admin && in.User == "" { // who is often granted nothing, and means all that the servers list
		g.Pool.WaitListed(ctx, upstream.FirstListing, func(string) bool { return true })
		entries = g.Pool.AllTools(caller)
	}
	var tools []lint.Tool
	for _, e := range entries {
		if e.Target.Server != "" {
			tools = append(tools, lint.Tool{Server: e.Target.Server, Name: e.Published, Definition: e.Append(nil, true, true)})
		}
	}
	findings, costs := lint.Check(tools)
	return ok(Lint{append([]lint.Finding{}, findings...), append([]lint.Cost{}, costs...)}), nil
}

func noSuchUser(name string) error {
	return huma.Error404NotFound(fmt.Sprintf("there is no user %q in the config", name))
}
