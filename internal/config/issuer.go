package config

import (
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Issuer is an oidc block: whose tokens are accepted, and what their claims mean.
type Issuer struct {
	URL       string
	Audiences []string
	Scopes    []string // that a token must have

	Tenant      string // for all its users, unless TenantClaim is set
	TenantClaim string
	Tenants     []Pattern // that the claim may name; nil for all but the default one

	UserClaim  string
	Prefix     string // of its users' names
	RolesClaim string
	RoleMap    map[string][]string // from the claim's values; nil if they are names of roles
	Roles      []string            // that each of its users has
	Attributes map[string]string   // from user.NAME to a claim
}

// Reaches reports whether the issuer's users can belong to the tenant.
func (i *Issuer) Reaches(tenant string) bool {
	if i.TenantClaim == "" {
		return tenant == i.Tenant
	}
	return slices.ContainsFunc(i.Tenants, func(p Pattern) bool { return string(p) == tenant || tenant != DefaultTenant && p.Match(tenant) })
}

// Accepts reports whether a token for the audience is meant for this gateway.
// An audience that ends in /mcp stands for the endpoints under it too.
func (i *Issuer) Accepts(audience string) bool {
	return slices.ContainsFunc(i.Audiences, func(own string) bool {
		return audience == own || strings.HasSuffix(own, "/mcp") && strings.HasPrefix(audience, own+"/")
	})
}

// IsLoopback reports whether a URL's host is this machine.
func IsLoopback(u *url.URL) bool {
	ip, _ := netip.ParseAddr(u.Hostname())
	return ip.IsLoopback() || u.Hostname() == "localhost"
}

func (c *Config) decodeIssuer(b *body) {
	i := &Issuer{URL: b.url("issuer"), Tenant: DefaultTenant, Tenants: []Pattern{"*"}, UserClaim: "sub", RolesClaim: "roles"}
	if u, err := url.Parse(i.URL); err != nil || u.Scheme != "https" && !IsLoopback(u) {
		b.invalid("issuer", "It must be the issuer's https URL, as it stands in its tokens.")
	}
	if b.oneOrMore("audience", &i.Audiences); i.Audiences == nil && c.PublicURL != "" {
		i.Audiences = []string{c.PublicURL + "/mcp"}
	} else if len(i.Audiences) == 0 || slices.Contains(i.Audiences, "") {
		b.fail(b.at, "Missing audience", "Set audience, or public_url at the top level, so that tokens meant for other services are refused.")
	}
	if b.get("scopes", &i.Scopes); strings.ContainsFunc(strings.Join(i.Scopes, ""), func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
		b.invalid("scopes", "Each scope is a word of its own.")
	}
	if b.get("tenant", &i.Tenant) && c.Of(i.Tenant) == nil {
		b.invalid("tenant", "There is no tenant %q.", i.Tenant)
	}
	if b.get("tenant_claim", &i.TenantClaim); b.has("tenant_claim") && b.has("tenant") || b.get("tenants", &i.Tenants) && i.TenantClaim == "" {
		b.fail(b.at, "Invalid oidc", "Give it either a tenant, or a tenant_claim and perhaps the tenants that this may name.")
	}
	if b.has("tenant_claim") && i.TenantClaim == "" { // or all its users would be the default tenant's
		b.invalid("tenant_claim", "It must name a claim.")
	}
	if b.get("user_claim", &i.UserClaim) && i.UserClaim == "" {
		b.invalid("user_claim", "It must name a claim.")
	}
	b.get("prefix", &i.Prefix)
	b.get("roles_claim", &i.RolesClaim)
	b.get("role_map", &i.RoleMap)
	b.get("roles", &i.Roles)
	b.get("attributes", &i.Attributes)
	b.checkAttributeNames(slices.Collect(maps.Keys(i.Attributes)))
	for _, other := range c.Issuers {
		shares := func(t *Config) bool { return i.Reaches(t.Tenant) && other.Reaches(t.Tenant) }
		if other.URL == i.URL {
			b.invalid("issuer", "Another oidc block has it.")
		} else if (strings.HasPrefix(i.Prefix, other.Prefix) || strings.HasPrefix(other.Prefix, i.Prefix)) && slices.ContainsFunc(c.All(), shares) {
			b.fail(b.at, "Invalid oidc", `Its users share a tenant with those of %s, and could have the same names. Give each block a prefix, such as "corp:".`, other.URL)
		}
	}
	c.Issuers = append(c.Issuers, i)
}

// decodeIssuers reads the oidc blocks, which may have a label for people.
func (c *Config) decodeIssuers(top *body) {
	for _, block := range top.Blocks {
		if block.Type == "oidc" && len(block.Labels) == 1 {
			block.Labels = nil
		}
	}
	top.eachBlock("oidc", 0, c.decodeIssuer)
}
