package offload

import (
	"fmt"
	"slices"
	"strings"

	"gatehouse/internal/mcp"
)

// Bounds that keep a shape small, whatever it describes.
const (
	maxDepth       = 512 // of JSON inside text, which no limit has been applied to yet
	deepestShape   = 8
	mostKeys       = 40  // of one object
	sampledItems   = 200 // of one array; the rest are only counted
	mostShapeNodes = 4000
)

// shape is what the values seen in one place of a document have in common.
type shape struct {
	scalars []string // their types
	sample  mcp.Raw  // the first short number or string

	isObject bool
	keys     []key
	mostKeys int // in any one of the objects

	isArray           bool
	items             *shape
	shortest, longest int

	sequence bool // the array is values that follow one another, as in JSON Lines
}

type key struct {
	name  string
	shape *shape
}

// isContainer reports whether text starts as an object or an array does.
func isContainer(text mcp.Raw) bool { return text.Kind() == '{' || text.Kind() == '[' }

// shapeOf returns nil unless text is an object or an array, or several values
// of which the first is one.
func shapeOf(text []byte) *shape {
	if !isContainer(text) {
		return nil
	}
	all, room := &shape{isArray: true, sequence: true, items: &shape{}}, mostShapeNodes
	err := mcp.Walk(text, maxDepth, func(c *mcp.Cursor) {
		for ; c.Kind() != 0; all.longest++ {
			all.addItem(c, all.longest, deepestShape, &room)
		}
	})
	if err != nil {
		return nil
	}
	if all.shortest = all.longest; all.longest == 1 {
		return all.items
	}
	return all
}

func (s *shape) addItem(c *mcp.Cursor, index, depth int, room *int) {
	if index < sampledItems {
		s.items.add(c, depth, room)
	} else {
		c.Value()
	}
}

// add consumes a value. Room is how many more keys the whole shape may have.
func (s *shape) add(c *mcp.Cursor, depth int, room *int) {
	n := 0
	switch kind := c.Kind(); {
	case kind == '{' && depth > 0:
		c.Members(func(name []byte) { s.addMember(c, name, depth-1, room); n++ })
		s.isObject, s.mostKeys = true, max(s.mostKeys, n)
	case kind == '[' && depth > 0:
		first := !s.isArray
		if first {
			s.isArray, s.items = true, &shape{}
		}
		c.Elements(func() { s.addItem(c, n, depth-1, room); n++ })
		if s.longest = max(s.longest, n); first || n < s.shortest {
			s.shortest = n
		}
	default:
		v := c.Value()
		name := typeNames[byte(v.Kind())]
		if !slices.Contains(s.scalars, name) {
			s.scalars = append(s.scalars, name)
		}
		if s.sample == nil && len(v) <= 24 && (name == "number" || name == "string" && !slices.Contains(v, '\\')) {
			s.sample = v
		}
	}
}

var typeNames = map[byte]string{'"': "string", '0': "number", 't': "boolean", 'f': "boolean", 'n': "null", '{': "object", '[': "array"}

func (s *shape) addMember(c *mcp.Cursor, name []byte, depth int, room *int) {
	i := slices.IndexFunc(s.keys, func(k key) bool { return k.name == string(name) })
	if i < 0 {
		if len(s.keys) == mostKeys || *room == 0 || len(name) > 100 {
			c.Value()
			return
		}
		i, s.keys, *room = len(s.keys), append(s.keys, key{string(name), &shape{}}), *room-1
	}
	s.keys[i].shape.add(c, depth, room)
}

// describe returns the fullest account that takes at most size bytes as a JSON
// string, such as {total: number, rows: [500 × {id: number, note: string|null}]}.
func (s *shape) describe(size int) string {
	for _, limit := range [][2]int{{8, mostKeys}, {5, mostKeys}, {4, mostKeys}, {3, mostKeys}, {4, 12}, {3, 12}, {2, mostKeys}, {3, 4}, {1, mostKeys}, {1, 8}} {
		if text := s.spell(limit[0], limit[1]); len(mcp.Quote(text)) <= size {
			return text
		}
	}
	return s.spell(1, 0)
}

func (s *shape) spell(depth, keys int) string {
	var kinds []string
	if s.isObject {
		var members []string
		if depth > 0 {
			for _, k := range s.keys[:min(keys, len(s.keys))] {
				name := k.name
				if !plainName(name) {
					name = string(mcp.Quote(name))
				}
				members = append(members, name+": "+k.shape.spell(depth-1, keys))
			}
		}
		if more := max(s.mostKeys, len(s.keys)) - len(members); more > 0 {
			members = append(members, fmt.Sprintf("… %d keys", more))
		}
		kinds = append(kinds, "{"+strings.Join(members, ", ")+"}")
	}
	switch {
	case !s.isArray:
	case s.longest == 0:
		kinds = append(kinds, "[]")
	case s.shortest == s.longest:
		kinds = append(kinds, fmt.Sprintf("[%d × %s]", s.longest, s.items.spell(depth-1, keys)))
	default:
		kinds = append(kinds, fmt.Sprintf("[%d–%d × %s]", s.shortest, s.longest, s.items.spell(depth-1, keys)))
	}
	return strings.Join(append(kinds, s.scalars...), "|")
}
