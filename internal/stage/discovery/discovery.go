// Package discovery is find_tools and call_tool, with which a model can use a
// catalog that is too large to be listed to it.
package discovery

import (
	"context"
	"slices"
	"sync"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/search"
	"gatehouse/internal/upstream"
	"gatehouse/internal/upstream/catalog"
)

// Finder searches a pool's tools.
type Finder struct {
	Pool *upstream.Pool

	mu      sync.Mutex
	indexes []*index // the most recently used first
}

// index covers one set of granted tools, so that nobody's ranking depends on tools that they cannot see.
type index struct {
	digest uint64
	get    func() *search.Index
}

const (
	keptIndexes  = 32
	defaultLimit = 5
)

// Tools returns find_tools and call_tool.
func (f *Finder) Tools() []upstream.Builtin {
	return []upstream.Builtin{{
		Definition: `{"name":"find_tools","description":"Searches your tools, of which there are more than are listed, and returns the best with their ` +
			`input schemas. Run one with call_tool.","inputSchema":{"type":"object","properties":{"query":{"type":"string","description":` +
			`"What you want to do, in a few words."},"limit":{"type":"integer","minimum":1,"maximum":50,"default":5}},"required":["query"]},` +
			`"annotations":{"readOnlyHint":true}}`,
		Handler: f.find,
	}, {
		Definition: `{"name":"call_tool","description":"Runs a tool that find_tools has returned.","inputSchema":{"type":"object",` +
			`"properties":{"name":{"type":"string"},"arguments":{"type":"object"}},"required":["name"],"additionalProperties":false}}`,
		Handler: func(context.Context, *call.Call) *call.Result { // Stage has turned every other into the call that it names
			return call.Refuse(call.InvalidArguments, "The name must be that of a tool from find_tools.")
		},
	}}
}

// Stage turns a call to call_tool into a call to the tool that it names, which
// the rest of the path then judges and records as if it had been made directly.
func Stage(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) *call.Result {
		if c.Method != mcp.CallTool || c.Scope != "" || c.Params.Text("name") != config.CallTool {
			return next(ctx, c)
		}
		outer := mcp.AsObject(c.Arguments())
		name, arguments := outer.Text("name"), outer.Get("arguments")
		granted := c.Caller.Grants.Decide(&call.Target{Kind: mcp.Tools, Name: config.CallTool, Full: config.CallTool, Exists: true}).Allowed
		if granted && name != "" && name != config.CallTool && (!outer.Has("arguments") || arguments.Kind() == '{') && len(outer.Without("name", "arguments")) == 0 {
			c.Params, c.Target = c.Params.With("name", outer.Get("name")).With("arguments", outer.Object("arguments").JSON()), call.Target{}
		}
		return next(ctx, c)
	}
}

func (f *Finder) find(ctx context.Context, c *call.Call) *call.Result {
	f.Pool.Await(ctx, c.Caller, "")
	entries := slices.DeleteFunc(f.Pool.Visible(c.Caller, "", mcp.Tools), func(e *catalog.Entry) bool {
		return e.Target.Server == "" && slices.Contains([]string{config.FindTools, config.CallTool, config.ReadResult}, e.Published)
	})
	arguments, limit := mcp.AsObject(c.Arguments()), defaultLimit
	if arguments.Has("limit") {
		limit = int(arguments.Int("limit"))
	}
	var found []mcp.Raw
	for _, hit := range f.indexOf(entries).Search(arguments.Text("query"), limit) {
		found = append(found, mcp.AsObject(entries[hit.Doc].Append(nil, true, true)).Without("outputSchema", "icons", "execution", "_meta").JSON())
	}
	answer := mcp.Object{{Name: "tools", Value: mcp.Array(found)}}
	if found == nil {
		answer = answer.With("hint", mcp.Quote("No tool has any of these words. Try others, such as the name of the service or of the thing to act on."))
	}
	return call.Structured(answer.JSON())
}

func (f *Finder) indexOf(entries []*catalog.Entry) *search.Index {
	var digest uint64
	for _, e := range entries {
		digest = digest*1099511628211 + e.Hash
	}
	f.mu.Lock()
	x := &index{digest, sync.OnceValue(func() *search.Index {
		docs := make([]search.Document, len(entries))
		for i, e := range entries {
			docs[i] = search.ToolDocument(e.Published, mcp.AsObject(e.Append(nil, true, true)))
		}
		return search.NewIndex(docs)
	})}
	if i := slices.IndexFunc(f.indexes, func(x *index) bool { return x.digest == digest }); i >= 0 {
		x = f.indexes[i]
		f.indexes = slices.Delete(f.indexes, i, i+1)
	}
	f.indexes = slices.Insert(f.indexes[:min(len(f.indexes), keptIndexes-1)], 0, x)
	f.mu.Unlock()
	return x.get()
}
