package fields

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/registry"
	"github.com/theory/jsonpath/spec"
)

// ParsePath reads a JSONPath whose filters compare numbers exactly. The library
// compares them as float64, which takes an id above 2^53 for its neighbors.
func ParsePath(text string) (*jsonpath.Path, error) {
	path, err := jsonpath.Parse(text) // as it was written, so that errors point into it and only standard functions pass
	if err != nil || !strings.ContainsAny(text, "=<>") {
		return path, err
	}
	return exactParser().Parse(withExactComparisons(text))
}

var exactParser = sync.OnceValue(func() *jsonpath.Parser {
	functions := registry.New()
	// Neither name is taken, so neither can fail.
	_ = functions.Register("number", spec.FuncValue, areValues, func(args []spec.PathValue) spec.PathValue {
		return spec.Value(json.Number(valueOf(args[0]).(string)))
	})
	_ = functions.Register("compare", spec.FuncLogical, areValues, func(args []spec.PathValue) spec.PathValue {
		return spec.Logical(holds(valueOf(args[0]), valueOf(args[1]).(string), valueOf(args[2])))
	})
	return jsonpath.NewParser(jsonpath.WithRegistry(functions))
})

func areValues(args []spec.FuncExprArg) error {
	if slices.ContainsFunc(args, func(arg spec.FuncExprArg) bool { return !arg.ConvertsTo(spec.FuncValue) }) {
		return errors.New("only single values can be compared")
	}
	return nil
}

// nothing is what a query that selects no value gives. It equals only itself.
type nothing struct{}

func valueOf(arg spec.PathValue) any {
	if v, _ := arg.(*spec.ValueType); v != nil {
		return v.Value()
	}
	return nothing{}
}

var pathToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[=!<>]=|&&|\|\||.`)
})

// withExactComparisons turns each @.id==7 of a valid path into compare(@.id,'==',number('7')).
// It works on the text, since the library does not show the parts of a comparison.
func withExactComparisons(path string) string {
	type level struct {
		operand   int  // where in out the current one starts
		comparing bool // it is the right one
	}
	var out []byte
	levels := []level{{}} // one for each open bracket
	wrap := func(l *level, before, after string) {
		operand := strings.Trim(string(out[l.operand:]), " \t\r\n")
		if strings.IndexAny(operand, "-0123456789") == 0 {
			operand = "number('" + operand + "')"
		}
		out = append(out[:l.operand], before+operand+after...)
	}
	for _, token := range pathToken().FindAllString(path, -1) {
		l := &levels[len(levels)-1]
		switch token {
		case "==", "!=", "<", "<=", ">", ">=":
			wrap(l, "compare(", ",'"+token+"',")
			*l = level{len(out), true}
		case "?", "&&", "||", ",", ")", "]":
			if l.comparing {
				wrap(l, "", ")")
			}
			out = append(out, token...)
			if *l = (level{operand: len(out)}); token == ")" || token == "]" {
				levels = levels[:len(levels)-1]
			}
		case "(", "[":
			out = append(out, token...)
			levels = append(levels, level{operand: len(out)})
		default:
			out = append(out, token...)
		}
	}
	return string(out)
}
