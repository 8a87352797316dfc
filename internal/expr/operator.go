package expr

import (
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

func (c *compiler) unary(e *hclsyntax.UnaryOpExpr) node {
	if e.Op == hclsyntax.OpLogicalNot {
		operand := c.typed(e.Val, Bool)
		return c.derived(e.Range(), Bool, []node{operand}, func(r *run) (any, error) {
			v, err := operand.eval(r)
			return v == false, err
		})
	}
	return c.apply(e, Number, []node{c.typed(e.Val, Number)}, func(_ *run, v []any) (any, error) { return new(big.Rat).Neg(exact(v[0])), nil })
}

// apply makes a node that evaluates all its operands, pays for them, and then calls f.
func (c *compiler) apply(e hclsyntax.Expression, result Type, operands []node, f func(*run, []any) (any, error)) node {
	return c.derived(e.Range(), result, operands, func(r *run) (any, error) {
		values, err := evalAll(r, operands)
		for i := 0; i < len(values) && err == nil; i++ {
			err = r.spend(size(values[i]))
		}
		if err != nil {
			return nil, err
		}
		return f(r, values)
	})
}

func (c *compiler) choice(e *hclsyntax.ConditionalExpr) node {
	test, yes, no := c.typed(e.Condition, Bool), c.compile(e.TrueResult), c.compile(e.FalseResult)
	return c.derived(e.Range(), yes.typ|no.typ, []node{test, yes, no}, func(r *run) (any, error) {
		switch v, err := test.eval(r); {
		case err != nil:
			return nil, err
		case v == true:
			return yes.eval(r)
		}
		return no.eval(r)
	})
}

var orderings = map[*hclsyntax.Operation][3]bool{ // what each makes of less, equal and greater
	hclsyntax.OpLessThan: {true, false, false}, hclsyntax.OpLessThanOrEqual: {true, true, false},
	hclsyntax.OpGreaterThan: {false, false, true}, hclsyntax.OpGreaterThanOrEqual: {false, true, true},
}

func (c *compiler) binary(e *hclsyntax.BinaryOpExpr) node {
	sides := []hclsyntax.Expression{e.LHS, e.RHS}
	switch e.Op {
	case hclsyntax.OpLogicalAnd, hclsyntax.OpLogicalOr:
		operands, decisive := c.all(sides, Bool), e.Op == hclsyntax.OpLogicalOr
		return c.derived(e.Range(), Bool, operands, func(r *run) (any, error) {
			if v, err := operands[0].eval(r); err != nil || v == decisive {
				return v, err
			}
			return operands[1].eval(r)
		})
	case hclsyntax.OpEqual, hclsyntax.OpNotEqual:
		operands, want := c.all(sides, Any), e.Op == hclsyntax.OpEqual
		if operands[0].typ == Null || operands[1].typ == Null {
			return c.apply(e, Bool, operands, func(_ *run, v []any) (any, error) { return (v[0] == nil && v[1] == nil) == want, nil })
		}
		return c.apply(e, Bool, c.alike(e, operands), func(r *run, v []any) (any, error) {
			same, err := equal(r, v[0], v[1])
			return same == want, err
		})
	}
	if verdicts, ok := orderings[e.Op]; ok {
		return c.apply(e, Bool, c.alike(e, c.all(sides, Number|Time|Duration)), func(_ *run, v []any) (any, error) {
			order, err := compare(v[0], v[1])
			return verdicts[order+1], err
		})
	}
	accepted := Number
	if e.Op == hclsyntax.OpAdd || e.Op == hclsyntax.OpSubtract {
		accepted |= Time | Duration
	}
	operands := c.all(sides, accepted)
	var result Type
	for _, a := range []any{whole(1), time.Time{}, time.Second} { // by trying each pair of types
		for _, b := range []any{whole(1), time.Time{}, time.Second} {
			if v, err := calculate(e.Op, a, b); err == nil && typeOf(a)&operands[0].typ != 0 && typeOf(b)&operands[1].typ != 0 {
				result |= typeOf(v)
			}
		}
	}
	if result == 0 {
		return c.fail(e.Range(), "Wrong type", `This combines %s with %s. A span of time is written as duration("30d").`, operands[0].typ, operands[1].typ)
	}
	return c.apply(e, result, operands, func(_ *run, v []any) (any, error) { return calculate(e.Op, v[0], v[1]) })
}

// alike narrows both operands to the types that they can share.
func (c *compiler) alike(e hclsyntax.Expression, operands []node) []node {
	shared := operands[0].typ & operands[1].typ
	if shared == 0 {
		return []node{c.fail(e.Range(), "Wrong type", "This compares %s with %s. Nothing is converted by itself.", operands[0].typ, operands[1].typ)}
	}
	return []node{operands[0].as(shared), operands[1].as(shared)}
}

func calculate(op *hclsyntax.Operation, a, b any) (any, error) {
	ta, tb := typeOf(a), typeOf(b)
	subtract := op == hclsyntax.OpSubtract
	switch {
	case ta == Number && tb == Number:
		return arithmetic(op, exact(a), exact(b))
	case ta == Time && tb == Time && subtract:
		return a.(time.Time).Sub(b.(time.Time)), nil // past 292 years it stays at the limit
	case ta == Time && tb == Duration && subtract:
		return a.(time.Time).Add(-b.(time.Duration)), nil
	case ta == Time && tb == Duration:
		return a.(time.Time).Add(b.(time.Duration)), nil
	case ta == Duration && tb == Duration:
		total, _ := arithmetic(op, big.NewRat(int64(a.(time.Duration)), 1), big.NewRat(int64(b.(time.Duration)), 1))
		if !total.Num().IsInt64() {
			return nil, errors.New("a duration is too long")
		}
		return time.Duration(total.Num().Int64()), nil
	}
	return nil, fmt.Errorf("%s is combined with %s", ta, tb)
}

func arithmetic(op *hclsyntax.Operation, a, b *big.Rat) (*big.Rat, error) {
	result := new(big.Rat)
	switch {
	case op == hclsyntax.OpAdd:
		return result.Add(a, b), nil
	case op == hclsyntax.OpSubtract:
		return result.Sub(a, b), nil
	case op == hclsyntax.OpMultiply:
		return result.Mul(a, b), nil
	case b.Sign() == 0:
		return nil, errors.New("a number is divided by zero")
	case op == hclsyntax.OpDivide:
		return result.Quo(a, b), nil
	}
	result.Quo(a, b)
	result.SetInt(new(big.Int).Quo(result.Num(), result.Denom()))
	return result.Sub(a, result.Mul(result, b)), nil
}
