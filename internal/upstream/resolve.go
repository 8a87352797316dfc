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
		if s := p.current.Load().byName[c.Target.Server]; s != nil && (!c.Target.Exists || !s.isSettled()) && c.Caller.Grants.Reaches(c.Target.Kind, s.name) {
			if listed := s.doubt(); listed != nil {
				select {
				case <-listed:
				case <-s.life.Done():
				case <-time.After(s.settings.Load().Timeout):
				case <-ctx.Done():
				}
				c.Target = p.Lookup(c)
			}
		}
		return next(ctx, c)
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
	s := set.byName[t.Server]
	if s == nil {
		return t
	}
	cat := s.catalogFor(c.Caller)
	if cat == nil {
		return t
	}
	e := cat.Named(kind, t.Name)
	if e == nil && c.Scope == "" {
		e = cat.Public(kind, name)
	}
	if e == nil {
		return t
	}
	return s.target(e)
}

func (s *server) target(e *catalog.Entry) call.Target {
	t, settings := e.Target, s.settings.Load()
	t.Behavior = config.Behavior{Risk: config.RiskRead, Timeout: settings.Timeout, Labels: settings.Labels}
	if t.Kind == mcp.Tools {
		t.Behavior = settings.Behavior(t.Name, e.ReadOnly, e.Idempotent)
	}
	return t
}

// lookupURI finds the owner of a resource. URIs carry no prefix, so each server
// is weighed by its claim. One that named the URI to this user beats a
// template, and breaks a tie, but cannot take what only another server lists.
func (p *Pool) lookupURI(set *serverSet, c *call.Call, kind mcp.Kind, uri string) call.Target {
	best := call.Target{Kind: kind, Server: c.Scope, Name: uri, Full: uri}
	namedBy := p.links.server(c.Caller.User, uri)
	type offer struct {
		*server
		listed *catalog.Catalog
	}
	var offering []offer
	granted := 0
	for _, s := range set.sorted {
		if c.Scope != "" && c.Scope != s.name {
			continue
		}
		if cat := s.catalogFor(c.Caller); cat != nil && mcp.AsObject(cat.Capabilities).Has("resources") {
			offering = append(offering, offer{s, cat})
			if c.Caller.Grants.Reaches(kind, s.name) {
				granted++
			}
		}
	}
	bestScore := int64(0)
	for _, s := range offering {
		t := s.target(&catalog.Entry{Target: call.Target{Kind: kind, Server: s.name, Name: uri, Full: uri, Exists: true}})
		score := int64(s.listed.Claim(uri))
		if s.name == namedBy {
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
