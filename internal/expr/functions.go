package expr

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"unicode/utf8"

	"gatehouse/internal/mcp"
)

// functions keep the names and the order of arguments that they have in Terraform, where it has them.
var functions = map[string]function{
	"lower":       ofText(String, func(s string) (any, error) { return strings.ToLower(s), nil }),
	"upper":       ofText(String, func(s string) (any, error) { return strings.ToUpper(s), nil }),
	"trimspace":   ofText(String, func(s string) (any, error) { return strings.TrimSpace(s), nil }),
	"startswith":  testOfTexts(func(s, part string) (any, error) { return strings.HasPrefix(s, part), nil }),
	"endswith":    testOfTexts(func(s, part string) (any, error) { return strings.HasSuffix(s, part), nil }),
	"strcontains": testOfTexts(func(s, part string) (any, error) { return strings.Contains(s, part), nil }),
	"split":       {takes: []Type{String, String}, gives: List, run: split},
	"tonumber":    {takes: []Type{String | Number}, gives: Number, run: toNumber},
	"tostring":    {takes: []Type{String | Number | Bool | Time | Duration}, gives: String, run: toString},

	"length":   {takes: []Type{String | List | Object}, gives: Number, run: length},
	"contains": {takes: []Type{List, Any}, gives: Bool, run: contains},
	"alltrue":  {takes: []Type{List}, gives: Bool, run: quantifier(true)},
	"anytrue":  {takes: []Type{List}, gives: Bool, run: quantifier(false)},
	"concat":   {takes: []Type{List}, repeats: true, gives: List, run: concat},
	"flatten":  {takes: []Type{List}, gives: List, run: func(r *run, v []any) (any, error) { return flatten(r, []any{}, v[0]) }},
	"keys":     {takes: []Type{Object}, gives: List, run: listing(func(name string, _ any) any { return name })},
	"values":   {takes: []Type{Object}, gives: List, run: listing(func(_ string, v any) any { return v })},
	"lookup":   {takes: []Type{Object, String, Any}, gives: Any, run: lookup},

	"abs": {takes: []Type{Number}, gives: Number, run: func(_ *run, v []any) (any, error) { return new(big.Rat).Abs(exact(v[0])), nil }},
	"sum": {takes: []Type{List}, gives: Number, run: fold(new(big.Rat), func(a, b *big.Rat) *big.Rat { return new(big.Rat).Add(a, b) })},
	"min": {takes: []Type{Number | List}, repeats: true, gives: Number, run: fold(nil, extreme(-1))},
	"max": {takes: []Type{Number | List}, repeats: true, gives: Number, run: fold(nil, extreme(+1))},

	"time":         {takes: []Type{String | Time}, gives: Time, run: func(_ *run, v []any) (any, error) { return asTime(v[0]) }},
	"duration":     ofText(Duration, func(s string) (any, error) { return ParseDuration(s) }),
	"days_between": {takes: []Type{String | Time, String | Time}, gives: Number, run: daysBetween},
	"hour":         {takes: []Type{String | Time, String}, optional: 1, gives: Number, run: hour},
	"weekday":      {takes: []Type{String | Time, String}, optional: 1, gives: String, run: weekday},

	"email_domain": ofText(String, emailDomain),
	"url_host":     ofText(String, urlHost),
	"in_domain":    testOfTexts(inDomain),
	"in_cidr":      testOfTexts(inCIDR),
	"inside":       testOfTexts(inside),
}

// constantChecks find at load what is wrong with a function's last argument, if it is written out.
var constantChecks = map[string]func(any) error{
	"hour":    checkZone,
	"weekday": checkZone,
	"in_cidr": func(v any) error { _, err := inCIDR("::1", v.(string)); return err },
	"inside":  func(v any) error { _, err := inside(v.(string), v.(string)); return err },
}

func ofText(gives Type, f func(string) (any, error)) function {
	return function{takes: []Type{String}, gives: gives, run: func(_ *run, v []any) (any, error) { return f(v[0].(string)) }}
}

func testOfTexts(f func(a, b string) (any, error)) function {
	return function{takes: []Type{String, String}, gives: Bool, run: func(_ *run, v []any) (any, error) { return f(v[0].(string), v[1].(string)) }}
}

func split(r *run, v []any) (any, error) {
	list := []any{}
	for part := range strings.SplitSeq(v[1].(string), v[0].(string)) {
		if err := r.spend(2); err != nil {
			return nil, err
		}
		list = append(list, part)
	}
	return list, nil
}

var decimal = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

func toNumber(_ *run, v []any) (any, error) {
	text, isText := v[0].(string)
	if !isText {
		return v[0], nil
	}
	if mcp.IsHuge(text) || !decimal.MatchString(text) {
		return nil, errors.New("it is not a decimal number")
	}
	return json.Number(text), nil
}

func toString(r *run, v []any) (any, error) {
	text, err := plain(r, v[0])
	return fmt.Sprint(text), err
}

func length(_ *run, v []any) (any, error) {
	if text, ok := v[0].(string); ok {
		return whole(utf8.RuneCountInString(text)), nil
	}
	return whole(size(v[0]) - 1), nil
}

// contains fails, as == would, unless it finds the value or all elements are of its type.
func contains(r *run, v []any) (_ any, mismatch error) {
	for _, element := range v[0].([]any) {
		same, err := equal(r, element, v[1])
		if same || errors.Is(err, ErrCostly) {
			return same, err
		}
		mismatch = cmp.Or(mismatch, err)
	}
	return false, mismatch
}

func quantifier(all bool) func(*run, []any) (any, error) {
	return func(_ *run, v []any) (any, error) {
		result := all
		for _, element := range v[0].([]any) {
			if typeOf(element) != Bool {
				return nil, fatal{fmt.Errorf("an element is %s, and must be %s", typeOf(element), Bool)}
			}
			if element != all {
				result = !all
			}
		}
		return result, nil
	}
}

func concat(_ *run, lists []any) (any, error) {
	all := []any{}
	for _, list := range lists {
		all = append(all, list.([]any)...)
	}
	return all, nil
}

func flatten(r *run, into []any, v any) (_ []any, err error) {
	list, ok := v.([]any)
	if !ok {
		return append(into, v), nil
	}
	err = r.spend(1 + len(list))
	for i := 0; i < len(list) && err == nil; i++ {
		into, err = flatten(r, into, list[i])
	}
	return into, err
}

func listing(pick func(name string, v any) any) func(*run, []any) (any, error) {
	return func(_ *run, v []any) (any, error) {
		object, list := v[0].(map[string]any), []any{}
		for _, name := range sortedKeys(object) {
			list = append(list, pick(name, object[name]))
		}
		return list, nil
	}
}

func lookup(r *run, v []any) (any, error) {
	value, found, err := member(r, v[0].(map[string]any), v[1].(string))
	if !found {
		value = v[2]
	}
	return value, err
}

func fold(start *big.Rat, combine func(a, b *big.Rat) *big.Rat) func(*run, []any) (any, error) {
	return func(r *run, v []any) (any, error) {
		numbers, err := flatten(r, nil, v)
		result := start
		for i := 0; i < len(numbers) && err == nil; i++ {
			switch n := numbers[i]; {
			case typeOf(n) != Number:
				err = fatal{fmt.Errorf("an element is %s, and must be %s", typeOf(n), Number)}
			case result == nil:
				result = exact(n)
			default:
				result = combine(result, exact(n))
				err = r.spend(size(n) + size(result))
			}
		}
		if err == nil && result == nil {
			err = errors.New("the list is empty")
		}
		return result, err
	}
}

func extreme(sign int) func(a, b *big.Rat) *big.Rat {
	return func(a, b *big.Rat) *big.Rat {
		if b.Cmp(a) == sign {
			return b
		}
		return a
	}
}
