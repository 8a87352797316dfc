package call

import (
	"cmp"
	"slices"
	"strings"

	"gatehouse/internal/config"
	"gatehouse/internal/fields"
	"gatehouse/internal/redact"
)

// Verdict is on what terms policy lets a call go on.
type Verdict struct {
	Fields     fields.Filter // nil shows everything
	Redact     redact.Rules
	RedactArgs redact.Rules

	// Awaits is nil unless people must agree first. It is enough that every
	// approval of any one of its groups is given.
	Awaits [][]*config.Approval
}

// Needs returns who must agree.
func (v Verdict) Needs() Needs {
	needs := make(Needs, len(v.Awaits))
	for i, group := range v.Awaits {
		for _, a := range group {
			needs[i] = append(needs[i], append([]string{}, a.By...))
		}
	}
	return needs
}

// Needs is met once, in any one group, each list of roles and users has one of them approving.
type Needs [][][]string

// Includes reports whether the caller's approval would count.
func (n Needs) Includes(c *Caller) bool {
	return slices.ContainsFunc(n, func(group [][]string) bool { return slices.ContainsFunc(group, c.IsAmong) })
}

// MetBy reports whether these approvers are enough.
func (n Needs) MetBy(approvers []*Caller) bool {
	unmet := func(by []string) bool {
		return !slices.ContainsFunc(approvers, func(c *Caller) bool { return c.IsAmong(by) })
	}
	return slices.ContainsFunc(n, func(group [][]string) bool { return !slices.ContainsFunc(group, unmet) })
}

func (n Needs) String() string {
	var groups []string
	for _, group := range n {
		var lists []string
		for _, by := range group {
			if text := cmp.Or(strings.Join(by, " or "), "an admin"); !slices.Contains(lists, text) {
				lists = append(lists, text)
			}
		}
		groups = append(groups, strings.Join(lists, ", and also "))
	}
	return strings.Join(slices.Compact(groups), "; or else ")
}
