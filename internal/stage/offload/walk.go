package offload

import (
	"context"
	"slices"
	"unsafe"

	"github.com/theory/jsonpath/spec"
)

// walker follows a JSONPath through the bytes of a document. Decoding it for
// the library would take many times its size, and lose the order of members.
type walker struct {
	ctx      context.Context
	text     []byte
	root     any  // decoded, if a filter refers to $
	singular bool // the path names one value: if that is an array, its elements are the items
	found    selection
	err      error
}

func (w *walker) stopped() bool {
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	return w.err != nil
}

// walk finds what the segments select from n, in the order of RFC 9535.
func (w *walker) walk(n node, segments []*spec.Segment) {
	if w.stopped() {
		return
	}
	if len(segments) == 0 {
		w.arrive(n)
		return
	}
	for _, selector := range segments[0].Selectors() {
		w.pick(n, selector, func(child node) { w.walk(child, segments[1:]) })
	}
	if segments[0].IsDescendant() {
		n.children(func(_ []byte, _ int, child node) {
			if isContainer(child.raw) {
				w.walk(child, segments)
			}
		})
	}
}

func (w *walker) arrive(n node) {
	if w.singular && n.isArray() {
		n.children(func(_ []byte, _ int, child node) { w.add(child) })
		return
	}
	w.found.lone = w.singular
	w.add(n)
}

var errTooMany = advise("The path selects more than %d items. Narrow it with a slice such as [0:1000], or with a filter.", mostSpans)

func (w *walker) add(n node) {
	if len(w.found.spans) == mostSpans {
		w.err = errTooMany
		return
	}
	// Every node is a piece of the text, so its address gives its place.
	at := uintptr(unsafe.Pointer(&n.raw[0])) - uintptr(unsafe.Pointer(&w.text[0]))
	w.found.spans = append(w.found.spans, span{int64(at), int64(len(n.raw))})
}

func (w *walker) pick(n node, selector spec.Selector, each func(node)) {
	if w.stopped() {
		return
	}
	where := func(selected func(name []byte, index int, child node) bool) {
		n.children(func(name []byte, index int, child node) {
			if selected(name, index, child) {
				each(child)
			}
		})
	}
	switch s := selector.(type) {
	case spec.WildcardSelector:
		where(func([]byte, int, node) bool { return true })
	case *spec.FilterSelector:
		where(func(_ []byte, _ int, child node) bool { return !w.stopped() && s.Eval(child.decode(), w.root) })
	case spec.Name:
		if !n.isArray() {
			pickName(n, string(s), each)
		}
	case spec.Index:
		if wanted := int(s); n.isArray() {
			if wanted < 0 {
				wanted += n.length()
			}
			where(func(_ []byte, index int, _ node) bool { return index == wanted })
		}
	case spec.SliceSelector:
		if n.isArray() {
			w.pickSlice(n, s, each)
		}
	}
}

// pickName takes the last of several members with one name, as most parsers do.
func pickName(n node, wanted string, each func(node)) {
	var last node
	n.children(func(name []byte, _ int, child node) {
		if string(name) == wanted {
			last = child
		}
	})
	if last.raw != nil {
		each(last)
	}
}

func (w *walker) pickSlice(n node, s spec.SliceSelector, each func(node)) {
	lower, upper := s.Bounds(n.length())
	var backward []node
	n.children(func(_ []byte, i int, child node) {
		switch step := s.Step(); {
		case step > 0 && lower <= i && i < upper && (i-lower)%step == 0:
			each(child)
		case step < 0 && lower < i && i <= upper && (upper-i)%step == 0:
			if len(backward) == mostSpans {
				w.err = errTooMany
				return
			}
			backward = append(backward, child)
		}
	})
	for _, child := range slices.Backward(backward) {
		each(child)
	}
}
