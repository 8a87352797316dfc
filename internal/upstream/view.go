package upstream

import (
	"iter"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/catalog"
)

// Catalogs yields, by server name, the catalogs of the servers on which the
// caller has a grant, or only that of scope. It never waits for a server.
func (p *Pool) Catalogs(c *call.Caller, scope string) iter.Seq2[string, *catalog.Catalog] {
	return func(yield func(string, *catalog.Catalog) bool) {
		for _, s := range p.current.Load().sorted {
			if scope != "" && scope != s.name || !c.Sees(s.name) {
				continue
			}
			if cat := s.catalogFor(c); cat != nil && !yield(s.name, cat) {
				return
			}
		}
	}
}

// Has reports whether the server is in the config.
func (p *Pool) Has(server string) bool { return p.current.Load().byName[server] != nil }

// Visible returns what the caller is granted, in a stable order.
func (p *Pool) Visible(c *call.Caller, scope string, kind mcp.Kind) []*catalog.Entry {
	var entries []*catalog.Entry
	listed := map[string]bool{} // two servers may list the same URI
	add := func(cat *catalog.Catalog) {
		for _, e := range cat.Entries[kind] {
			if d := c.Grants.Decide(&e.Target); d.Allowed && !listed[e.Published] {
				if d.Shaped && kind == mcp.Tools {
					e = e.Loosened()
				}
				entries = append(entries, e)
				if kind == mcp.Resources || kind == mcp.Templates {
					listed[e.Published] = true
				}
			}
		}
	}
	if scope == "" {
		add(p.builtin.catalog)
	}
	for _, cat := range p.Catalogs(c, scope) {
		add(cat)
	}
	return entries
}

// Target returns the entry's target with the behavior that the config gives it.
func (p *Pool) Target(e *catalog.Entry) call.Target {
	if s := p.current.Load().byName[e.Target.Server]; s != nil {
		return s.target(e)
	}
	return p.builtin.target(e)
}
