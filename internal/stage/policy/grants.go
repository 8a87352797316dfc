package policy

import (
	"net/url"
	"slices"
	"strings"
	"unicode"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

// Compile returns each user's grants.
func Compile(cfg *config.Config) map[string]call.Grants {
	roles := map[string]*role{}
	for name, r := range cfg.Roles {
		roles[name] = &role{Role: r, allow: index(r.Allow), deny: index(r.Deny)}
	}
	byUser := map[string]call.Grants{}
	for _, u := range cfg.Users {
		var g grants
		for _, name := range u.Roles {
			g = append(g, roles[name])
		}
		byUser[u.Name] = g
	}
	return byUser
}

type role struct {
	*config.Role
	allow, deny ruleIndex
}

// ruleIndex finds a rule that names a tool outright without trying the others.
type ruleIndex struct {
	literal   map[config.Pattern]*config.Rule
	wildcards []*config.Rule
}

func index(rules []config.Rule) ruleIndex {
	x := ruleIndex{literal: map[config.Pattern]*config.Rule{}}
	for i := range rules {
		if r := &rules[i]; !r.Pattern.IsLiteral() {
			x.wildcards = append(x.wildcards, r)
		} else if x.literal[r.Pattern] == nil {
			x.literal[r.Pattern] = r
		}
	}
	return x
}

func (x ruleIndex) find(name string) *config.Rule {
	if r := x.literal[config.Pattern(name)]; r != nil {
		return r
	}
	for _, r := range x.wildcards {
		if r.Pattern.Match(name) {
			return r
		}
	}
	return nil
}

// grants are the roles of one user.
type grants []*role

var noGrant = call.Decision{Rule: "no role grants it"}

func (g grants) Decide(t *call.Target) call.Decision {
	if t.Kind == mcp.Tools {
		return g.decideTool(t.Full)
	}
	for _, r := range g {
		for _, rule := range r.rules(t.Kind) {
			if rule.Pattern.Match(t.Server) && covers(rule, t) {
				return call.Decision{Allowed: true, Rule: rule.Source}
			}
		}
	}
	return noGrant
}

// decideTool lets a deny in any role win over every allow.
func (g grants) decideTool(name string) call.Decision {
	for _, r := range g {
		if rule := r.deny.find(name); rule != nil {
			return call.Decision{Rule: rule.Source}
		}
	}
	for _, r := range g {
		if rule := r.allow.find(name); rule != nil {
			return call.Decision{Allowed: true, Rule: rule.Source}
		}
	}
	return noGrant
}

func (g grants) Reaches(kind mcp.Kind, server string) bool {
	concerns := func(rule config.Rule) bool { return rule.Pattern.Match(server) }
	if kind == mcp.Tools {
		prefix := server + config.Separator
		// Only a deny that ends in * matches this as well as every real name.
		if slices.ContainsFunc(g, func(r *role) bool { return r.deny.find(prefix+"\x00") != nil }) {
			return false
		}
		concerns = func(rule config.Rule) bool { return rule.Pattern.MatchPrefix(prefix) }
	}
	return slices.ContainsFunc(g, func(r *role) bool { return slices.ContainsFunc(r.rules(kind), concerns) })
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

func covers(rule config.Rule, t *call.Target) bool {
	return rule.Only == nil || slices.ContainsFunc(rule.Only, func(p config.Pattern) bool {
		return p.Match(t.Name) && (p.IsLiteral() || t.Kind == mcp.Prompts || !climbs(t.Name) && !hidesBehindQuery(p, t))
	})
}

// hidesBehindQuery reports whether the URI fits only thanks to a query or a
// fragment that the pattern does not mention, as "key#.md" fits "*.md".
func hidesBehindQuery(p config.Pattern, t *call.Target) bool {
	for _, mark := range []string{"#", "?"} {
		if before, _, found := strings.Cut(t.Name, mark); found && !strings.Contains(string(p), mark) && !p.Match(before) {
			return true
		}
	}
	return false
}

// climbs reports whether a server might resolve the URI to somewhere outside
// the prefix that it seems to have. Servers decode, some more than once, and
// URL parsers drop tabs and line breaks, so all of that counts.
func climbs(uri string) bool {
	for round := 0; strings.Contains(uri, "%"); round++ {
		decoded, err := url.PathUnescape(uri)
		if round == 0 && err != nil || round == 3 {
			return true
		}
		if err != nil { // a literal percent sign, now decoded
			uri = strings.NewReplacer("%2e", ".", "%2E", ".", "%2f", "/", "%2F", "/", "%5c", "/", "%5C", "/").Replace(uri)
			break
		}
		uri = decoded
	}
	segments := strings.FieldsFunc(uri, func(r rune) bool { return strings.ContainsRune(`/\?#;`, r) })
	return strings.ContainsFunc(uri, unicode.IsControl) || slices.ContainsFunc(segments, func(s string) bool { return strings.TrimSpace(s) == ".." })
}
