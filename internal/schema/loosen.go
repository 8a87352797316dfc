package schema

import (
	"regexp"
	"slices"

	"gatehouse/internal/mcp"
)

var (
	descriptive = []string{"$schema", "title", "description", "type", "properties", "items", "allOf", "anyOf", "$ref", "$defs", "definitions"}
	plainRef    = regexp.MustCompile(`^#(/(\$defs|definitions)/[^/]+)?$`)
)

// Loosen returns a schema that still describes names and types, and accepts
// what is left of a fitting value after members and elements are taken out and
// text and numbers are masked.
func Loosen(text mcp.Raw) mcp.Raw {
	hasIDs := false // they would change what a reference points to
	rewrite(text, nil, func(s mcp.Object, via []string) mcp.Object {
		hasIDs = hasIDs || len(via) > 0 && (s.Has("$id") || s.Has("id"))
		return s
	})
	return rewrite(text, nil, func(s mcp.Object, _ []string) mcp.Object {
		if s.Has("oneOf") && !s.Has("anyOf") {
			s = s.With("anyOf", s.Get("oneOf"))
		}
		if s.Has("prefixItems") || s.Get("items").Kind() == '[' { // positions may shift
			s = s.Without("items")
		}
		if hasIDs || !plainRef.MatchString(s.Text("$ref")) {
			s = s.Without("$ref")
		}
		types := s.Array("type")
		if s.Get("type").Kind() == '"' {
			types = []mcp.Raw{s.Get("type")}
		}
		has := func(name string) bool {
			return slices.ContainsFunc(types, func(t mcp.Raw) bool { return mcp.Unquote(t) == name })
		}
		if (has("number") || has("integer")) && !has("string") {
			s = s.With("type", mcp.Array(append(types, mcp.Quote("string"))))
		}
		return slices.DeleteFunc(s, func(m mcp.Member) bool { return !slices.Contains(descriptive, m.Name) })
	})
}

// annotations are the keywords that constrain nothing by themselves, and that references may point into.
var annotations = slices.Concat(prose, []string{"$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$defs", "definitions", "default"})

// Admit returns a schema that also accepts an object whose one member has the
// given name. Properties and definitions stay where they are.
func Admit(text mcp.Raw, member string) mcp.Raw {
	var kept, moved mcp.Object
	closed := false
	for _, m := range mcp.AsObject(text) {
		switch {
		case m.Name == "additionalProperties" || m.Name == "unevaluatedProperties":
			kept, closed = append(kept, m), closed || string(m.Value) != "true" && string(m.Value) != "{}"
		case m.Name == "type" && mcp.Unquote(m.Value) == "object", m.Name == "properties", slices.Contains(annotations, m.Name), !slices.Contains(Keywords, m.Name):
			kept = append(kept, m)
		default:
			moved = append(moved, m)
		}
	}
	if closed {
		kept = kept.With("properties", kept.Object("properties").With(member, mcp.Raw(`{"type":"object"}`)).JSON())
	}
	if moved != nil {
		alone := mcp.Object{{Name: "type", Value: mcp.Quote("object")}, {Name: "required", Value: mcp.Array([]mcp.Raw{mcp.Quote(member)})}}
		kept = kept.With("anyOf", mcp.Array([]mcp.Raw{moved.JSON(), alone.JSON()}))
	}
	if !closed && moved == nil {
		return text
	}
	return kept.JSON()
}
