package policy

import (
	"testing"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

func grantsOf(roles ...*config.Role) call.Grants {
	cfg := &config.Config{Roles: map[string]*config.Role{}, Users: []*config.User{{Name: "u"}}}
	for _, r := range roles {
		cfg.Roles[r.Name] = r
		cfg.Users[0].Roles = append(cfg.Users[0].Roles, r.Name)
	}
	return Compile(cfg).Caller(cfg.Users[0]).Grants
}

func rules(patterns ...config.Pattern) (all []config.Rule) {
	for _, p := range patterns {
		all = append(all, config.Rule{Pattern: p, Source: string(p)})
	}
	return all
}

var noGrant = call.Decision{Rule: "no role grants it"}

func TestADenyInAnyRoleWins(t *testing.T) {
	g := grantsOf(
		&config.Role{Name: "wide", Allow: rules("a__*", "b__one", "c__*")},
		&config.Role{Name: "careful", Deny: rules("*__delete_*", "c__*")},
	)
	for name, want := range map[string]call.Decision{
		"a__read": {Allowed: true, Rule: "a__*"}, "b__one": {Allowed: true, Rule: "b__one"},
		"a__delete_all": {Rule: "*__delete_*"}, "c__x": {Rule: "c__*"}, "b__one2": noGrant, "aa__read": noGrant, "gateway_status": noGrant,
	} {
		if got := g.Decide(&call.Target{Kind: mcp.Tools, Full: name}); got.Allowed != want.Allowed || got.Rule != want.Rule {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	for server, want := range map[string]bool{"a": true, "b": true, "c": false, "aa": false} {
		if g.Reaches(mcp.Tools, server) != want || g.Reaches(mcp.Resources, server) {
			t.Errorf("%s: want its tools reached: %v, and never its resources", server, want)
		}
	}
}

func TestAURICannotClimbOutOfItsGrant(t *testing.T) {
	g := grantsOf(&config.Role{Name: "r", Resources: []config.Rule{
		{Pattern: "s", Only: []config.Pattern{"file:///docs/*"}}, {Pattern: "none", Only: []config.Pattern{}},
	}})
	for path, want := range map[string]bool{
		"a.txt": true, "a..b/..c": true, "a%20b": true, "100%25": true, "世界": true,
		"../x": false, "a/..": false, `..\x`: false, "%2e%2E/x": false, "..%2fx": false, "%252e%252e/x": false, "%25%252e%252e/../x": false,
		".\t./x": false, ".%0a./x": false, "..;/x": false, "..?q": false, "%zz/%2e%2e": false, "50%25/%252e%252e/x": false,
	} {
		if got := g.Decide(&call.Target{Kind: mcp.Resources, Server: "s", Name: "file:///docs/" + path}); got.Allowed != want {
			t.Errorf("%q: got %v", path, got.Allowed)
		}
	}
	if g.Decide(&call.Target{Kind: mcp.Resources, Server: "none", Name: "file:///docs/a"}).Allowed {
		t.Error("an empty list of URIs granted one")
	}
}

func TestAQueryCannotSupplyTheEndOfAPattern(t *testing.T) {
	g := grantsOf(&config.Role{Name: "r", Resources: []config.Rule{{Pattern: "s", Only: []config.Pattern{"a:*.md", "b:*", "c:x?page=*"}}}})
	for uri, want := range map[string]bool{"a:x.md": true, "a:key#.md": false, "a:key?.md": false, "b:x?q#f": true, "c:x?page=2": true} {
		if got := g.Decide(&call.Target{Kind: mcp.Resources, Server: "s", Name: uri}); got.Allowed != want {
			t.Errorf("%q: got %v", uri, got.Allowed)
		}
	}
}
