package config

import (
	"maps"
	"regexp"
	"slices"

	"github.com/hashicorp/hcl/v2"
)

// Ceiling is what no rule inside a tenant can pass. The default tenant has none.
type Ceiling struct {
	Tools   []Pattern // of lent servers and built-in tools; nil for all but run_code
	Network []string  // what its document's servers may reach, beside public addresses
	Storage int       // bytes
}

// DefaultStorage is how many bytes a tenant may store.
const DefaultStorage = 1 << 30

// Admits reports whether a lent or built-in tool is under the ceiling.
func (c *Ceiling) Admits(tool string) bool {
	if c.Tools == nil {
		return tool != RunCode
	}
	return slices.ContainsFunc(c.Tools, func(p Pattern) bool { return p.Match(tool) })
}

// Reaches reports whether anything of a lent server is under the ceiling.
func (c *Ceiling) Reaches(server string) bool {
	return c.Tools == nil || slices.ContainsFunc(c.Tools, func(p Pattern) bool { return p.MatchPrefix(server + Separator) })
}

var tenantName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// decodeTenant reads a tenant block into a Config of its own, with the gateway's settings.
func (c *Config) decodeTenant(b *body) {
	if !tenantName.MatchString(b.label) || b.label == DefaultTenant {
		b.fail(b.at, "Invalid tenant name", "Use at most 63 lower-case letters, digits, dashes and underscores. The top level is the tenant %q.", DefaultTenant)
	}
	t := &Config{
		Tenant: b.label, Settings: c.Settings, Ceiling: &Ceiling{Storage: DefaultStorage}, Approvals: Approvals{Pending: c.Approvals.Pending},
		Roles: map[string]*Role{}, users: map[string]*User{}, Patterns: slices.Clip(c.Patterns),
	}
	for _, s := range c.Servers {
		if slices.ContainsFunc(s.Tenants, func(p Pattern) bool { return p.Match(t.Tenant) }) {
			lent := *s
			lent.Lent, t.Servers = true, append(t.Servers, &lent)
		}
	}
	for _, guard := range c.Guards {
		guard.OnlyLent = true
		t.Guards = append(t.Guards, guard)
	}
	for _, l := range c.Quotas {
		if l.Roles == nil {
			own := *l
			own.Name, own.OnlyLent, own.Suspend, t.Quotas = "operator's "+l.Name, true, false, append(t.Quotas, &own)
		}
	}
	t.Ceiling.Network = b.reach("network")
	b.block("quota", t.decodeQuota)
	t.decodeContent(b)
	for _, l := range t.Quotas {
		if l.Suspend {
			b.fail(b.at, "Invalid limit", "The limit %q cannot suspend: the tenant's admin could reset it, and so empty its counter.", l.Name)
		}
	}
	if b.get("tools", &t.Ceiling.Tools) {
		t.Ceiling.Tools = append([]Pattern{}, t.Ceiling.Tools...)
		for _, p := range t.Ceiling.Tools {
			t.checkToolPattern(b, p, b.place("tools"), hcl.DiagWarning)
		}
	}
	c.Tenants[t.Tenant] = t
}

func (c *Config) decodeQuota(b *body) {
	b.size("storage", &c.Ceiling.Storage)
	if l := (&Limit{Name: "quota", Tools: "*", Per: []string{PerTenant}}); l.decodeAmounts(b) {
		c.Quotas = append(c.Quotas, l)
	}
}

// checkLending reports what cannot be lent, and loans to nobody.
func (c *Config) checkLending(b *body, s *Server) {
	for e := range s.Endpoints() {
		if e.UsesWorkspace() && s.Tenants != nil {
			b.invalid("tenants", "A server that uses workspace cannot be lent: tenants could name each other's folders.")
		}
	}
	names := slices.Sorted(maps.Keys(c.Tenants))
	for _, p := range s.Tenants {
		if p.IsLiteral() && c.Tenants[string(p)] == nil && p != DefaultTenant {
			b.invalid("tenants", "There is no tenant %q.%s", p, suggest(string(p), names))
		}
	}
}

// Of returns a tenant's part of the operator's config, or nil.
func (c *Config) Of(tenant string) *Config {
	if tenant == DefaultTenant {
		return c
	}
	return c.Tenants[tenant]
}

// All returns every tenant's part, the operator's first.
func (c *Config) All() []*Config {
	all := []*Config{c}
	for _, name := range slices.Sorted(maps.Keys(c.Tenants)) {
		all = append(all, c.Tenants[name])
	}
	return all
}

// Network returns what the tenant's document may reach, beside public addresses.
func (c *Config) Network() []string {
	if c.Ceiling == nil {
		return nil
	}
	return c.Ceiling.Network
}
