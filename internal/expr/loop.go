package expr

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// enter opens a loop, and returns the slots of its key and value.
func (c *compiler) enter(at hclsyntax.Expression, over node, key, value binding) (slot int, leave func()) {
	bound, loops := len(c.bound), c.loops
	fixed := over.constant || over.isConfigured()
	if !fixed && c.loops > 0 && over.loop < c.loops {
		c.fail(at.Range(), "Unbounded cost", "This loop runs in full for each turn of the one around it, and a caller chooses the length of both. "+
			"An inner loop may go over a part of the outer one's element, over a fixed list, or over an attribute of the user.")
	}
	if !fixed {
		c.loops++
	}
	slot = c.expr.locals
	c.expr.locals += 2
	key.slot, value.slot, key.loop, value.loop = slot, slot+1, c.loops, c.loops
	c.bound = append(c.bound, key, value)
	return slot, func() { c.bound, c.loops = c.bound[:bound], loops }
}

// isConfigured reports whether the value is one that the operator set, as opposed to the caller.
func (n node) isConfigured() bool {
	return strings.HasPrefix(n.name, "user.") || strings.HasPrefix(n.name, "tool.")
}

// iterate sets a loop's variables for each element in turn.
func iterate(r *run, over node, slot int, turn func() error) error {
	collection, err := over.eval(r)
	visit := func(key, value any) {
		if r.locals[slot], r.locals[slot+1] = key, value; err == nil {
			if err = r.spend(2); err == nil {
				err = turn()
			}
		}
	}
	switch collection := collection.(type) {
	case []any:
		for i := 0; i < len(collection) && err == nil; i++ {
			visit(whole(i), collection[i])
		}
	case map[string]any:
		for _, name := range sortedKeys(collection) {
			visit(name, collection[name])
		}
	}
	return err
}

func (c *compiler) loop(e *hclsyntax.ForExpr) node {
	if e.Group {
		return c.fail(e.Range(), "Unsupported expression", "A rule cannot group with \"...\".")
	}
	over := c.typed(e.CollExpr, List|Object)
	slot, leave := c.enter(e, over, binding{name: e.KeyVar}, binding{name: e.ValVar})
	defer leave()
	n := node{typ: List, loop: over.loop}
	test, parts := constant(true), []node{c.compile(e.ValExpr)}
	if e.CondExpr != nil {
		test = c.typed(e.CondExpr, Bool)
	}
	if e.KeyExpr != nil {
		n.typ, parts = Object, append(parts, c.typed(e.KeyExpr, String))
	}
	n.eval = func(r *run) (any, error) {
		list, object := []any{}, map[string]any{}
		err := iterate(r, over, slot, func() error {
			if wanted, err := test.eval(r); err != nil || wanted == false {
				return err
			}
			v, err := evalAll(r, parts)
			if err != nil {
				return err
			}
			if len(v) == 1 {
				list = append(list, v[0])
				return nil
			}
			if _, taken := object[v[1].(string)]; taken {
				return fmt.Errorf("the key %.100q comes up twice", v[1])
			}
			object[v[1].(string)] = v[0]
			return nil
		})
		if e.KeyExpr != nil {
			return object, err
		}
		return list, err
	}
	return n
}

func (c *compiler) splat(e *hclsyntax.SplatExpr) node {
	over := c.typed(e.Source, List)
	slot, leave := c.enter(e, over, binding{}, binding{name: over.describe() + "[*]", item: e.Item})
	defer leave()
	each := c.compile(e.Each)
	return node{typ: List, loop: over.loop, eval: func(r *run) (any, error) {
		list := []any{}
		err := iterate(r, over, slot, func() error {
			v, err := each.eval(r)
			list = append(list, v)
			return err
		})
		return list, err
	}}
}
