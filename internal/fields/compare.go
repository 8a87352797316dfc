package fields

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// holds is a comparison of RFC 9535, on what mcp.Decode makes.
func holds(a any, operator string, b any) bool {
	switch operator {
	case "==":
		return equal(a, b)
	case "!=":
		return !equal(a, b)
	case ">", ">=":
		a, b = b, a
	}
	return less(a, b) || strings.HasSuffix(operator, "=") && equal(a, b)
}

func equal(a, b any) bool {
	switch a := a.(type) {
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, equal)
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, equal)
	}
	if order, ok := compareNumbers(a, b); ok {
		return order == 0
	}
	return a == b
}

func less(a, b any) bool {
	if a, ok := a.(string); ok {
		b, ok := b.(string)
		return ok && a < b
	}
	order, ok := compareNumbers(a, b)
	return ok && order < 0
}

func compareNumbers(a, b any) (order int, ok bool) {
	x, isX := asDecimal(a)
	y, isY := asDecimal(b)
	return cmp.Or(cmp.Compare(x.sign, y.sign), x.sign*cmp.Or(cmp.Compare(x.exponent, y.exponent), cmp.Compare(x.digits, y.digits))), isX && isY
}

// decimal is sign × 0.digits × 10^exponent. Unlike a big.Rat, it costs no more than its text.
type decimal struct {
	sign     int
	digits   string // with no zero at either end
	exponent int64
}

// asDecimal reports false for what is not a number, and for one whose exponent passes 32 bits.
func asDecimal(v any) (d decimal, ok bool) {
	var text string
	switch v := v.(type) {
	case json.Number:
		text = string(v)
	case int: // from length and count
		text = strconv.Itoa(v)
	default:
		return d, false
	}
	if d.sign = 1; text[0] == '-' {
		d.sign, text = -1, text[1:]
	}
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		exponent, err := strconv.ParseInt(text[i+1:], 10, 32)
		if err != nil {
			return d, false
		}
		text, d.exponent = text[:i], exponent
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return decimal{}, true
	}
	d.digits, d.exponent = strings.TrimRight(digits, "0"), d.exponent+int64(len(digits)-len(fraction))
	return d, true
}
