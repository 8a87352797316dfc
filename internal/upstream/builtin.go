package upstream

import (
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/catalog"
	"gatehouse/internal/upstream/client"
)

// builtin is a tool that runs inside the gateway.
type builtin struct {
	definition string
	handler    call.Handler
}

// builtins are a server with no name.
type builtins struct {
	catalog  *catalog.Catalog
	handlers map[string]call.Handler
}

func newBuiltins(tools ...builtin) builtins {
	b := builtins{handlers: map[string]call.Handler{}}
	var listing client.Listing
	for _, t := range tools {
		definition := mcp.Raw(t.definition)
		listing.Entries[mcp.Tools] = append(listing.Entries[mcp.Tools], definition)
		b.handlers[mcp.AsObject(definition).Text("name")] = t.handler
	}
	b.catalog = catalog.Build("", &listing)
	return b
}

func (builtins) target(e *catalog.Entry) call.Target {
	t := e.Target
	t.Behavior = config.BuiltinBehavior(t.Name)
	return t
}
