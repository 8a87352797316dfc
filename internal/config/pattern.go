package config

import "strings"

// Pattern is a name in which each * stands for any run of characters.
type Pattern string

// IsLiteral reports whether the pattern matches only itself.
func (p Pattern) IsLiteral() bool { return !strings.Contains(string(p), "*") }

// Match reports whether the whole of name fits the pattern.
func (p Pattern) Match(name string) bool {
	part, rest, wild := strings.Cut(string(p), "*")
	if !wild {
		return name == part
	}
	name, ok := strings.CutPrefix(name, part)
	for ok {
		if part, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

// MatchPrefix reports whether some name that starts with prefix fits.
func (p Pattern) MatchPrefix(prefix string) bool {
	head, _, wild := strings.Cut(string(p), "*")
	return strings.HasPrefix(head, prefix) || wild && strings.HasPrefix(prefix, head)
}

// specificity orders patterns: a literal beats any wildcard, and a longer
// wildcard beats a shorter one.
func (p Pattern) specificity() int {
	if p.IsLiteral() {
		return 1 << 30
	}
	return len(p) - strings.Count(string(p), "*")
}
