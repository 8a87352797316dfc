package upstream

import (
	"iter"
	"slices"
	"strings"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/catalog"
)

// Catalogs yields, by server name, the catalogs of the servers on which the
// caller has a grant, or only that of scope. It never waits for a server.
func (p *Pool) Catalogs(c *call.Caller, scope string) iter.Seq2[string, *catalog.Catalog] {
	return func(yield func(string, *catalog.Catalog) bool) {
		for _, s := range p.current.Load().sorted {
			if scope != "" && scope != s.Name || !c.Sees(s.Name) {
				continue
			}
			if _, cat := s.front(c); cat != nil && !yield(s.Name, cat) {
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
				} else if d.Shaped {
					e = e.Masked(d.Redact)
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

// Listed is what a caller's MCP client is told of: what is Visible, but with
// read_result on every endpoint, and with only the tools that find and call
// others for a caller who searches.
func (p *Pool) Listed(c *call.Caller, scope string, kind mcp.Kind) []*catalog.Entry {
	if kind != mcp.Tools || scope == "" && !c.Searches {
		return p.Visible(c, scope, kind)
	}
	var entries []*catalog.Entry
	own := []string{config.CallTool, config.FindTools, config.ReadResult}
	if scope != "" {
		entries, own = p.Visible(c, scope, kind), own[2:]
	}
	for _, name := range own {
		e := p.builtin.catalog.Named(kind, name)
		if c.Grants.Decide(&e.Target).Allowed && !slices.ContainsFunc(entries, func(e *catalog.Entry) bool { return e.Target.Name == name }) {
			entries = append(entries, e)
		}
	}
	return entries
}

// CanRead reports whether a caller's read_result would reach the gateway's own.
func (p *Pool) CanRead(c *call.Call) bool {
	t := p.Lookup(&call.Call{Caller: c.Caller, Method: mcp.CallTool, Scope: c.Scope, Params: mcp.Object{{Name: "name", Value: mcp.Quote(config.ReadResult)}}})
	return t.Server == "" && c.Caller.Grants.Decide(&t).Allowed
}

// Target returns the entry's target with the behavior that the config gives it.
func (p *Pool) Target(e *catalog.Entry, c *call.Caller) call.Target {
	if s := p.current.Load().byName[e.Target.Server]; s != nil {
		return s.target(e, c)
	}
	return p.builtin.target(e)
}

// AllTools returns the tools under the tenant's ceiling, whether or not the caller is granted them.
func (p *Pool) AllTools(c *call.Caller) (all []*catalog.Entry) {
	set := p.current.Load()
	for _, sv := range set.sorted {
		if _, cat := sv.front(c); cat != nil {
			all = append(all, cat.Entries[mcp.Tools]...)
		}
	}
	return slices.DeleteFunc(all, func(e *catalog.Entry) bool {
		return set.byName[e.Target.Server].Lent && !set.config.Ceiling.Admits(e.Target.Full)
	})
}

// Targets returns every tool that is known of the servers in the configs, and the built-in
// ones. A server that is not listed yet has one, named *, and those that an allow names.
// Exists is left unset on servers' tools, so that rules do not remember their answers.
func (p *Pool) Targets(configs ...*config.Config) (targets []call.Target) {
	for _, e := range p.builtin.catalog.Entries[mcp.Tools] {
		targets = append(targets, e.Target)
	}
	seen, unlisted := map[string]bool{}, map[string]bool{}
	add := func(server, name string) {
		if full := server + config.Separator + name; !seen[full] {
			seen[full], targets = true, append(targets, call.Target{Kind: mcp.Tools, Server: server, Name: name, Full: full})
		}
	}
	for _, cfg := range configs {
		for _, s := range cfg.Servers {
			var listed *catalog.Catalog
			if sv := p.current.Load().byName[s.Name]; sv != nil {
				listed = sv.versions[0].listed()
			}
			if unlisted[s.Name] = listed == nil; listed == nil {
				add(s.Name, "*")
				continue
			}
			for _, e := range listed.Entries[mcp.Tools] {
				add(s.Name, e.Target.Name)
			}
		}
		for _, role := range cfg.Roles {
			for _, allow := range role.Allow {
				if server, name, _ := strings.Cut(string(allow.Pattern), config.Separator); unlisted[server] {
					add(server, name)
				}
			}
		}
	}
	slices.SortFunc(targets, func(a, b call.Target) int { return strings.Compare(a.Full, b.Full) })
	return targets
}
