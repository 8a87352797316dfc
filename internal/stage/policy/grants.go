package policy

import (
	"slices"
	"sync"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

type role struct {
	*config.Role
	allow, deny ruleIndex
}

// roleSet is shared by the users who have the same roles.
type roleSet struct {
	roles    []*role
	denying  []*role
	rules    *Rules
	searches bool
	versions map[string]string

	mu      sync.RWMutex
	plans   map[string]*plan // of the tools that exist
	reaches map[reach]bool
}

// grants are one user's.
type grants struct {
	*roleSet
	schemas sync.Map // *config.Schema → *ownSchema
}

// plan is the rules that concern one target.
type plan struct {
	call.Decision
	guards []*config.Rule
	ways   [][]*config.Rule // for each role that grants it, the rules that do

	readsArgs bool
	whole     call.Verdict // if every way permits the call
}

// maxRemembered bounds what is kept of names, which servers and callers make up.
const maxRemembered = 50_000

// remember returns the entry of a cache, which it fills if need be.
func remember[K comparable, V any](s *roleSet, cache *map[K]V, key K, find func() V) V {
	s.mu.RLock()
	v, known := (*cache)[key]
	s.mu.RUnlock()
	if known {
		return v
	}
	v = find()
	s.mu.Lock()
	defer s.mu.Unlock()
	if *cache == nil || len(*cache) >= maxRemembered {
		*cache = map[K]V{}
	}
	(*cache)[key] = v
	return v
}

func (s *roleSet) planFor(t *call.Target) *plan {
	if t.Kind != mcp.Tools || !t.Exists || t.Connects {
		return s.newPlan(t)
	}
	return remember(s, &s.plans, t.Full, func() *plan { return s.newPlan(t) })
}

func (s *roleSet) newPlan(t *call.Target) *plan {
	for _, r := range s.denying {
		if denies := r.deny.matching(t.Full); denies != nil && t.Kind == mcp.Tools {
			return &plan{Decision: call.Decision{Rule: denies[0].Source}}
		}
	}
	if t.Connects && (s.Reaches(mcp.Tools, t.Server) || s.Reaches(mcp.Prompts, t.Server) || s.Reaches(mcp.Resources, t.Server)) {
		return builtIn
	}
	p := new(plan)
	for _, r := range s.roles {
		if rules := r.granting(t); rules != nil {
			p.ways = append(p.ways, rules)
		}
	}
	// These only open what other rules have let through, so no rule but a deny concerns them.
	if t.Kind == mcp.Tools && (t.Full == config.ReadResult || (t.Full == config.FindTools || t.Full == config.CallTool) && (s.searches || p.ways != nil)) {
		return builtIn
	}
	if p.ways != nil && !s.rules.admits(t) {
		return &plan{Decision: call.Decision{Rule: "the tenant's ceiling"}}
	}
	if p.ways == nil {
		p.Rule = "no role grants it"
		return p
	}
	p.Allowed, p.Rule = true, p.ways[0][0].Source
	if t.Kind == mcp.Tools {
		p.guards = s.guardsFor(t, t.Full)
	} else { // so that what is masked in a server's results is masked in its resources too
		for _, guard := range s.guardsFor(t, t.Server+config.Separator+t.Name) {
			p.guards = append(p.guards, &config.Rule{Source: guard.Source, Redact: guard.Redact, RedactArgs: guard.RedactArgs})
		}
	}
	for _, r := range slices.Concat(p.guards, slices.Concat(p.ways...)) {
		p.Shaped = p.Shaped || shapes(r)
		p.readsArgs = p.readsArgs || r.Schema != nil ||
			slices.ContainsFunc(r.Checks, func(c config.Check) bool { return c.Condition.Uses("args") }) ||
			slices.ContainsFunc(r.Approvals, func(a *config.Approval) bool { return a.When != nil && a.When.Uses("args") })
	}
	p.whole = terms(p.guards, p.ways)
	p.Redact = p.whole.Redact
	return p
}

var builtIn = &plan{Decision: call.Decision{Allowed: true, Rule: "built in"}, ways: [][]*config.Rule{{{Source: "built in", AllowMasks: true}}}}

// admits reports whether a target is the tenant's own, or under its ceiling.
func (r *Rules) admits(t *call.Target) bool {
	switch ceiling := r.cfg.Ceiling; {
	case ceiling == nil || t.Server != "" && !r.lent[t.Server]:
		return true
	case t.Kind == mcp.Tools:
		return ceiling.Admits(t.Full)
	default:
		return ceiling.Admits(t.Server+config.Separator+t.Name) && (ceiling.Admits(t.Server+config.Separator+"\x00") || !climbs(t.Name))
	}
}

func (s *roleSet) guardsFor(t *call.Target, name string) []*config.Rule {
	return slices.DeleteFunc(s.rules.guards.matching(name), func(guard *config.Rule) bool { return guard.OnlyLent && !s.rules.lent[t.Server] })
}

func shapes(r *config.Rule) bool { return r.Fields != nil || !r.Redact.IsZero() }

func (r *role) granting(t *call.Target) (found []*config.Rule) {
	if t.Kind == mcp.Tools {
		return r.allow.matching(t.Full)
	}
	rules := r.rules(t.Kind)
	for i := range rules {
		if rules[i].Pattern.Match(t.Server) && covers(&rules[i], t) {
			found = append(found, &rules[i])
		}
	}
	return found
}

func (r *role) rules(kind mcp.Kind) []config.Rule {
	switch kind {
	case mcp.Tools:
		return r.Allow
	case mcp.Prompts:
		return r.Prompts
	}
	return r.Resources
}

func (s *roleSet) Decide(t *call.Target) call.Decision { return s.planFor(t).Decision }

type reach struct {
	kind   mcp.Kind // mcp.Kinds asks about shaping
	server string
}

func (s *roleSet) Reaches(kind mcp.Kind, server string) bool {
	return remember(s, &s.reaches, reach{kind, server}, func() bool {
		if s.rules.lent[server] && !s.rules.cfg.Ceiling.Reaches(server) {
			return false
		}
		concerns := func(rule config.Rule) bool { return rule.Pattern.Match(server) }
		if kind == mcp.Tools {
			prefix := server + config.Separator
			// Only a deny that ends in * matches this as well as every real name.
			if slices.ContainsFunc(s.denying, func(r *role) bool { return r.deny.matching(prefix+"\x00") != nil }) {
				return false
			}
			concerns = func(rule config.Rule) bool { return rule.Pattern.MatchPrefix(prefix) }
		}
		return slices.ContainsFunc(s.roles, func(r *role) bool { return slices.ContainsFunc(r.rules(kind), concerns) })
	})
}

func (s *roleSet) Shapes(server string) bool {
	return remember(s, &s.reaches, reach{mcp.Kinds, server}, func() bool {
		onTools := func(r config.Rule) bool { return shapes(&r) && r.Pattern.MatchPrefix(server+config.Separator) }
		onServer := func(r config.Rule) bool { return shapes(&r) && r.Pattern.Match(server) }
		return slices.ContainsFunc(s.rules.guards.rules, onTools) || slices.ContainsFunc(s.roles, func(r *role) bool {
			return slices.ContainsFunc(r.Allow, onTools) || slices.ContainsFunc(r.Resources, onServer) || slices.ContainsFunc(r.Prompts, onServer)
		})
	})
}
