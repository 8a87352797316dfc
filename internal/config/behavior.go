package config

import (
	"maps"
	"slices"
	"time"

	"gatehouse/internal/expr"
)

// Risk says what a tool can do.
type Risk string

// The risks.
const (
	RiskRead    Risk = "read"
	RiskWrite   Risk = "write"
	RiskExecute Risk = "execute"
)

// Tool is a tool block. Zero fields were not set.
type Tool struct {
	Pattern     Pattern
	Risk        Risk
	Idempotent  *bool
	Timeout     time.Duration
	Labels      []string
	Description string
	Lock        *expr.Expr
	Cache       *time.Duration
	Compact     *bool
}

// Behavior is what the gateway assumes about one tool.
type Behavior struct {
	Risk       Risk
	Idempotent bool
	Timeout    time.Duration
	Labels     []string
	Lock       *expr.Expr // gives the key of a call's lock, or false
	Cache      time.Duration
	Compact    bool
}

// Changes reports whether a call can change something.
func (b Behavior) Changes() bool { return b.Risk != RiskRead }

// Repeatable reports whether a second send of a call can do no harm.
func (b Behavior) Repeatable() bool { return !b.Changes() || b.Idempotent }

// Behavior combines the tool blocks that match a tool, the most specific
// last, over the server's own hints where those are trusted.
func (s *Server) Behavior(tool string, readOnlyHint, idempotentHint bool) Behavior {
	b := Behavior{Risk: RiskWrite, Idempotent: s.TrustHints && idempotentHint, Timeout: s.Timeout, Labels: s.Labels}
	if s.TrustHints && readOnlyHint {
		b.Risk = RiskRead
	}
	for _, t := range s.Tools {
		if !t.Pattern.Match(tool) {
			continue
		}
		if t.Risk != "" {
			b.Risk = t.Risk
		}
		if t.Idempotent != nil {
			b.Idempotent = *t.Idempotent
		}
		if t.Timeout != 0 {
			b.Timeout = t.Timeout
		}
		if t.Lock != nil {
			b.Lock = t.Lock
		}
		if t.Cache != nil {
			b.Cache = *t.Cache
		}
		if t.Compact != nil {
			b.Compact = *t.Compact
		}
		if t.Labels != nil { // they add up, so that a more specific block cannot lose one
			b.Labels = slices.Concat(b.Labels, t.Labels)
		}
	}
	return b
}

// The built-in tools that the gateway treats specially.
const (
	RunCode    = "run_code"
	FindTools  = "find_tools"
	CallTool   = "call_tool"
	ReadResult = "read_result"
)

// builtinRisks lists the tools that need no server.
var builtinRisks = map[string]Risk{"gateway_status": RiskRead, RunCode: RiskExecute, FindTools: RiskRead, CallTool: RiskWrite, ReadResult: RiskRead}

// BuiltinTools are their names.
var BuiltinTools = slices.Sorted(maps.Keys(builtinRisks))

func isBuiltin(name string) bool { return builtinRisks[name] != "" }

// BuiltinBehavior is the Behavior of a built-in tool.
func BuiltinBehavior(name string) Behavior {
	return Behavior{Risk: builtinRisks[name], Timeout: DefaultTimeout}
}
