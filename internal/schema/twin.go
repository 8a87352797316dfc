package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// reader is all the subschemas that apply at one place in a value.
type reader struct {
	schemas []*jsonschema.Schema
	names   []string // the members that they mention
	nested  sync.Map // a name, elements{} or others{} → *reader
}

type (
	elements struct{}
	others   struct{}
)

func newReader(roots []*jsonschema.Schema) *reader {
	r := new(reader)
	all := &jsonschema.Schema{AllOf: roots}
	walk(all, inPlace, func(s *jsonschema.Schema) {
		if s == all {
			return
		}
		r.schemas = append(r.schemas, s)
		r.names = slices.AppendSeq(slices.AppendSeq(append(r.names, s.Required...), maps.Keys(s.Properties)), maps.Keys(s.DependentSchemas))
		r.names = slices.AppendSeq(r.names, maps.Keys(s.Dependencies))
		for name, required := range s.DependentRequired {
			r.names = append(append(r.names, name), required...)
		}
	})
	slices.Sort(r.names)
	r.names = slices.Compact(r.names)
	return r
}

// at returns the reader one level down. Those near the top are kept.
func (r *reader) at(key any, depth int) *reader {
	if known, ok := r.nested.Load(key); ok {
		return known.(*reader)
	}
	var roots []*jsonschema.Schema
	for _, s := range r.schemas {
		if name, isName := key.(string); isName && s.Properties[name] != nil {
			roots = append(roots, s.Properties[name])
		} else if key == any(elements{}) {
			roots = append(roots, forElements(s)...)
		} else {
			roots = append(roots, forOthers(s)...)
		}
	}
	next := newReader(roots)
	if depth < 4 {
		r.nested.Store(key, next)
	}
	return next
}

// TwinError is a key that some servers would read as another.
type TwinError struct{ Key, Of string }

func (e *TwinError) Error() string {
	return fmt.Sprintf("the key %.100q differs from %.100q only by case", e.Key, e.Of)
}

// FindTwin returns a *TwinError if a decoded value has a key that differs only
// by case from one that the schema mentions in the same place. The schema
// would not see that member, and a server that ignores case would.
func (s *Schema) FindTwin(v any) error { return s.reader().findTwin(v, 0) }

func (r *reader) findTwin(v any, depth int) error {
	if len(r.schemas) == 0 {
		return nil
	}
	switch v := v.(type) {
	case []any:
		each := r.at(elements{}, depth)
		for _, element := range v {
			if err := each.findTwin(element, depth+1); err != nil {
				return err
			}
		}
	case map[string]any:
		for name, member := range v {
			_, named := slices.BinarySearch(r.names, name)
			if !named {
				if i := slices.IndexFunc(r.names, func(known string) bool { return strings.EqualFold(known, name) }); i >= 0 {
					return &TwinError{name, r.names[i]}
				}
			}
			switch member.(type) {
			case []any, map[string]any:
				var key any = others{}
				if named {
					key = name
				}
				if err := r.at(key, depth).findTwin(member, depth+1); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
