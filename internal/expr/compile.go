package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

func (c *compiler) compile(syntax hclsyntax.Expression) node {
	switch e := syntax.(type) {
	case *hclsyntax.LiteralValueExpr:
		return c.literal(e.Val, e.Range())
	case *hclsyntax.ParenthesesExpr:
		return c.compile(e.Expression)
	case *hclsyntax.TemplateWrapExpr: // "${x}" is x, whatever its type
		return c.compile(e.Wrapped)
	case *hclsyntax.TemplateExpr:
		return c.template(e)
	case *hclsyntax.ScopeTraversalExpr:
		return c.traverse(c.variable(e.Traversal), e.Traversal[1:])
	case *hclsyntax.RelativeTraversalExpr:
		return c.traverse(c.compile(e.Source), e.Traversal)
	case *hclsyntax.IndexExpr:
		return c.index(c.compile(e.Collection), c.typed(e.Key, String|Number), "[…]", e.Range())
	case *hclsyntax.TupleConsExpr:
		elements := c.all(e.Exprs, Any)
		return c.derived(e.Range(), List, elements, func(r *run) (any, error) { return evalAll(r, elements) })
	case *hclsyntax.ObjectConsExpr:
		return c.object(e)
	case *hclsyntax.ObjectConsKeyExpr:
		if name := hcl.ExprAsKeyword(e.Wrapped); name != "" && !e.ForceNonLiteral {
			return constant(name)
		}
		return c.compile(e.Wrapped)
	case *hclsyntax.UnaryOpExpr:
		return c.unary(e)
	case *hclsyntax.BinaryOpExpr:
		return c.binary(e)
	case *hclsyntax.ConditionalExpr:
		return c.choice(e)
	case *hclsyntax.FunctionCallExpr:
		return c.call(e)
	case *hclsyntax.ForExpr:
		return c.loop(e)
	case *hclsyntax.SplatExpr:
		return c.splat(e)
	case *hclsyntax.AnonSymbolExpr:
		return c.local(c.bound[slices.IndexFunc(c.bound, func(b binding) bool { return b.item == e })])
	}
	return c.fail(syntax.Range(), "Unsupported expression", "A rule cannot use this kind of expression.")
}

func (c *compiler) literal(v cty.Value, at hcl.Range) node {
	if v.Type() == cty.Number && (v.AsBigFloat().IsInf() || max(v.AsBigFloat().MantExp(nil), -v.AsBigFloat().MantExp(nil)) > 1200) {
		return c.fail(at, "Invalid number", "It is out of range.")
	}
	return constant(literal(v))
}

func (c *compiler) all(syntax []hclsyntax.Expression, want Type) []node {
	nodes := make([]node, len(syntax))
	for i, e := range syntax {
		nodes[i] = c.typed(e, want)
	}
	return nodes
}

func (c *compiler) template(e *hclsyntax.TemplateExpr) node {
	parts := c.all(e.Parts, String|Number|Bool|Time|Duration)
	return c.derived(e.Range(), String, parts, func(r *run) (any, error) {
		values, err := evalAll(r, parts)
		var text strings.Builder
		for i := 0; i < len(values) && err == nil; i++ {
			if values[i], err = plain(r, values[i]); err == nil {
				fmt.Fprint(&text, values[i])
			}
		}
		return text.String(), err
	})
}

func (c *compiler) object(e *hclsyntax.ObjectConsExpr) node {
	var parts []node
	for _, item := range e.Items {
		parts = append(parts, c.typed(item.KeyExpr, String), c.compile(item.ValueExpr))
	}
	seen := map[any]bool{}
	for i, item := range e.Items {
		if key := parts[2*i]; key.constant {
			name, _ := key.eval(nil)
			if seen[name] {
				c.fail(item.KeyExpr.Range(), "Duplicate key", "%q is set twice, and one would be lost.", name)
			}
			seen[name] = true
		}
	}
	return c.derived(e.Range(), Object, parts, func(r *run) (any, error) {
		values, err := evalAll(r, parts)
		object := make(map[string]any, len(values)/2)
		for pair := range slices.Chunk(values, 2) {
			object[pair[0].(string)] = pair[1]
		}
		return object, err
	})
}

func (c *compiler) local(b binding) node {
	return node{eval: func(r *run) (any, error) { return r.locals[b.slot], nil }, typ: Any, name: b.name, loop: b.loop}
}

func (c *compiler) variable(t hcl.Traversal) node {
	name := t.RootName()
	for _, b := range slices.Backward(c.bound) {
		if b.name == name {
			return c.local(b)
		}
	}
	if name == "now" && c.scope.Now {
		return node{eval: func(r *run) (any, error) { return r.Now(), nil }, typ: Time, name: name}
	}
	members, known := c.scope.Variables[name]
	if !known {
		names := sortedKeys(c.scope.Variables)
		if c.scope.Now {
			names = append(names, "now")
		}
		return c.fail(t[0].SourceRange(), "Unknown name", "There is no %q here. Put text in quotes.%s", name, c.suggest(name, names))
	}
	ref := Reference{Variable: name, At: t.SourceRange()}
	if len(t) > 1 {
		ref.Member, _ = stepKey(t[1]).(string)
	}
	if c.expr.Reads = append(c.expr.Reads, ref); members != nil && ref.Member != "" && members[ref.Member] == 0 {
		return c.fail(t.SourceRange(), "Unknown name", "There is no %s.%s.%s", name, ref.Member, c.suggest(ref.Member, sortedKeys(members)))
	}
	return node{typ: Object, name: name, eval: func(r *run) (any, error) {
		v, err := r.Variable(name)
		if err != nil {
			return nil, fatal{err}
		}
		return v, nil
	}}
}

func stepKey(step hcl.Traverser) any {
	if attribute, ok := step.(hcl.TraverseAttr); ok {
		return attribute.Name
	}
	if key := step.(hcl.TraverseIndex).Key; key.Type() != cty.Number || key.AsBigFloat().MantExp(nil) < 64 && key.AsBigFloat().IsInt() {
		return literal(key)
	}
	return nil
}

func (c *compiler) traverse(n node, steps hcl.Traversal) node {
	for _, step := range steps {
		key, members := stepKey(step), c.scope.Variables[n.name]
		if typeOf(key)&(String|Number) == 0 {
			return c.fail(step.SourceRange(), "Invalid index", "An index is text or a whole number.")
		}
		name, isName := key.(string)
		if !isName {
			n = c.index(n, constant(key), "["+spell(key)+"]", step.SourceRange())
			continue
		}
		if n = c.index(n, constant(key), "."+name, step.SourceRange()); members[name] != 0 && !slices.ContainsFunc(c.bound, func(b binding) bool { return b.name+"."+name == n.name }) {
			n.typ = members[name]
		}
	}
	return n
}

func (c *compiler) index(of, key node, spelled string, at hcl.Range) node {
	if of.typ&(List|Object) == 0 {
		return c.fail(at, "Wrong type", "This is %s, which has no members.", of.typ)
	}
	name := of.describe() + spelled
	n := c.derived(at, Any, []node{of, key}, func(r *run) (any, error) {
		whole, err := of.eval(r)
		if err != nil {
			return nil, err
		}
		k, err := key.eval(r)
		if err != nil {
			return nil, err
		}
		var v any
		var found bool
		switch object, isObject := whole.(map[string]any); {
		case isObject && typeOf(k) == String:
			v, found, err = member(r, object, k.(string))
		case typeOf(whole) == List && typeOf(k) == Number:
			list, i := whole.([]any), exact(k)
			if found = i.IsInt() && i.Sign() >= 0 && i.Num().IsInt64() && i.Num().Int64() < int64(len(list)); found {
				v = list[i.Num().Int64()]
			}
		default:
			err = mistyped(whole, fmt.Errorf("%s is %s, so there is no %s", of.describe(), typeOf(whole), name))
		}
		if err == nil && !found {
			err = fmt.Errorf("%s is missing", name)
		}
		return v, err
	})
	n.name, n.loop = name, of.loop
	return n
}
