package policy

import (
	"slices"
	"strings"

	"gatehouse/internal/config"
)

// ruleIndex finds the rules that match a name without trying the others.
type ruleIndex struct {
	rules   []config.Rule
	byHead  map[string][]int // by what comes before the first *, or by the whole name
	lengths []int            // of the heads of wildcards
}

func index(rules []config.Rule) ruleIndex {
	x := ruleIndex{rules: rules, byHead: map[string][]int{}}
	for i, r := range rules {
		head, _, wild := strings.Cut(string(r.Pattern), "*")
		if x.byHead[head] = append(x.byHead[head], i); wild {
			x.lengths = append(x.lengths, len(head))
		}
	}
	slices.Sort(x.lengths)
	x.lengths = slices.Compact(x.lengths)
	return x
}

// matching returns the rules in the order in which they were written.
func (x ruleIndex) matching(name string) (found []*config.Rule) {
	candidates := slices.Clone(x.byHead[name])
	for _, n := range x.lengths {
		if n < len(name) {
			candidates = append(candidates, x.byHead[name[:n]]...)
		}
	}
	slices.Sort(candidates)
	for _, i := range candidates {
		if x.rules[i].Pattern.Match(name) {
			found = append(found, &x.rules[i])
		}
	}
	return found
}
