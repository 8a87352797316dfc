package mcp

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// HTTP headers, spelled as net/http keeps them.
const (
	HeaderVersion   = "Mcp-Protocol-Version"
	HeaderSession   = "Mcp-Session-Id"
	HeaderMethod    = "Mcp-Method"
	HeaderName      = "Mcp-Name"
	HeaderInstance  = "Gatehouse-Instance"
	HeaderWorkspace = "Gatehouse-Workspace"

	headerParam = "Mcp-Param-"
	annotation  = "x-mcp-header"
)

// Media types.
const (
	JSON        = "application/json"
	EventStream = "text/event-stream"
)

// MediaType returns the type that a Content-Type header names, in lower case.
func MediaType(contentType string) string {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

// Subject returns the value that a modern request repeats in Mcp-Name.
func Subject(method string, params Object) (value string, required bool) {
	switch method {
	case CallTool, GetPrompt:
		return params.Text("name"), true
	case Read:
		return params.Text("uri"), true
	case GetTask, UpdateTask, CancelTask:
		return params.Text("taskId"), true
	}
	return "", false
}

func cutSentinel(s string) (string, bool) {
	s, opened := strings.CutPrefix(s, "=?base64?")
	s, closed := strings.CutSuffix(s, "?=")
	return s, opened && closed
}

func unprintable(r rune) bool { return r < ' ' || r > '~' }

// EncodeHeader makes any text safe as the value of a header.
func EncodeHeader(s string) string {
	if _, ambiguous := cutSentinel(s); ambiguous || strings.ContainsFunc(s, unprintable) || strings.TrimSpace(s) != s {
		return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(s)) + "?="
	}
	return s
}

// DecodeHeader undoes EncodeHeader.
func DecodeHeader(s string) (string, bool) {
	if encoded, ok := cutSentinel(s); ok {
		text, err := base64.StdEncoding.DecodeString(encoded)
		return string(text), err == nil
	}
	return s, !strings.ContainsFunc(s, func(r rune) bool { return unprintable(r) && r != '\t' })
}

// Mirror is a tool argument that modern HTTP requests repeat in a header.
type Mirror struct {
	Header string
	Path   []string
}

// Value returns the argument as header text, before encoding.
func (m Mirror) Value(arguments Raw) (text string, present bool) {
	return headerText(m.find(arguments))
}

func (m Mirror) find(v Raw) Raw {
	for _, name := range m.Path {
		v = AsObject(v).Get(name)
	}
	return v
}

func headerText(v Raw) (text string, present bool) {
	switch v.Kind() {
	case '"':
		return Unquote(v), true
	case '0':
		return wholeNumber(string(v)), true
	case 't', 'f':
		return string(v), true
	}
	return "", false
}

// Agrees reports whether a request's values for the header match its arguments.
func (m Mirror) Agrees(values []string, arguments Raw) bool {
	v := m.find(arguments)
	want, present := headerText(v)
	if len(values) != 1 {
		return len(values) == 0 && !present
	}
	got, ok := DecodeHeader(values[0])
	return ok && present && (got == want || v.Kind() == '0' && wholeNumber(got) == want)
}

// wholeNumber spells 42.0 and 4.2e1 as 42, and leaves other text alone.
func wholeNumber(s string) string {
	f, err := strconv.ParseFloat(s, 64)
	if err != nil || !strings.ContainsAny(s, ".eE") || f != math.Trunc(f) || math.Abs(f) >= 1<<53 {
		return s
	}
	return strconv.FormatInt(int64(f), 10)
}

// Mirrors finds the x-mcp-header annotations of an input schema. An error
// means that the tool must not be listed.
func Mirrors(schema Raw) ([]Mirror, error) {
	var found []Mirror
	err := findMirrors(schema, nil, true, &found)
	return found, err
}

// findMirrors walks a schema. It is reachable while only "properties" led to it.
func findMirrors(v Raw, path []string, reachable bool, found *[]Mirror) error {
	if !strings.Contains(string(v), annotation) {
		return nil
	}
	var err error
	for _, element := range AsArray(v) {
		err = errors.Join(err, findMirrors(element, nil, false, found))
	}
	schema := AsObject(v)
	for _, m := range schema {
		switch m.Name {
		case annotation:
			err = errors.Join(err, addMirror(schema, path, reachable, found))
		case "properties":
			for _, p := range AsObject(m.Value) {
				err = errors.Join(err, findMirrors(p.Value, append(slices.Clip(path), p.Name), reachable, found))
			}
		case "default", "const", "enum", "examples": // data, not schemas
		default:
			err = errors.Join(err, findMirrors(m.Value, nil, false, found))
		}
	}
	return err
}

func addMirror(schema Object, path []string, reachable bool, found *[]Mirror) error {
	name := schema.Text(annotation)
	types := schema.Array("type")
	if types == nil {
		types = []Raw{schema.Get("type")}
	}
	compound := func(t Raw) bool {
		return !slices.Contains([]string{"string", "integer", "boolean", "null"}, Unquote(t))
	}
	switch {
	case !reachable || len(path) == 0:
		return fmt.Errorf("%s %q is not on a plain property", annotation, name)
	case !httpguts.ValidHeaderFieldName(name):
		return fmt.Errorf("%s %q is not a header name", annotation, name)
	case slices.ContainsFunc(types, compound):
		return fmt.Errorf("%s %q is not on a string, integer or boolean", annotation, name)
	case slices.ContainsFunc(*found, func(m Mirror) bool { return strings.EqualFold(m.Header, headerParam+name) }):
		return fmt.Errorf("%s %q is used twice", annotation, name)
	}
	*found = append(*found, Mirror{headerParam + name, path})
	return nil
}
