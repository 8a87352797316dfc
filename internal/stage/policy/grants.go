package policy

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

// Compile returns each user as a caller with no key.
func Compile(cfg *config.Config) map[string]call.Caller {
	roles, guards := map[string]*role{}, index(cfg.Guards)
	for name, r := range cfg.Roles {
		roles[name] = &role{Role: r, allow: index(r.Allow), deny: index(r.Deny)}
	}
	sets, callers := map[string]*roleSet{}, map[string]call.Caller{}
	for _, u := range cfg.Users {
		key := strings.Join(u.Roles, "\x00")
		if sets[key] == nil {
			set := &roleSet{guards: guards, versions: map[string]string{}}
			for _, name := range u.Roles {
				set.roles, set.searches = append(set.roles, roles[name]), set.searches || roles[name].Searches
			}
			for _, r := range slices.Backward(set.roles) { // the first role that pins a server decides
				maps.Copy(set.versions, r.Versions)
			}
			sets[key] = set
		}
		callers[u.Name] = call.Caller{
			Searches: sets[key].searches, Versions: sets[key].versions,
			Tenant: config.DefaultTenant, User: u.Name, Admin: u.Admin, Roles: u.Roles, Facts: u.Facts(), Grants: &grants{roleSet: sets[key]},
		}
	}
	return callers
}

type role struct {
	*config.Role
	allow, deny ruleIndex
}

// roleSet is shared by the users who have the same roles.
type roleSet struct {
	roles    []*role
	guards   ruleIndex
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
	if t.Kind != mcp.Tools || !t.Exists {
		return s.newPlan(t)
	}
	return remember(s, &s.plans, t.Full, func() *plan { return s.newPlan(t) })
}

func (s *roleSet) newPlan(t *call.Target) *plan {
	p := new(plan)
	for _, r := range s.roles {
		if t.Kind == mcp.Tools {
			if denies := r.deny.matching(t.Full); denies != nil {
				return &plan{Decision: call.Decision{Rule: denies[0].Source}}
			}
		}
		if rules := r.granting(t); rules != nil {
			p.ways = append(p.ways, rules)
		}
	}
	// These only open what other rules have let through, so no rule but a deny concerns them.
	if t.Kind == mcp.Tools && (t.Full == config.ReadResult || (t.Full == config.FindTools || t.Full == config.CallTool) && (s.searches || p.ways != nil)) {
		return &plan{Decision: call.Decision{Allowed: true, Rule: "built in"}, ways: [][]*config.Rule{{{Source: "built in", AllowMasks: true}}}}
	}
	if p.ways == nil {
		p.Rule = "no role grants it"
		return p
	}
	p.Allowed, p.Rule = true, p.ways[0][0].Source
	if t.Kind == mcp.Tools {
		p.guards = s.guards.matching(t.Full)
	} else { // so that what is masked in a server's results is masked in its resources too
		for _, guard := range s.guards.matching(t.Server + config.Separator + t.Name) {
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
		concerns := func(rule config.Rule) bool { return rule.Pattern.Match(server) }
		if kind == mcp.Tools {
			prefix := server + config.Separator
			// Only a deny that ends in * matches this as well as every real name.
			if slices.ContainsFunc(s.roles, func(r *role) bool { return r.deny.matching(prefix+"\x00") != nil }) {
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
		return slices.ContainsFunc(s.guards.rules, onTools) || slices.ContainsFunc(s.roles, func(r *role) bool {
			return slices.ContainsFunc(r.Allow, onTools) || slices.ContainsFunc(r.Resources, onServer) || slices.ContainsFunc(r.Prompts, onServer)
		})
	})
}
