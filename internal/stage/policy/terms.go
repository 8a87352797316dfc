package policy

import (
	"slices"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/fields"
	"gatehouse/internal/redact"
)

// terms combines the rules of the roles that permit a call. Within a role
// every rule narrows; across roles the caller gets the best of them; and the
// guards narrow whatever comes of that.
func terms(guards []*config.Rule, ways [][]*config.Rule) (v call.Verdict) {
	unfiltered := false
	for i, way := range ways {
		var lists []*fields.List
		var results, arguments redact.Rules
		for _, r := range slices.Concat(guards, way) {
			if r.Fields != nil {
				lists = append(lists, r.Fields)
			}
			results, arguments = either(results, r.Redact), either(arguments, r.RedactArgs)
		}
		v.Fields, unfiltered = append(v.Fields, lists), unfiltered || lists == nil
		if i > 0 {
			results, arguments = both(v.Redact, results), both(v.RedactArgs, arguments)
		}
		v.Redact, v.RedactArgs = results, arguments
	}
	if unfiltered {
		v.Fields = nil
	}
	return v
}

func either(a, b redact.Rules) redact.Rules {
	for _, p := range b.Patterns {
		if !slices.Contains(a.Patterns, p) {
			a.Patterns = append(slices.Clip(a.Patterns), p)
		}
	}
	a.Kinds |= b.Kinds
	return a
}

func both(a, b redact.Rules) redact.Rules {
	a.Kinds &= b.Kinds
	a.Patterns = slices.DeleteFunc(slices.Clone(a.Patterns), func(p *redact.Pattern) bool { return !slices.Contains(b.Patterns, p) })
	return a
}
