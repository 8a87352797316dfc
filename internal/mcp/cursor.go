package mcp

import (
	"encoding/json"
	"errors"
	"math"
	"strings"
)

// Cursor steps through one JSON value in a single pass, checking its syntax on
// the way. After a mistake its methods do nothing.
type Cursor struct {
	s   *scanner
	err error
}

// Walk calls read, which must consume one value, and returns the first mistake in v.
func Walk(v Raw, maxDepth int, read func(*Cursor)) error {
	c := Cursor{s: newSplitter(v)}
	defer c.s.release()
	c.s.maxDepth = maxDepth
	if read(&c); c.err != nil {
		return c.err
	}
	return c.s.end()
}

// Kind returns the first byte of the next value.
func (c *Cursor) Kind() byte {
	if c.err != nil {
		return 0
	}
	return c.s.peek()
}

// Offset returns how much has been consumed.
func (c *Cursor) Offset() int { return c.s.at }

// Value consumes the next value.
func (c *Cursor) Value() (v Raw) {
	if c.err == nil {
		v, c.err = c.s.value()
	}
	return v
}

// Peek returns the next value without consuming it.
func (c *Cursor) Peek() Raw {
	at := c.s.at
	defer func() { c.s.at = at }()
	return c.Value()
}

// Members consumes an object. Each is given the decoded name, and must consume the value.
func (c *Cursor) Members(each func(name []byte)) {
	c.err = c.s.object(func(name []byte) error { each(name); return c.err })
}

// Elements consumes an array. Each must consume one value.
func (c *Cursor) Elements(each func()) {
	var more bool
	for more, c.err = c.s.open(']'); more; more, c.err = c.s.next(']') {
		if each(); c.err != nil {
			return
		}
	}
}

// ErrHugeNumber is a number whose exact value would be costly to work out.
var ErrHugeNumber = errors.New("a number has more than 400 digits, or an exponent of more than 3")

// Decode returns v as maps, slices, strings, booleans, nil and json.Number.
// If it also returns ErrHugeNumber, the value must not be calculated with.
func Decode(v Raw) (any, error) { return decode(v, math.MaxInt) }

// Sketch is Decode for a reader that does not look into strings: long ones come back empty.
func Sketch(v Raw) (any, error) { return decode(v, 256) }

func decode(v Raw, longest int) (decoded any, _ error) {
	d := decoder{longest: longest}
	if err := Walk(v, math.MaxInt16, func(c *Cursor) { decoded = d.value(c) }); err != nil {
		return nil, err
	}
	return decoded, d.err
}

type decoder struct {
	longest int
	err     error
}

func (d *decoder) value(c *Cursor) any {
	switch c.Kind() {
	case '{':
		object := map[string]any{}
		c.Members(func(name []byte) { object[string(name)] = d.value(c) })
		return object
	case '[':
		array := []any{}
		c.Elements(func() { array = append(array, d.value(c)) })
		return array
	}
	switch v := c.Value(); v.Kind() {
	case '"':
		if len(v) > d.longest {
			return ""
		}
		return Unquote(v)
	case '0':
		if IsHuge(string(v)) {
			d.err = ErrHugeNumber
		}
		return json.Number(v)
	case 't', 'f':
		return v[0] == 't'
	}
	return nil
}

// IsHuge reports whether a JSON number is one that ErrHugeNumber describes.
func IsHuge(number string) bool {
	i := strings.IndexAny(number, "eE")
	return len(number) > 400 || i >= 0 && len(strings.TrimLeft(number[i+1:], "+-0")) > 3
}
