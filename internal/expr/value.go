package expr

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"gatehouse/internal/mcp"
)

// Type is a set of the types that a value may have.
type Type uint8

// The types. Beside what mcp.Decode gives, a number may be a *big.Rat, and
// there are time.Time and time.Duration.
const (
	Null Type = 1 << iota
	Bool
	Number
	String
	List
	Object
	Time
	Duration

	Any Type = 1<<iota - 1
)

func (t Type) String() string {
	var names []string
	for i, name := range []string{"null", "true or false", "a number", "text", "a list", "an object", "a time", "a duration"} {
		if t&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

func typeOf(v any) Type {
	switch v.(type) {
	case bool:
		return Bool
	case json.Number, *big.Rat:
		return Number
	case string:
		return String
	case []any:
		return List
	case map[string]any:
		return Object
	case time.Time:
		return Time
	case time.Duration:
		return Duration
	}
	return Null
}

// exact returns a number's value, which must not be changed.
func exact(v any) *big.Rat {
	if r, ok := v.(*big.Rat); ok {
		return r
	}
	text := string(v.(json.Number))
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return new(big.Rat).SetInt64(n)
	}
	r, _ := new(big.Rat).SetString(text)
	return r
}

func whole(n int) any { return json.Number(strconv.Itoa(n)) }

// spell writes a number in full, or to 30 places if it has no end.
func spell(v any) string {
	r := exact(v)
	places, ends := r.FloatPrec()
	if !ends {
		places = 30
	}
	return r.FloatString(places)
}

// plain turns a value into one that JSON can hold. Equal numbers are spelled alike.
func plain(r *run, v any) (_ any, err error) {
	if err := r.spend(size(v)); err != nil {
		return nil, err
	}
	switch v := v.(type) {
	case json.Number, *big.Rat:
		return json.Number(spell(v)), nil
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano), nil
	case time.Duration:
		return v.String(), nil
	case []any:
		list := make([]any, len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			list[i], err = plain(r, v[i])
		}
		return list, err
	case map[string]any:
		object := make(map[string]any, len(v))
		for name, member := range v {
			if object[name], err = plain(r, member); err != nil {
				break
			}
		}
		return object, err
	}
	return v, nil
}

// Encode returns what Expr.Value gave as JSON, with members in a fixed order.
func Encode(v any) mcp.Raw {
	text, _ := json.Marshal(v) //nolint:errchkjson // it holds only JSON's own types
	return text
}

// size is the steps that it takes to pass over the top level of a value.
func size(v any) int {
	switch v := v.(type) {
	case string:
		return 1 + len(v)/64
	case json.Number:
		if strings.ContainsAny(string(v), "eE") {
			return 64
		}
		return 1 + len(v)/8
	case *big.Rat:
		words := (v.Num().BitLen() + v.Denom().BitLen()) / 64
		return 1 + words*words/16
	case []any:
		return 1 + len(v)
	case map[string]any:
		return 1 + len(v)
	}
	return 1
}

func literal(v cty.Value) any {
	switch {
	case v.IsNull():
		return nil
	case v.Type() == cty.Bool:
		return v.True()
	case v.Type() == cty.Number:
		return exact(json.Number(v.AsBigFloat().Text('g', -1)))
	}
	return v.AsString()
}

// compare orders two numbers, times or durations.
func compare(a, b any) (int, error) {
	switch ta, tb := typeOf(a), typeOf(b); {
	case ta != tb:
		return 0, fatal{fmt.Errorf("%s is compared with %s", ta, tb)}
	case ta == Time:
		return a.(time.Time).Compare(b.(time.Time)), nil
	case ta == Duration:
		return cmp.Compare(a.(time.Duration), b.(time.Duration)), nil
	}
	return exact(a).Cmp(exact(b)), nil
}

// equal fails for values of different types, since "5" != 5 would let through
// what a server then reads as 5.
func equal(r *run, a, b any) (bool, error) {
	if err := r.spend(min(size(a), size(b))); err != nil {
		return false, err
	}
	if ta, tb := typeOf(a), typeOf(b); ta != tb || ta&(Number|Time|Duration) != 0 {
		order, err := compare(a, b)
		return err == nil && order == 0, err
	}
	switch a := a.(type) {
	case []any:
		b := b.([]any)
		same, err := len(a) == len(b), error(nil)
		for i := 0; same && i < len(a); i++ {
			same, err = equal(r, a[i], b[i])
		}
		return same, err
	case map[string]any:
		b := b.(map[string]any)
		for _, name := range sortedKeys(a) {
			other, found, err := member(r, b, name)
			if found && err == nil {
				found, err = equal(r, a[name], other)
			}
			if !found || err != nil {
				return false, err
			}
		}
		return len(a) == len(b), nil
	}
	return a == b, nil
}

// member looks a name up. It fails, past catching, if a key differs from the
// name only by case, since some servers would read that key in its place.
func member(r *run, object map[string]any, name string) (v any, found bool, _ error) {
	for key := range object {
		if key != name && strings.EqualFold(key, name) {
			return nil, false, fatal{fmt.Errorf("the key %.100q differs from %.100q only by case", key, name)}
		}
	}
	v, found = object[name]
	return v, found, r.spend(1 + len(object)/4)
}
