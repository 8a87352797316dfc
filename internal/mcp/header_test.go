package mcp

import (
	"fmt"
	"strings"
	"testing"
)

func TestHeaderEncoding(t *testing.T) {
	for text, want := range map[string]string{
		"us-west1": "us-west1", "a b": "a b", "": "",
		"世界": "=?base64?5LiW55WM?=", " x": "=?base64?IHg=?=", "a\nb": "=?base64?YQpi?=", "=?base64?x?=": "=?base64?PT9iYXNlNjQ/eD89?=",
	} {
		got := EncodeHeader(text)
		if back, ok := DecodeHeader(got); got != want || back != text || !ok {
			t.Errorf("%q: encoded as %q, want %q; decoded as %q, %v", text, got, want, back, ok)
		}
	}
}

func TestMirrors(t *testing.T) {
	const marked = `{"type":"string","x-mcp-header":"A"}`
	for schema, want := range map[string]string{
		`{"properties":{"a":{"properties":{"b":` + marked + `}}}}`:                      "[{Mcp-Param-A [a b]}]",
		`{"properties":{"x-mcp-header":{"default":{"x-mcp-header":1}}}}`:                "[]",
		`{"properties":{"a":{"items":` + marked + `}}}`:                                 "not on a plain property",
		`{"anyOf":[{"properties":{"a":` + marked + `}}]}`:                               "not on a plain property",
		`{"properties":{"a":{"type":"number","x-mcp-header":"A"}}}`:                     "not on a string",
		`{"properties":{"a":{"type":"string","x-mcp-header":"A\r\nB"}}}`:                "not a header name",
		`{"properties":{"a":` + marked + `,"b":{"type":"boolean","x-mcp-header":"a"}}}`: "used twice",
	} {
		mirrors, err := Mirrors(Raw(schema))
		got := fmt.Sprint(mirrors)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", schema, got, want)
		}
	}
}

func TestAMirrorAgreesOnlyWithItsArgument(t *testing.T) {
	m := Mirror{"Mcp-Param-A", []string{"a"}}
	for _, test := range []struct {
		arguments string
		values    []string
		want      bool
	}{
		{`{"a":42.0}`, []string{"42"}, true},
		{`{"a":42}`, []string{"42.0"}, true},
		{`{"a":null}`, nil, true},
		{`{"a":true}`, []string{"true"}, true},
		{`{"a":"42"}`, []string{"42.0"}, false},
		{`{}`, []string{"x"}, false},
		{`{"a":"x"}`, nil, false},
		{`{"a":"x"}`, []string{"x", "y"}, false},
	} {
		if got := m.Agrees(test.values, Raw(test.arguments)); got != test.want {
			t.Errorf("%s with %q: got %v", test.arguments, test.values, got)
		}
	}
}
