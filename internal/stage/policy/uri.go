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

func covers(rule *config.Rule, t *call.Target) bool {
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
