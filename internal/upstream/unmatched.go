package upstream

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/catalog"
)

// restrictions returns the rules that name the server and would fail open if a tool's name were misspelled.
func restrictions(cfg *config.Config, server string) (rules []config.Rule) {
	all := slices.Clone(cfg.Guards)
	for _, role := range cfg.Roles {
		all = append(all, role.Deny...)
		for _, allow := range role.Allow { // beside a wildcard, it is the constraint that would be lost
			if allow.Schema != nil || allow.Checks != nil || allow.Approvals != nil || allow.Fields != nil || !allow.Redact.IsZero() {
				all = append(all, allow)
			}
		}
	}
	for _, limit := range cfg.Quotas {
		all = append(all, config.Rule{Pattern: limit.Tools, Source: fmt.Sprintf("limit %q", limit.Name)})
	}
	return slices.DeleteFunc(all, func(r config.Rule) bool {
		return !strings.HasPrefix(string(r.Pattern), server+config.Separator) || string(r.Pattern) == server+config.Separator+"*"
	})
}

// unmatched names the rules and tool blocks that match nothing that any version lists.
func (sv *service) unmatched() (problems []string) {
	rules := slices.Clone(sv.rules)
	for _, t := range sv.Tools {
		rules = append(rules, config.Rule{Pattern: config.Pattern(sv.Name+config.Separator) + t.Pattern, Source: fmt.Sprintf("tool %q", t.Pattern)})
	}
	for _, v := range sv.versions {
		listed := v.listed()
		if listed == nil {
			return nil
		}
		rules = slices.DeleteFunc(rules, func(r config.Rule) bool {
			if r.Pattern.IsLiteral() {
				return listed.Named(mcp.Tools, string(r.Pattern[len(sv.Name+config.Separator):])) != nil
			}
			return slices.ContainsFunc(listed.Entries[mcp.Tools], func(e *catalog.Entry) bool { return r.Pattern.Match(e.Target.Full) })
		})
	}
	for _, r := range rules {
		problems = append(problems, r.Source+" matches none of its tools, and so does nothing")
	}
	slices.Sort(problems)
	return problems
}

func (sv *service) warnOfUnmatched() {
	if problems := sv.unmatched(); problems != nil {
		slog.Warn("rules match no tool: see `gatehouse status`", "server", sv.Name, "rules", len(problems), "first", problems[0])
	}
}
