package redact

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
)

// Pattern is a regular expression of the operator's own. It is matched against
// each string by itself, after the string's escapes are undone.
type Pattern struct {
	Name string
	mask string
	expr *regexp.Regexp
}

// NewPattern compiles an RE2 expression. If it has capture groups, only what
// the first one captures is masked.
func NewPattern(name, expr string) (*Pattern, error) {
	if name == "" || nameEnd(bytesOf(name), 0) != len(name) {
		return nil, fmt.Errorf("the name %q must be a lower-case letter followed by lower-case letters, digits or underscores", name)
	}
	compiled, err := regexp.Compile(expr)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if matchesEmpty(tree) {
		return nil, errors.New("the pattern matches the empty string")
	}
	return &Pattern{Name: name, mask: maskOf(name), expr: compiled}, nil
}

// matchesEmpty reads the syntax, because trying "" would miss the likes of \b.
func matchesEmpty(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpNoMatch, syntax.OpLiteral, syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return false
	case syntax.OpCapture, syntax.OpPlus, syntax.OpAlternate:
		return slices.ContainsFunc(re.Sub, matchesEmpty)
	case syntax.OpRepeat:
		return re.Min == 0 || matchesEmpty(re.Sub[0])
	case syntax.OpConcat:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !matchesEmpty(sub) })
	}
	return true
}

func (p *Pattern) find(found []span, t []byte) []span {
	if !p.expr.Match(t) { // unlike the search below, this never allocates
		return found
	}
	for _, match := range p.expr.FindAllSubmatchIndex(t, -1) {
		if len(match) > 2 {
			match = match[2:]
		}
		if match[0] < match[1] {
			found = append(found, span{match[0], match[1], p.mask})
		}
	}
	return found
}
