package schema

import (
	"fmt"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"gatehouse/internal/mcp"
)

// typed lists the keywords that say nothing about a value of another type.
var typed = []struct {
	name     string
	keywords []string
}{
	{"number", []string{"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}},
	{"string", []string{"pattern", "minLength", "maxLength", "format"}},
	{"array", []string{"items", "prefixItems", "contains", "minContains", "maxContains", "minItems", "maxItems", "uniqueItems", "unevaluatedItems"}},
	{"object", []string{
		"properties", "required", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames",
		"minProperties", "maxProperties", "dependentRequired", "dependentSchemas",
	}},
}

// Keywords lists what a grant's schema may use.
var Keywords = func() []string {
	all := slices.Concat(prose, []string{"type", "enum", "const", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "$schema", "$ref", "$defs", "definitions", "default"})
	for _, t := range typed {
		all = append(all, t.keywords...)
	}
	return all
}()

// UnknownKeywordError is a keyword that a validator would ignore.
type UnknownKeywordError struct{ Keyword string }

func (e *UnknownKeywordError) Error() string {
	return fmt.Sprintf("%q is not a keyword of JSON Schema", e.Keyword)
}

// Rule compiles a grant's schema, more strictly than JSON Schema asks, since a
// slip would let calls through: an unknown keyword or format is an error,
// formats are checked, and a keyword such as maximum implies its type.
func Rule(text mcp.Raw) (_ *Schema, err error) {
	if text.Kind() != '{' {
		return nil, fmt.Errorf("it must be an object, not %.40s", []byte(text))
	}
	text = rewrite(text, nil, func(s mcp.Object, via []string) mcp.Object {
		var implied []mcp.Raw
		for _, t := range typed {
			if slices.ContainsFunc(t.keywords, s.Has) {
				implied = append(implied, mcp.Quote(t.name))
			}
		}
		for _, m := range s {
			if !slices.Contains(Keywords, m.Name) {
				err = &UnknownKeywordError{m.Name}
			}
		}
		// Under these, to fit less is to be allowed more.
		if negated := slices.Contains(via, "not") || slices.Contains(via, "if"); negated || implied == nil || s.Has("type") {
			return s
		}
		return s.With("type", mcp.Array(implied))
	})
	if err != nil {
		return nil, err
	}
	doc, err := mcp.Decode(text)
	if err != nil {
		return nil, err
	}
	strict := func(c *jsonschema.Compiler) {
		c.AssertFormat()
		c.UseRegexpEngine(ecmaRegexp)
	}
	rewrite(text, nil, func(s mcp.Object, _ []string) mcp.Object {
		if name := s.Text("format"); name != "" {
			if alone, _ := compile(map[string]any{"format": name}, strict); alone == nil || alone.Format == nil {
				err = fmt.Errorf("%q is not a format of JSON Schema", name)
			}
		}
		return s
	})
	if err != nil {
		return nil, err
	}
	return build(text, func() (*jsonschema.Schema, error) { return compile(doc, strict) })
}
