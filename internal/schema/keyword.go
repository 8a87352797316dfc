package schema

import (
	"slices"

	"gatehouse/internal/mcp"
)

// The keywords whose values are schemas, by how they hold them.
var (
	holdsOne = []string{
		"items", "additionalItems", "unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties",
		"propertyNames", "not", "if", "then", "else", "contentSchema",
	}
	holdsList  = []string{"allOf", "anyOf", "oneOf", "prefixItems", "items"}
	holdsNamed = []string{"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
)

// rewrite applies change to each subschema of a schema's text, innermost
// first, and then to the schema. Via lists the keywords that led there.
func rewrite(text mcp.Raw, via []string, change func(s mcp.Object, via []string) mcp.Object) mcp.Raw {
	s := mcp.AsObject(text)
	if s == nil {
		return text
	}
	for i, m := range s {
		via := append(slices.Clip(via), m.Name)
		switch {
		case m.Value.Kind() == '[' && slices.Contains(holdsList, m.Name):
			list := mcp.AsArray(m.Value)
			for j := range list {
				list[j] = rewrite(list[j], via, change)
			}
			s[i].Value = mcp.Array(list)
		case slices.Contains(holdsOne, m.Name):
			s[i].Value = rewrite(m.Value, via, change)
		case m.Value.Kind() == '{' && slices.Contains(holdsNamed, m.Name):
			named := mcp.AsObject(m.Value)
			for j := range named {
				named[j].Value = rewrite(named[j].Value, via, change)
			}
			s[i].Value = named.JSON()
		}
	}
	return change(s, via).JSON()
}

var prose = []string{"title", "description", "$comment", "examples"}

// WithoutProse returns a schema's text less the keywords that only describe.
func WithoutProse(text mcp.Raw) mcp.Raw {
	return rewrite(text, nil, func(s mcp.Object, _ []string) mcp.Object {
		if required := s.Array("required"); required != nil { // some servers list them in no fixed order
			slices.SortFunc(required, slices.Compare)
			s = s.With("required", mcp.Array(required))
		}
		return s.Without(prose...)
	})
}
