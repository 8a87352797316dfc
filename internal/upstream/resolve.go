package upstream

import (
	"context"
	"strings"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/catalog"
)

// Resolve is the stage that finds what a call's name or URI stands for. It
// refuses nothing: a name that stands for nothing goes on, to be judged and
// recorded like any other.
func (p *Pool) Resolve(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) *call.Result {
		if !c.Target.Exists { // the front may have needed it already
			c.Target = p.Lookup(c)
		}
		if sv := p.current.Load().byName[c.Target.Server]; sv != nil && !c.Target.Exists && c.Caller.Grants.Reaches(c.Target.Kind, sv.Name) {
			s, _ := sv.front(c.Caller)
			if listed := s.doubt(c.Caller); listed != nil {
				select {
				case <-listed:
				case <-s.life.Done():
				case <-time.After(sv.Timeout):
				case <-ctx.Done():
				}
				c.Target = p.Lookup(c)
			}
		}
		if sv := p.current.Load().byName[c.Target.Server]; sv == nil || !sv.Lent {
			return next(ctx, c)
		}
		c.Target.Lent = true
		res := next(ctx, c)
		if res.Denial != nil {
			res.Denial.Detail = "" // the tenant's admins would read it in their audit log
		}
		return res
	}
}

// Lookup returns a call's target by what is known now.
func (p *Pool) Lookup(c *call.Call) call.Target {
	set := p.current.Load()
	kind, name := c.Subject()
	if kind == mcp.Resources || kind == mcp.Templates {
		return p.lookupURI(set, c, kind, name)
	}
	t := call.Target{Kind: kind, Server: c.Scope, Name: name, Full: name}
	if c.Scope != "" {
		t.Full = c.Scope + config.Separator + name
	} else if server, own, prefixed := strings.Cut(name, config.Separator); prefixed {
		t.Server, t.Name = server, own
	} else if e := p.builtin.catalog.Named(kind, name); e != nil {
		return p.builtin.target(e)
	}
	sv := set.byName[t.Server]
	if sv == nil {
		return t
	}
	s, cat := sv.front(c.Caller)
	if cat == nil {
		return t
	}
	e := cat.Named(kind, t.Name)
	if e == nil && c.Scope != "" && kind == mcp.Tools && name == config.ReadResult {
		return p.builtin.target(p.builtin.catalog.Named(kind, name))
	}
	if e == nil && s.connect != nil { // a code can be passed on even where the server's tools are listed
		e = s.connect.Named(kind, t.Name)
	}
	if e == nil && c.Scope == "" {
		e = cat.Public(kind, name)
	}
	if e == nil {
		return t
	}
	return sv.target(e, c.Caller)
}

// lookupURI finds the owner of a resource. URIs carry no prefix, so each server
// is weighed by its claim. One that named the URI to this user beats a
// template, and breaks a tie, but cannot take what only another server lists.
func (p *Pool) lookupURI(set *serviceSet, c *call.Call, kind mcp.Kind, uri string) call.Target {
	best := call.Target{Kind: kind, Server: c.Scope, Name: uri, Full: uri}
	namedBy := p.links.server(c.Caller.User, uri)
	type offer struct {
		*service
		listed *catalog.Catalog
	}
	var offering []offer
	granted := 0
	for _, s := range set.sorted {
		if c.Scope != "" && c.Scope != s.Name {
			continue
		}
		if _, cat := s.front(c.Caller); cat != nil && mcp.AsObject(cat.Capabilities).Has("resources") {
			offering = append(offering, offer{s, cat})
			if c.Caller.Grants.Reaches(kind, s.Name) {
				granted++
			}
		}
	}
	bestScore := int64(0)
	for _, s := range offering {
		t := s.target(&catalog.Entry{Target: call.Target{Kind: kind, Server: s.Name, Name: uri, Full: uri, Exists: true}}, c.Caller)
		score := int64(s.listed.Claim(uri))
		if s.Name == namedBy {
			score += catalog.ClaimListed / 2
		}
		allowed := c.Caller.Grants.Decide(&t).Allowed
		switch {
		case score > 0 && allowed:
			score += 4 * catalog.ClaimListed
		case score > 0:
			score++
		case allowed && granted == 1:
			score = 1 // nobody claims it, and there is only one server to ask
		}
		if score > bestScore {
			best, bestScore = t, score
		}
	}
	return best
}
