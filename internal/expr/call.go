package expr

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// function is one whose arguments are evaluated first, and are of the given types.
type function struct {
	takes    []Type
	optional int  // how many of the last may be left out
	repeats  bool // the last may be given any number of times
	gives    Type
	run      func(*run, []any) (any, error)
}

// DefaultWindow is how long seen() remembers a label unless it is told otherwise.
const DefaultWindow = 24 * time.Hour

// forms are the functions that look at their arguments before any call is made.
var forms = []string{"try", "can", "seen", "matches", "regex", "env"}

// Functions lists every function that a condition can call.
func Functions() []string { return append(sortedKeys(functions), forms...) }

func (c *compiler) call(e *hclsyntax.FunctionCallExpr) node {
	if e.ExpandFinal {
		return c.fail(e.Range(), "Unsupported expression", "Give the list itself, without \"...\".")
	}
	switch {
	case e.Name == "try" && len(e.Args) > 0:
		return c.try(e)
	case e.Name == "can":
		return c.can(e)
	case e.Name == "seen" && c.scope.Seen:
		return c.seen(e)
	case e.Name == "matches" || e.Name == "regex":
		return c.match(e)
	case e.Name == "env" && c.scope.Env != nil:
		return c.env(e)
	}
	f, known := functions[e.Name]
	if !known {
		return c.fail(e.NameRange, "Unknown function", "There is no function %q here.%s", e.Name, c.suggest(e.Name, Functions()))
	}
	operands, ok := c.arguments(e, f)
	if !ok {
		return operands[0]
	}
	if check := constantChecks[e.Name]; check != nil {
		if last := operands[len(operands)-1]; last.constant && len(operands) == len(f.takes) {
			if v, _ := last.eval(nil); check(v) != nil {
				return c.fail(e.Args[len(operands)-1].Range(), "Invalid argument", "%s: %v.", e.Name, check(v))
			}
		}
	}
	return c.apply(e, f.gives, operands, func(r *run, v []any) (any, error) {
		result, err := f.run(r, v)
		if err != nil {
			err = fmt.Errorf("%s(%s): %w", e.Name, operands[0].describe(), err)
		}
		return result, err
	})
}

// arguments compiles a call's arguments. Failing that, it returns one failed node.
func (c *compiler) arguments(e *hclsyntax.FunctionCallExpr, f function) (operands []node, ok bool) {
	if n := len(e.Args); n < len(f.takes)-f.optional || n > len(f.takes) && !f.repeats {
		var wanted []string
		for _, t := range f.takes {
			wanted = append(wanted, t.String())
		}
		return []node{c.fail(e.Range(), "Wrong number of arguments", "%s takes %s.", e.Name, strings.Join(wanted, ", then "))}, false
	}
	for i, argument := range e.Args {
		operands = append(operands, c.typed(argument, f.takes[min(i, len(f.takes)-1)]))
	}
	return operands, true
}

func caught(err error) bool {
	_, isFatal := errors.AsType[fatal](err)
	return err != nil && !isFatal
}

func (c *compiler) try(e *hclsyntax.FunctionCallExpr) node {
	options := c.all(e.Args, Any)
	var typ Type
	for _, o := range options {
		typ |= o.typ
	}
	n := c.derived(e.Range(), typ, options, func(r *run) (v any, err error) {
		for _, o := range options {
			if v, err = o.eval(r); !caught(err) && (v != nil || err != nil) { // models send null for what they leave out
				break
			}
		}
		return v, err
	})
	n.name = options[0].name
	return n
}

func (c *compiler) can(e *hclsyntax.FunctionCallExpr) node {
	operands, _ := c.arguments(e, function{takes: []Type{Any}})
	return c.derived(e.Range(), Bool, operands, func(r *run) (any, error) {
		_, err := operands[0].eval(r)
		if caught(err) {
			return false, nil
		}
		return true, err
	})
}

// fixedText returns an argument that must be known at load.
func (c *compiler) fixedText(e *hclsyntax.FunctionCallExpr, operands []node, i int, why string) (string, bool) {
	if !operands[i].constant {
		c.fail(e.Args[i].Range(), "Invalid argument", "Write this argument of %s out, %s.", e.Name, why)
		return "", false
	}
	v, _ := operands[i].eval(nil)
	return v.(string), true
}

func (c *compiler) seen(e *hclsyntax.FunctionCallExpr) node {
	operands, ok := c.arguments(e, function{takes: []Type{String, String}, optional: 1})
	if !ok {
		return operands[0]
	}
	label, ok := c.fixedText(e, operands, 0, "so that it can be checked at load")
	if ok {
		c.expr.Labels = append(c.expr.Labels, Reference{Member: label, At: e.Args[0].Range()})
	}
	window := DefaultWindow
	if len(operands) == 2 {
		text, fixed := c.fixedText(e, operands, 1, "so that it can be checked at load")
		var err error
		if window, err = ParseDuration(text); fixed && (err != nil || window <= 0) {
			return c.fail(e.Args[1].Range(), "Invalid argument", `The window must be a positive duration, such as "1h" or "7d".`)
		}
	}
	return node{typ: Bool, eval: func(r *run) (any, error) { return r.Seen(label, window), nil }}
}

// match compiles matches(text, pattern), which tests the whole text, and
// regex(pattern, text), which returns the first match as it does in Terraform.
func (c *compiler) match(e *hclsyntax.FunctionCallExpr) node {
	operands, ok := c.arguments(e, function{takes: []Type{String, String}})
	if !ok {
		return operands[0]
	}
	at, gives := 0, String
	if e.Name == "matches" {
		at, gives = 1, Bool
	}
	pattern, _ := c.fixedText(e, operands, at, "so that its cost is known")
	if *c.scope.Folded += Steps(10 * PatternCost(pattern)); *c.scope.Folded > budget {
		return c.fail(e.Args[at].Range(), "Invalid pattern", "The patterns up to here are too large.")
	}
	re, err := regexp.Compile(pattern)
	if err == nil && e.Name == "matches" {
		re, err = regexp.Compile(`^(?:` + pattern + `)$`)
	}
	if err != nil {
		return c.fail(e.Args[at].Range(), "Invalid pattern", "%v.", err)
	}
	subject, cost := operands[1-at], PatternCost(pattern)
	return c.apply(e, gives, []node{subject}, func(r *run, v []any) (any, error) {
		text := v[0].(string)
		if err := r.spend((1 + len(text)/64) * (1 + cost/8)); err != nil {
			return nil, err
		}
		if gives == Bool {
			return re.MatchString(text), nil
		}
		if found := re.FindStringIndex(text); found != nil {
			return text[found[0]:found[1]], nil
		}
		return nil, fmt.Errorf("%s does not match %s", subject.describe(), pattern)
	})
}

func (c *compiler) env(e *hclsyntax.FunctionCallExpr) node {
	operands, ok := c.arguments(e, function{takes: []Type{String, String}, optional: 1})
	if !ok {
		return operands[0]
	}
	name, ok := c.fixedText(e, operands, 0, "since it is read at load")
	switch value := c.scope.Env(name); {
	case value != "" || !ok:
		return constant(value)
	case len(operands) == 2:
		return operands[1]
	}
	return c.fail(e.Range(), "Invalid argument", "The environment variable %s is not set, or is empty.", name)
}

// PatternCost is the size of a pattern's program: at worst, its steps for each byte of text.
func PatternCost(pattern string) int {
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0
	}
	program, err := syntax.Compile(re.Simplify())
	if err != nil {
		return 0
	}
	return len(program.Inst)
}
