// Package fields cuts a JSON value down to what RFC 9535 JSONPaths select. What
// is kept stays where it was, with its bytes.
package fields

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/theory/jsonpath/spec"

	"gatehouse/internal/mcp"
)

// List is one allowlist: it shows what any of its paths selects.
type List struct {
	paths [][]*spec.Segment
	text  []string

	readsRoot bool // a filter expression may refer to $
}

// Parse reads the paths of a list.
func Parse(paths []string) (*List, error) {
	l := &List{text: paths}
	for _, text := range paths {
		p, err := ParsePath(text)
		if err != nil {
			return nil, fmt.Errorf("%q is not a JSONPath, such as \"$.items[*].name\": %s", text, strings.TrimPrefix(err.Error(), "jsonpath: "))
		}
		l.paths, l.readsRoot = append(l.paths, p.Query().Segments()), l.readsRoot || strings.Count(text, "$") > 1
	}
	return l, nil
}

var costlyFilter = regexp.MustCompile(`(?s)\?.*(\$|\.\.|\*|\?|\w\()`)

// Costly reports whether the list's time can grow faster than the value that it filters.
func (l *List) Costly() bool {
	return len(l.text) > 200 || slices.ContainsFunc(l.text, func(path string) bool { return len(path) > 500 || costlyFilter.MatchString(path) })
}

// Filter shows a value if, in one of its groups, every list does.
type Filter [][]*List

func (f Filter) String() string {
	var groups []string
	for _, group := range f {
		var lists []string
		for _, l := range group {
			lists = append(lists, "["+strings.Join(l.text, ", ")+"]")
		}
		groups = append(groups, strings.Join(lists, " within "))
	}
	return strings.Join(groups, ", and ")
}

// Apply returns what the filter leaves of v. It reports false if v is not
// JSON, or is a lone value that is not shown.
func (f Filter) Apply(v mcp.Raw, maxDepth int) (mcp.Raw, bool) {
	w := walker{filter: f, out: make([]byte, 0, min(len(v), 4096)), open: make([]position, 0, 32)}
	for _, group := range f {
		for _, l := range group {
			for _, path := range l.paths {
				w.open = append(w.open, position{l, path, true})
			}
		}
	}
	if f.readsRoot() {
		if w.root, _ = mcp.Decode(v); w.root == nil && v.Kind() != 'n' {
			return nil, false
		}
	}
	var kept bool
	err := mcp.Walk(v, maxDepth, func(c *mcp.Cursor) { kept = w.value(c, 0, true) })
	return w.out, kept && err == nil
}

// position is how far one path has come.
type position struct {
	list  *List
	rest  []*spec.Segment // none left: this value is selected, with all that is in it
	named bool            // the last step picked this very value, so it is kept even if it ends up empty
}

func arrived(p position) bool   { return len(p.rest) == 0 }
func anywhere(position) bool    { return true }
func pickedOut(p position) bool { return p.named }

type walker struct {
	filter Filter
	root   any        // the whole value, if a filter expression needs it
	open   []position // a stack: those of the current value are on top
	out    []byte
}

func (w *walker) shows(open []position, counts func(position) bool) bool {
groups:
	for _, group := range w.filter {
		for _, l := range group {
			if !slices.ContainsFunc(open, func(p position) bool { return p.list == l && counts(p) }) {
				continue groups
			}
		}
		return true
	}
	return false
}

// value consumes a value whose positions start at from, and reports whether it wrote anything.
func (w *walker) value(c *mcp.Cursor, from int, isRoot bool) bool {
	open, kind := w.open[from:], c.Kind()
	switch {
	case len(open) > 0 && w.shows(open, arrived):
		w.out = append(w.out, c.Value()...)
		return true
	case kind != '{' && kind != '[' || !isRoot && !w.shows(open, anywhere):
		c.Value()
		return false
	}
	w.out = append(w.out, kind)
	start, top := len(w.out), len(w.open)
	child := func(at place) {
		mark := len(w.out)
		for _, p := range open {
			w.step(c, p, top, at)
		}
		if len(w.open) == top {
			c.Value()
			return
		}
		if mark > start {
			w.out = append(w.out, ',')
		}
		if kind == '{' {
			w.out = append(mcp.AppendQuote(w.out, at.name), ':')
		}
		if !w.value(c, top, false) {
			w.out = w.out[:mark]
		}
		w.open = w.open[:top]
	}
	if kind == '{' {
		c.Members(func(name []byte) { child(place{name: name, index: -1}) })
	} else {
		var at place
		if slices.ContainsFunc(open, countsFromEnd) {
			at.length = len(mcp.AsArray(c.Peek()))
		}
		c.Elements(func() { child(at); at.index++ })
	}
	filled := len(w.out) > start
	w.out = append(w.out, kind+2) // in ASCII each closer stands two after its opener
	return filled || isRoot || w.shows(open, pickedOut)
}

// step pushes where p stands in the child that is next.
func (w *walker) step(c *mcp.Cursor, p position, top int, at place) {
	push := func(rest []*spec.Segment, named bool) {
		for i, q := range w.open[top:] { // descendant segments can reach one place by many ways
			if q.list == p.list && len(q.rest) == len(rest) && (len(rest) == 0 || q.rest[0] == rest[0]) {
				w.open[top+i].named = q.named || named
				return
			}
		}
		w.open = append(w.open, position{p.list, rest, named})
	}
	if arrived(p) {
		push(nil, true)
		return
	}
	segment := p.rest[0]
	if segment.IsDescendant() {
		push(p.rest, false)
	}
	for _, selector := range segment.Selectors() {
		if w.selects(c, selector, at) {
			// A name that only a wildcard matched is itself data, and goes if nothing under it is shown.
			_, byName := selector.(spec.Name)
			push(p.rest[1:], p.named && !segment.IsDescendant() && (byName || at.index >= 0))
		}
	}
}
