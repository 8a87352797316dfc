package upstream

import (
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/catalog"
	"gatehouse/internal/upstream/client"
)

// Builtin is a tool that runs inside the gateway. Package config lists its name and its risk.
type Builtin struct {
	Definition string
	Handler    call.Handler
}

// builtins are a server with no name.
type builtins struct {
	catalog  *catalog.Catalog
	handlers map[string]call.Handler
}

// Provide sets the built-in tools, before the pool is used.
func (p *Pool) Provide(tools ...Builtin) {
	b := builtins{handlers: map[string]call.Handler{}}
	var listing client.Listing
	for _, t := range tools {
		definition := mcp.Raw(t.Definition)
		listing.Entries[mcp.Tools] = append(listing.Entries[mcp.Tools], definition)
		b.handlers[mcp.AsObject(definition).Text("name")] = t.Handler
	}
	if p.lender != nil && p.lender.builtin.catalog != nil && p.lender.builtin.catalog.Digest == catalog.Digest(&listing) {
		b.catalog = p.lender.builtin.catalog // one copy for all tenants
	} else {
		b.catalog = catalog.Build("", &listing)
	}
	p.builtin = b
}

func (builtins) target(e *catalog.Entry) call.Target {
	t := e.Target
	t.Behavior = config.BuiltinBehavior(t.Name)
	return t
}
