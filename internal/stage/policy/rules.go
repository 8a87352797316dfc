package policy

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
)

// Rules are one tenant's, compiled.
type Rules struct {
	cfg    *config.Config
	roles  map[string]*role
	guards ruleIndex
	lent   map[string]bool

	mu   sync.Mutex
	sets map[string]*roleSet
}

// Compile indexes the rules of a tenant's config.
func Compile(cfg *config.Config) *Rules {
	r := &Rules{cfg: cfg, roles: map[string]*role{}, guards: index(cfg.Guards), lent: map[string]bool{}, sets: map[string]*roleSet{}}
	for name, own := range cfg.Roles {
		r.roles[name] = &role{Role: own, allow: index(own.Allow), deny: index(own.Deny)}
	}
	for _, s := range cfg.Servers {
		r.lent[s.Name] = s.Lent
	}
	return r
}

// Caller returns a user as a caller with no key. Roles that do not exist are left out.
func (r *Rules) Caller(u *config.User) call.Caller { return r.Narrowed(u, u.Roles) }

// Narrowed is Caller with the grants of only some of the user's roles. The denies of
// the others still hold, and conditions see them all, or shedding one could lift a guard.
func (r *Rules) Narrowed(u *config.User, keep []string) call.Caller {
	seen := *u
	seen.Roles = slices.DeleteFunc(slices.Clone(u.Roles), func(name string) bool { return r.roles[name] == nil })
	granting := slices.DeleteFunc(slices.Clone(seen.Roles), func(name string) bool { return !slices.Contains(keep, name) })
	set := r.setOf(granting, seen.Roles)
	return call.Caller{
		Tenant: r.cfg.Tenant, User: u.Name, Admin: u.Admin, Mints: u.Mints, Roles: granting, Bound: seen.Roles,
		Facts: seen.Facts(r.cfg.Tenant), Searches: set.searches, Versions: set.versions, Grants: &grants{roleSet: set},
	}
}

func (r *Rules) setOf(granting, bound []string) *roleSet {
	key := strings.Join(granting, "\x00") + "\x01" + strings.Join(bound, "\x00")
	r.mu.Lock()
	defer r.mu.Unlock()
	if set := r.sets[key]; set != nil {
		return set
	}
	set := &roleSet{rules: r, versions: map[string]string{}}
	for _, name := range granting {
		set.roles, set.searches = append(set.roles, r.roles[name]), set.searches || r.roles[name].Searches
	}
	for _, name := range slices.Backward(bound) { // the first role that pins a server decides
		set.denying = append(set.denying, r.roles[name])
		maps.Copy(set.versions, r.roles[name].Versions)
	}
	if len(r.sets) < maxRemembered {
		r.sets[key] = set
	}
	return set
}
