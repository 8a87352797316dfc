package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/redact"
)

// Explanation is what the rules make of a call, and why.
type Explanation struct {
	Decision   string   `json:"decision" enum:"allow,deny,approval"`
	Code       string   `json:"code,omitempty" doc:"Of the refusal."`
	Message    string   `json:"message,omitempty" doc:"What the caller would be told."`
	Rule       string   `json:"rule" doc:"The config block that decided."`
	Steps      []Step   `json:"steps"`
	Approvers  string   `json:"approvers,omitempty"`
	Fields     string   `json:"fields,omitempty" doc:"The paths that the result would be cut down to."`
	Redact     []string `json:"redact,omitempty"`
	RedactArgs []string `json:"redact_args,omitempty"`
}

// Step is one rule's part in a decision.
type Step struct {
	Rule    string `json:"rule"`
	Outcome string `json:"outcome"`
}

func (t *trial) note(source, format string, args ...any) {
	if t.steps != nil {
		*t.steps = append(*t.steps, Step{source, fmt.Sprintf(format, args...)})
	}
}

func (t *trial) noteGrants(p *plan) {
	if t.steps != nil {
		for _, r := range slices.Concat(p.guards, slices.Concat(p.ways...)) {
			t.note(r.Source, "matches")
		}
	}
}

// Explain judges a call whose Target is set, and does not make it.
func Explain(c *call.Call, w World) Explanation {
	e := Explanation{Decision: config.ExpectAllow, Steps: []Step{}}
	refusal := (&trial{call: c, world: w, steps: &e.Steps}).judge()
	if refusal == nil && !c.Target.Exists {
		refusal = call.Hide(call.NotFound)
	}
	if e.Rule = c.Rule; refusal != nil {
		e.Decision, e.Code, e.Message = config.ExpectDeny, string(refusal.Denial.Code), refusal.Denial.Message
		if _, hidden := refusal.Wire(c); hidden != nil {
			e.Message = hidden.Message
		}
		return e
	}
	v := c.Verdict
	e.Fields, e.Redact, e.RedactArgs = v.Fields.String(), names(v.Redact), names(v.RedactArgs)
	if v.Awaits != nil {
		e.Decision, e.Approvers = config.ExpectApproval, v.Needs().String()
	}
	return e
}

func names(rules redact.Rules) (all []string) {
	for _, name := range redact.KindNames {
		if kind, _ := redact.ParseKind(name); rules.Kinds&kind != 0 {
			all = append(all, name)
		}
	}
	for _, p := range rules.Patterns {
		all = append(all, p.Name)
	}
	return all
}

// TestResult is how a test block went.
type TestResult struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	Expect string `json:"expect"`
	Passed bool   `json:"passed"`
	Explanation
}

// RunTests judges the call of each test block. No server is asked, so a tool
// is taken to exist, with no inputSchema and no hints. The tests that there is no time for fail.
func RunTests(cfg *config.Config, within time.Duration) []TestResult {
	results := []TestResult{}
	if len(cfg.Tests) == 0 {
		return results
	}
	rules, deadline := Compile(cfg), time.Now().Add(within)
	for _, test := range cfg.Tests {
		if time.Now().After(deadline) {
			return append(results, TestResult{test.Name, test.Source, test.Expect, false, Explanation{Decision: config.ExpectDeny, Rule: "the tests take too long"}})
		}
		caller, target := rules.Caller(cfg.User(test.User)), call.Target{Kind: mcp.Tools, Name: test.Tool, Full: test.Tool, Exists: true}
		target.Behavior = config.BuiltinBehavior(test.Tool)
		if server, own, prefixed := strings.Cut(test.Tool, config.Separator); prefixed {
			target.Server, target.Name, target.Behavior = server, own, cfg.Server(server).Behavior(own, false, false)
		}
		e := Explain(&call.Call{
			Caller: &caller, Method: mcp.CallTool, Target: target,
			Params: mcp.Object{{Name: "name", Value: mcp.Quote(test.Tool)}, {Name: "arguments", Value: test.Args}},
		}, supposed{test})
		results = append(results, TestResult{test.Name, test.Source, test.Expect, e.Decision == test.Expect, e})
	}
	return results
}

// supposed is the World of a test block.
type supposed struct{ test config.Test }

func (s supposed) Now() time.Time {
	if s.test.Now.IsZero() {
		return time.Now()
	}
	return s.test.Now
}

func (s supposed) Seen(_ *call.Caller, label string, _ time.Duration) bool {
	return slices.Contains(s.test.Seen, label)
}
