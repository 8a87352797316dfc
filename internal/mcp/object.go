// Package mcp is the wire format of the Model Context Protocol in both of its
// eras. It splits a message just far enough to route it and leaves every value
// as the bytes that arrived, so numbers keep their digits and unknown fields
// survive.
package mcp

import (
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Raw is one JSON value, undecoded. A nil Raw is an absent value.
type Raw = jsontext.Value

// Member is one name and value of an Object.
type Member struct {
	Name  string
	Value Raw
}

// Object is a JSON object whose members keep their order and their bytes.
// Methods never change the receiver, so an Object may be shared.
type Object []Member

// Get returns the named value, or nil.
func (o Object) Get(name string) Raw {
	for i := range o {
		if o[i].Name == name {
			return o[i].Value
		}
	}
	return nil
}

// Has reports whether the member is present and not null.
func (o Object) Has(name string) bool {
	v := o.Get(name)
	return v != nil && v.Kind() != 'n'
}

// Text returns the named string, or "" if the member is anything else.
func (o Object) Text(name string) string { return Unquote(o.Get(name)) }

// Bool reports whether the named member is true.
func (o Object) Bool(name string) bool { return o.Get(name).Kind() == 't' }

// Int returns the named number without its fraction, or 0.
func (o Object) Int(name string) int64 {
	f, _ := strconv.ParseFloat(string(o.Get(name)), 64)
	return int64(f)
}

// Object returns the named object, or nil if the member is anything else.
func (o Object) Object(name string) Object { return AsObject(o.Get(name)) }

// Array returns the elements of the named array, or nil.
func (o Object) Array(name string) []Raw { return AsArray(o.Get(name)) }

// With returns a copy in which name has the given value.
func (o Object) With(name string, value Raw) Object {
	out := append(make(Object, 0, len(o)+1), o...)
	for i := range out {
		if out[i].Name == name {
			out[i].Value = value
			return out
		}
	}
	return append(out, Member{name, value})
}

// Without returns o less the named members.
func (o Object) Without(names ...string) Object {
	named := func(m Member) bool { return slices.Contains(names, m.Name) }
	if !slices.ContainsFunc(o, named) {
		return o
	}
	return slices.DeleteFunc(slices.Clone(o), named)
}

// WithMeta returns a copy whose _meta has the given entry beside its others.
func (o Object) WithMeta(key string, value Raw) Object {
	return o.With("_meta", o.Object("_meta").With(key, value).JSON())
}

// Size estimates the encoded length. It is exact unless a name needs escapes.
func (o Object) Size() int {
	n := 1
	for _, m := range o {
		n += len(m.Name) + len(m.Value) + len(`"":,`)
	}
	return max(n, len("{}"))
}

// JSON encodes the object.
func (o Object) JSON() Raw { return o.Append(make([]byte, 0, o.Size())) }

// Append appends the encoded object to dst.
func (o Object) Append(dst []byte) []byte {
	return append(o.appendMembers(append(dst, '{')), '}')
}

func (o Object) appendMembers(dst []byte) []byte {
	for i, m := range o {
		dst = append(appendName(dst, m.Name, i > 0), m.Value...)
	}
	return dst
}

// WriteTo writes the encoded object without copying its values.
func (o Object) WriteTo(w io.Writer) (int64, error) {
	var total int64
	var err error
	write := func(b []byte) {
		if err == nil {
			var n int
			n, err = w.Write(b)
			total += int64(n)
		}
	}
	glue := append(make([]byte, 0, 32), '{')
	for i, m := range o {
		write(appendName(glue, m.Name, i > 0))
		write(m.Value)
		glue = glue[:0]
	}
	write(append(glue, '}'))
	return total, err
}

func appendName(dst []byte, name string, comma bool) []byte {
	if comma {
		dst = append(dst, ',')
	}
	return append(AppendQuote(dst, name), ':')
}

// AppendQuote appends s as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendQuote[T ~string | ~[]byte](dst []byte, s T) []byte {
	dst, _ = jsontext.AppendQuote(dst, s)
	return dst
}

// Quote encodes s as a JSON string.
func Quote(s string) Raw { return AppendQuote(make([]byte, 0, len(s)+2), s) }

// Unquote decodes a JSON string, and returns "" for any other value.
func Unquote(v Raw) string {
	if v.Kind() != '"' {
		return ""
	}
	if len(v) >= 2 && v[0] == '"' && plainPrefix(v[1:]) == len(v)-2 && utf8.Valid(v) {
		return string(v[1 : len(v)-1])
	}
	var small [64]byte
	text, _ := jsontext.AppendUnquote(small[:0], v)
	return string(text)
}

// Number encodes n.
func Number(n int64) Raw { return strconv.AppendInt(nil, n, 10) }

// Array encodes values that are already JSON as an array.
func Array(elements []Raw) Raw {
	size := len("[]")
	for _, e := range elements {
		size += len(e) + 1
	}
	out := append(make(Raw, 0, size), '[')
	for i, e := range elements {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, e...)
	}
	return append(out, ']')
}

// Marshal encodes a value of the program's own. A type that JSON cannot
// express is a bug, and panics.
func Marshal(v any) Raw {
	b, err := json.Marshal(v, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true),
		jsontext.PreserveRawStrings(true), json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return b
}

// Canonical returns a valid value with its members sorted and no white space.
// Numbers keep their digits, so values that differ stay different.
func Canonical(v Raw) Raw {
	canonical := v.Clone()
	_ = canonical.Format(jsontext.ReorderRawObjects(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) // it was parsed already
	return canonical
}
