package offload

import "gatehouse/internal/mcp"

// node is a JSON value, or at the root several that count as an array.
type node struct {
	raw      mcp.Raw
	sequence bool
}

func parseDocument(text []byte) (node, error) {
	root, count := node{}, 0
	err := mcp.Walk(text, maxDepth, func(c *mcp.Cursor) {
		for ; c.Kind() != 0; count++ {
			root.raw = c.Value()
		}
	})
	if err != nil || count == 0 {
		return root, advise("This text is not JSON, so a path does not apply. Search it with a pattern, or page through it with offset.")
	}
	if count > 1 {
		root = node{text, true}
	}
	return root, nil
}

func (n node) isArray() bool { return n.sequence || n.raw.Kind() == '[' }

// children calls each in order. In an object the index is -1.
func (n node) children(each func(name []byte, index int, child node)) {
	if !n.sequence && !isContainer(n.raw) {
		return
	}
	_ = mcp.Walk(n.raw, maxDepth, func(c *mcp.Cursor) { // parseDocument has checked it
		index := 0
		element := func() { each(nil, index, node{raw: c.Value()}); index++ }
		switch {
		case n.sequence:
			for c.Kind() != 0 {
				element()
			}
		case n.isArray():
			c.Elements(element)
		default:
			c.Members(func(name []byte) { each(name, -1, node{raw: c.Value()}) })
		}
	})
}

func (n node) length() (count int) {
	n.children(func([]byte, int, node) { count++ })
	return count
}

// decode returns the value as a filter needs it. A huge number is only compared.
func (n node) decode() any {
	if !n.sequence {
		v, _ := mcp.Decode(n.raw)
		return v
	}
	var values []any
	n.children(func(_ []byte, _ int, child node) { values = append(values, child.decode()) })
	return values
}
