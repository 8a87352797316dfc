package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"gatehouse/internal/expr"
	"gatehouse/internal/fields"
	"gatehouse/internal/redact"
	"gatehouse/internal/schema"
)

// Rule is a guard, or one block of a role.
type Rule struct {
	Pattern Pattern   // over full tool names; for resources and prompts, over server names
	Only    []Pattern // the URIs or prompt names that it is narrowed to; nil for all
	Source  string    // the block and its place, for people

	OnlyLent bool // a guard of the operator's, which in another tenant binds only what is lent

	Schema     *Schema
	Checks     []Check
	Approvals  []*Approval
	Fields     *fields.List
	Redact     redact.Rules
	RedactArgs redact.Rules
	AllowMasks bool
}

// Schema is what a rule asks of the arguments. It is Fixed unless it takes values from the user.
type Schema struct {
	Fixed    *schema.Schema
	Template *expr.Expr
	Source   string
}

// Check is a condition that a call must meet.
type Check struct {
	Condition *expr.Expr
	Message   *expr.Expr // nil if there is none
	Source    string
}

// Approval makes a call wait for a person.
type Approval struct {
	When    *expr.Expr // nil for always
	By      []string   // roles and users; none stands for the admins
	Wait    time.Duration
	Expires time.Duration
	Source  string
}

// Defaults for an approval block.
const (
	DefaultWait    = 45 * time.Second
	DefaultExpires = 24 * time.Hour
)

// ToolFacts are the members of tool in a condition.
var ToolFacts = map[string]expr.Type{
	"name": expr.String, "server": expr.String, "own_name": expr.String, "risk": expr.String, "idempotent": expr.Bool, "labels": expr.List,
}

var (
	conditionScope = expr.Scope{Variables: map[string]map[string]expr.Type{"args": nil, "user": nil, "tool": ToolFacts}, Seen: true, Now: true}
	schemaScope    = expr.Scope{Variables: map[string]map[string]expr.Type{"user": nil}}
)

func lineOf(at hcl.Range) string {
	return fmt.Sprintf("%s:%d", filepath.Base(at.Filename), at.Start.Line)
}

// expression compiles an attribute that is evaluated for each call. It returns nil if there is none.
func (b *body) expression(name string, scope expr.Scope, want expr.Type) *expr.Expr {
	if b.attributes = append(b.attributes, name); !b.has(name) {
		return nil
	}
	return b.compile(b.Attributes[name].Expr, scope, want)
}

func (b *body) compile(syntax hclsyntax.Expression, scope expr.Scope, want expr.Type) *expr.Expr {
	if scope.Suggest = suggest; !b.untrusted {
		scope.Env = os.Getenv
	} else {
		scope.Folded = &b.folded
	}
	e, diags := expr.Compile(syntax, scope, want)
	if *b.diags = append(*b.diags, diags...); diags.HasErrors() {
		return nil
	}
	b.expressions = append(b.expressions, e)
	return e
}

// decodeConstraints reads the body of an allow or a guard.
func (c *Config) decodeConstraints(b *body, r *Rule, owner string) {
	source := func(what string, at hcl.Range) string { return fmt.Sprintf("%s: %s (%s)", owner, what, lineOf(at)) }
	if r.Schema = decodeSchema(b); r.Schema != nil {
		r.Schema.Source = source("schema", b.place("schema"))
	}
	b.eachBlock("check", 0, func(b *body) {
		if !b.has("condition") {
			b.fail(b.at, "Missing condition", "A check needs one, as in: condition = args.amount <= 500")
		}
		r.Checks = append(r.Checks, Check{
			b.expression("condition", conditionScope, expr.Bool), b.expression("message", conditionScope, expr.String), source("check", b.place("condition")),
		})
	})
	b.eachBlock("approval", 0, func(b *body) {
		a := &Approval{When: b.expression("when", conditionScope, expr.Bool), Source: source("approval", b.at)}
		a.Wait, a.Expires = b.span("wait", DefaultWait, 0), b.duration("expires", DefaultExpires)
		if b.get("by", &a.By) && len(a.By) == 0 {
			b.invalid("by", "Nobody could approve. Name roles or users, or leave it out to mean the admins.")
		}
		b.later(func() { c.checkApprovers(b, a) })
		r.Approvals = append(r.Approvals, a)
	})
	var paths []string
	if b.get("fields", &paths) {
		var err error
		if r.Fields, err = fields.Parse(paths); err != nil {
			b.invalid("fields", "%s.", err)
		} else if b.untrusted && r.Fields.Costly() {
			b.invalid("fields", "A document may list 200 paths, whose filters test single values: no $, .., * or nested filter, and no function.")
		}
	}
	r.Redact, r.RedactArgs = c.decodeKinds(b, "redact"), c.decodeKinds(b, "redact_args")
}

func (c *Config) checkApprovers(b *body, a *Approval) {
	for _, name := range a.By {
		if c.Roles[name] == nil && c.User(name) == nil {
			b.invalid("by", "There is no role or user %q.%s", name, suggest(name, slices.Sorted(maps.Keys(c.Roles))))
		}
	}
}

func decodeSchema(b *body) *Schema {
	e := b.expression("schema", schemaScope, expr.Object)
	if e == nil || !b.isPlain(b.Attributes["schema"].Expr) {
		return nil
	}
	s, known := &Schema{Template: e}, e
	if e.Uses("user") {
		known = b.compile(withoutVariables(b.Attributes["schema"].Expr), schemaScope, expr.Object)
	}
	v, err := known.Value(nil)
	var compiled *schema.Schema
	if err == nil {
		compiled, err = schema.Rule(expr.Encode(v))
	}
	if unknown, ok := errors.AsType[*schema.UnknownKeywordError](err); ok {
		b.invalid("schema", "%s.%s Arguments go under properties.", err, suggest(unknown.Keyword, schema.Keywords))
	} else if err != nil {
		b.invalid("schema", "%s.", err)
	}
	if known == e {
		s.Fixed, s.Template = compiled, nil
	}
	return s
}

// withoutVariables returns as much of a schema as can be checked without a user.
func withoutVariables(syntax hclsyntax.Expression) hclsyntax.Expression {
	known := &hclsyntax.ObjectConsExpr{SrcRange: syntax.Range()}
	object, _ := syntax.(*hclsyntax.ObjectConsExpr)
	if object == nil {
		return known
	}
	for _, item := range object.Items {
		_, isObject := item.ValueExpr.(*hclsyntax.ObjectConsExpr)
		list, isList := item.ValueExpr.(*hclsyntax.TupleConsExpr)
		switch key := hcl.ExprAsKeyword(item.KeyExpr); {
		case len(item.KeyExpr.Variables()) > 0:
			continue
		case len(item.ValueExpr.Variables()) == 0:
		case isObject:
			item.ValueExpr = withoutVariables(item.ValueExpr)
		case isList && (key == "allOf" || key == "anyOf" || key == "oneOf"):
			parts := &hclsyntax.TupleConsExpr{SrcRange: list.Range()}
			for _, part := range list.Exprs {
				parts.Exprs = append(parts.Exprs, withoutVariables(part))
			}
			item.ValueExpr = parts
		case key != "" && !slices.Contains(schema.Keywords, key): // a misspelled keyword, or a property
			item.ValueExpr = withoutVariables(item.ValueExpr)
		default:
			continue
		}
		known.Items = append(known.Items, item)
	}
	return known
}

func (c *Config) decodePattern(b *body) {
	var text string
	if !b.get("regex", &text) && !b.has("regex") {
		b.fail(b.at, "Missing regex", `A pattern needs one, as in: regex = "EMP-[0-9]{6}"`)
	}
	b.checkCost("regex", text)
	b.isNew(slices.ContainsFunc(c.Patterns, func(p *redact.Pattern) bool { return p.Name == b.label }))
	p, err := redact.NewPattern(b.label, text)
	if _, taken := redact.ParseKind(b.label); taken {
		b.fail(b.at, "Invalid pattern name", "%q is built in.", b.label)
	} else if err != nil && b.has("regex") {
		b.invalid("regex", "%s.", err)
	}
	if err == nil {
		c.Patterns = append(c.Patterns, p)
	}
}

func (c *Config) decodeKinds(b *body, key string) (rules redact.Rules) {
	var names []string
	b.get(key, &names)
	known := slices.Clone(redact.KindNames)
	for _, p := range c.Patterns {
		if known = append(known, p.Name); slices.Contains(names, p.Name) {
			rules.Patterns = append(rules.Patterns, p)
		}
	}
	for _, name := range names {
		kind, _ := redact.ParseKind(name)
		if rules.Kinds |= kind; !slices.Contains(known, name) {
			b.invalid(key, "%q is neither a pattern block nor one of %v.%s", name, redact.KindNames, suggest(name, known))
		}
	}
	return rules
}

// checkReferences reports labels and attributes that conditions read and nothing sets.
func (c *Config) checkReferences(top *body, expressions []*expr.Expr) {
	labels, attributes := c.labels(), map[string]bool{"name": true, "roles": true, "tenant": true}
	for _, u := range c.Users {
		for name := range u.Attributes {
			attributes[name] = true
		}
	}
	// Tokens and minted keys may bring any attribute.
	open := top.untrusted || len(top.issuers) > 0 || slices.ContainsFunc(c.Users, func(u *User) bool { return u.Mints != nil })
	for _, e := range expressions {
		for _, label := range e.Labels {
			if !slices.Contains(labels, label.Member) { // it would never be seen, and so stop nothing
				top.fail(label.At, "No such label", "No server or tool has the label %q.%s", label.Member, suggest(label.Member, labels))
			}
		}
		for _, r := range e.Reads {
			if r.Variable == "user" && r.Member != "" && !attributes[r.Member] && !open {
				top.report(hcl.DiagWarning, r.At, "No such attribute", "No user has the attribute %q, so this refuses every call but those of a key that is minted with it.%s",
					r.Member, suggest(r.Member, slices.Sorted(maps.Keys(attributes))))
			}
		}
	}
}
