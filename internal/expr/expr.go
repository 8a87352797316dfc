// Package expr runs the HCL expressions that are evaluated for each call.
//
// HCL's own evaluator turns "5" into 5, normalizes Unicode and has no bound on
// its work, so it could judge another call than the one that the server gets.
// This one compiles the same syntax to closures over JSON values, never
// converts between types, and counts its steps.
package expr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Scope says what an expression may name.
type Scope struct {
	// Variables are objects. Each maps its members to their types, or is nil
	// if any member may turn up.
	Variables map[string]map[string]Type

	// Seen is whether seen() can be answered, and Now whether now can.
	Seen, Now bool

	// Env implements env(). Without it there is no such function.
	Env func(name string) string

	// Folded counts the steps of working out constants. It may be nil.
	Folded *Steps

	// Suggest returns a sentence that names the nearest option, or "".
	Suggest func(name string, options []string) string
}

// Env gives an expression its values.
type Env interface {
	// Variable returns an object of the Scope, as mcp.Decode would.
	Variable(name string) (any, error)
	Now() time.Time
	Seen(label string, within time.Duration) bool
	Steps() *Steps
}

// Steps is how many have been spent by the evaluations that share it: those for one call.
type Steps int

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	Reads  []Reference
	Labels []Reference // what it asks seen() about, as Member
	root   node
	locals int
}

// Reference is a variable that an expression names, and the member that it goes on to, if any.
type Reference struct {
	Variable, Member string
	At               hcl.Range
}

// Uses reports whether the expression names the variable.
func (e *Expr) Uses(variable string) bool {
	return slices.ContainsFunc(e.Reads, func(r Reference) bool { return r.Variable == variable })
}

// Compile checks an expression whose value must be of the wanted type.
func Compile(syntax hclsyntax.Expression, scope Scope, want Type) (*Expr, hcl.Diagnostics) {
	if scope.Folded == nil {
		scope.Folded = new(Steps)
	}
	c := &compiler{scope: scope, expr: new(Expr)}
	c.expr.root = c.typed(syntax, want)
	return c.expr, c.diags
}

// budget is how many steps the rules of one call may take. A step is one element
// visited, or 64 bytes of text.
const budget = 2_000_000

// ErrCostly ends an evaluation that has used up its steps.
var ErrCostly = errors.New("it takes too many steps")

// run is one evaluation.
type run struct {
	Env
	locals []any
	spent  *Steps
}

func (r *run) spend(steps int) error {
	if *r.spent += Steps(steps); *r.spent > budget {
		return fatal{ErrCostly}
	}
	return nil
}

// fatal is an error that try and can do not catch.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// mistyped lets try take null for a missing value, but no other wrong type: a
// server might convert it and act on it.
func mistyped(v any, err error) error {
	if v == nil {
		return err
	}
	return fatal{err}
}

// start takes a nil Env for an expression that names nothing.
func (e *Expr) start(env Env) *run {
	if env == nil {
		return &run{nil, make([]any, e.locals), new(Steps)}
	}
	return &run{env, make([]any, e.locals), env.Steps()}
}

// Value evaluates the expression. The value is as mcp.Decode would give it.
func (e *Expr) Value(env Env) (any, error) {
	r := e.start(env)
	v, err := e.root.eval(r)
	if err != nil {
		return nil, err
	}
	return plain(r, v)
}

// Holds evaluates an expression that was compiled as Bool.
func (e *Expr) Holds(env Env) (bool, error) {
	v, err := e.root.eval(e.start(env))
	return err == nil && v.(bool), err
}

// node is a compiled part of an expression.
type node struct {
	eval     func(*run) (any, error)
	typ      Type
	constant bool
	name     string // how messages call it, if it is a path such as args.to
	loop     int    // the depth of the innermost loop whose variable it is a part of
}

func constant(v any) node {
	return node{eval: func(*run) (any, error) { return v, nil }, typ: typeOf(v), constant: true}
}

type compiler struct {
	scope Scope
	expr  *Expr
	diags hcl.Diagnostics
	bound []binding
	loops int // those that are open, over something that the config does not fix
}

// binding is a loop's variable.
type binding struct {
	name string
	item *hclsyntax.AnonSymbolExpr
	slot int
	loop int
}

func (c *compiler) fail(at hcl.Range, summary, format string, args ...any) node {
	c.diags = append(c.diags, &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at})
	return node{eval: func(*run) (any, error) { return nil, errors.New(summary) }, typ: Any}
}

func (c *compiler) suggest(name string, options []string) string {
	if hint := c.scope.Suggest(name, options); hint != "" || len(options) > 8 {
		return hint
	}
	return fmt.Sprintf(" There are: %v.", options)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// typed compiles an operand, and makes sure of its type now or else when it runs.
func (c *compiler) typed(syntax hclsyntax.Expression, want Type) node {
	n := c.compile(syntax)
	if n.typ&want == 0 {
		return c.fail(syntax.Range(), "Wrong type", "This is %s, where %s is needed. Nothing is converted by itself.", n.typ, want)
	}
	return n.as(want)
}

func (n node) as(want Type) node {
	if n.typ&^want == 0 {
		return n
	}
	eval, name := n.eval, n.describe()
	n.typ &= want
	n.eval = func(r *run) (any, error) {
		v, err := eval(r)
		if err == nil && typeOf(v)&want == 0 {
			return nil, mistyped(v, fmt.Errorf("%s is %s, and must be %s", name, typeOf(v), want))
		}
		return v, err
	}
	return n
}

func (n node) describe() string {
	if n.name == "" {
		return "a value"
	}
	return n.name
}

// derived makes a node from its operands. If they are all constant it is worked
// out now, so that a mistake in it is found at load.
func (c *compiler) derived(at hcl.Range, typ Type, operands []node, eval func(*run) (any, error)) node {
	n := node{eval: eval, typ: typ}
	fixed := true
	for _, o := range operands {
		fixed, n.loop = fixed && o.constant, max(n.loop, o.loop)
	}
	if !fixed {
		return n
	}
	v, err := eval(&run{spent: c.scope.Folded, locals: make([]any, c.expr.locals)})
	if err != nil {
		return c.fail(at, "Invalid expression", "It cannot be evaluated: %v.", err)
	}
	return constant(v)
}

func evalAll(r *run, nodes []node) (values []any, err error) {
	values = make([]any, len(nodes))
	for i, n := range nodes {
		if values[i], err = n.eval(r); err != nil {
			return nil, err
		}
	}
	return values, nil
}
