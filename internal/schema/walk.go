package schema

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// walk visits, once each, the schemas that can be reached from s along next.
func walk(s *jsonschema.Schema, next func(*jsonschema.Schema) []*jsonschema.Schema, visit func(*jsonschema.Schema)) {
	seen := map[*jsonschema.Schema]bool{nil: true}
	for queue := []*jsonschema.Schema{s}; len(queue) > 0; {
		if s, queue = queue[0], queue[1:]; !seen[s] {
			seen[s] = true
			queue = append(queue, next(s)...)
			visit(s)
		}
	}
}

// inPlace returns the subschemas that apply to the same value as s.
func inPlace(s *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, []*jsonschema.Schema{s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else})
	if s.DynamicRef != nil {
		all = append(all, s.DynamicRef.Ref)
	}
	for _, dependency := range s.Dependencies {
		all = append(all, schemasIn(dependency)...)
	}
	return slices.AppendSeq(all, maps.Values(s.DependentSchemas))
}

// forElements returns the subschemas that may apply to an element of an array.
func forElements(s *jsonschema.Schema) []*jsonschema.Schema {
	return slices.Concat(s.PrefixItems, schemasIn(s.Items), schemasIn(s.AdditionalItems), []*jsonschema.Schema{s.Items2020, s.Contains, s.UnevaluatedItems})
}

// forOthers returns the subschemas that may apply to a member that s does not name.
func forOthers(s *jsonschema.Schema) []*jsonschema.Schema {
	return slices.AppendSeq(append(schemasIn(s.AdditionalProperties), s.UnevaluatedProperties), maps.Values(s.PatternProperties))
}

func subschemas(s *jsonschema.Schema) []*jsonschema.Schema {
	return slices.AppendSeq(slices.Concat(inPlace(s), forElements(s), forOthers(s), []*jsonschema.Schema{s.PropertyNames}), maps.Values(s.Properties))
}

func schemasIn(v any) []*jsonschema.Schema {
	if s, ok := v.(*jsonschema.Schema); ok {
		return []*jsonschema.Schema{s}
	}
	list, _ := v.([]*jsonschema.Schema)
	return list
}
