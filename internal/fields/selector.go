package fields

import (
	"slices"

	"github.com/theory/jsonpath/spec"

	"gatehouse/internal/mcp"
)

// place is where a child stands in its parent.
type place struct {
	name   []byte
	index  int // -1 in an object
	length int // of the array, if countsFromEnd
}

func countsFromEnd(p position) bool {
	return len(p.rest) > 0 && slices.ContainsFunc(p.rest[0].Selectors(), func(s spec.Selector) bool {
		i, isIndex := s.(spec.Index)
		_, isSlice := s.(spec.SliceSelector)
		return isSlice || isIndex && i < 0
	})
}

func (w *walker) selects(c *mcp.Cursor, selector spec.Selector, at place) bool {
	switch s := selector.(type) {
	case spec.Name:
		return at.index < 0 && string(at.name) == string(s)
	case spec.WildcardSelector:
		return true
	case spec.Index:
		return at.index >= 0 && (at.index == int(s) || s < 0 && at.index == at.length+int(s))
	case spec.SliceSelector:
		lower, upper := s.Bounds(at.length)
		if s.Step() > 0 {
			return lower <= at.index && at.index < upper && (at.index-lower)%s.Step() == 0
		}
		return s.Step() < 0 && lower < at.index && at.index <= upper && (upper-at.index)%s.Step() == 0
	case *spec.FilterSelector:
		node, _ := mcp.Decode(c.Peek()) // the walk reports bad syntax, and a huge number is only compared
		return s.Eval(node, w.root)
	}
	return false
}

func (f Filter) readsRoot() bool {
	return slices.ContainsFunc(f, func(group []*List) bool {
		return slices.ContainsFunc(group, func(l *List) bool { return l.readsRoot })
	})
}
