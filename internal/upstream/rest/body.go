package rest

import (
	"bytes"
	"errors"
	"fmt"
	"mime"
	"slices"
	"strings"

	"gatehouse/internal/mcp"
)

const (
	jsonType      = "application/json"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
)

// mediaType returns a type in lower case and without parameters, or "".
func mediaType(contentType string) string {
	name, _, _ := mime.ParseMediaType(contentType)
	return name
}

func isJSON(name string) bool {
	return !strings.Contains(name, "*") && (strings.HasSuffix(name, "/json") || strings.HasSuffix(name, "+json"))
}

func isText(name string) bool {
	return strings.HasPrefix(name, "text/") || slices.ContainsFunc(
		[]string{"xml", "yaml", "ndjson", "jsonl", "json-seq", "javascript", "graphql", "sql", "toml", "urlencoded"},
		func(suffix string) bool { return strings.HasSuffix(name, suffix) && !strings.Contains(name, "*") })
}

// body is how arguments become a request's body.
type body struct {
	media    string
	required bool
	argument string          // the one that is the whole body, or ""
	fields   map[string]bool // otherwise, those that are its properties
	form     *form
}

// chooseMedia returns the type that is best to send of those offered, or "".
func chooseMedia(content mcp.Object) (media string, description mcp.Raw) {
	is := func(names ...string) func(string) bool {
		return func(name string) bool { return slices.Contains(names, name) }
	}
	for _, fits := range []func(string) bool{is(jsonType), isJSON, is("*/*", "application/*", "application/*+json"), is(formType), is(multipartType), isText} {
		for _, m := range content {
			switch name := mediaType(m.Name); {
			case !fits(name):
			case name == "text/*":
				return "text/plain", m.Value
			case strings.Contains(name, "*"):
				return jsonType, m.Value
			default:
				return name, m.Value
			}
		}
	}
	return "", nil
}

func (b *builder) addBody(v mcp.Raw) error {
	source, err := b.follow(v)
	content := b.object(source.Get("content"))
	if err != nil || len(content) == 0 {
		return err
	}
	media, description := chooseMedia(content)
	if media == "" { // even an optional one, since the operation would be of no use without it
		return fmt.Errorf("its body is %.100q, and only JSON, forms and text can be sent", content[0].Name)
	}
	body := &body{media: media, required: source.Bool("required")}
	b.op.body = body
	details := b.object(description)
	schema, about := details.Get("schema"), source.Text("description")
	switch {
	case media == formType || media == multipartType:
		if body.form, err = b.newForm(media, schema, details.Get("encoding")); err != nil {
			return err
		}
	case !isJSON(media):
		if about = strings.TrimSpace(about + " Sent as " + media + "."); !b.says(schema, "type", "string") {
			schema = mcp.Raw(`{"type":"string"}`)
		}
	}
	properties, required, plain := b.fields(schema)
	if !plain || !body.required && len(required) > 0 || !b.fit(properties) {
		body.argument = b.add(b.argument(schema, about), body.required, "body", "request_body")
		return nil
	}
	body.fields = map[string]bool{}
	for _, p := range properties {
		b.spend(len(required))
		body.fields[b.add(b.argument(p.Value, ""), slices.Contains(required, p.Name), p.Name)] = true
	}
	return nil
}

// fit reports whether all the properties can be arguments under their own names.
func (b *builder) fit(properties mcp.Object) bool {
	folded := map[string]bool{}
	for _, p := range properties {
		if !b.free(p.Name) || argumentName(p.Name) != p.Name || folded[strings.ToLower(p.Name)] {
			return false
		}
		folded[strings.ToLower(p.Name)] = true
	}
	return true
}

func (b *body) write(r *request, given mcp.Object) (err error) {
	var v mcp.Raw
	if b.argument != "" {
		v = given.Get(b.argument)
	} else if fields := slices.DeleteFunc(slices.Clone(given), func(m mcp.Member) bool { return !b.fields[m.Name] }); len(fields) > 0 || b.required {
		v = fields.JSON()
	}
	contentType := b.media
	switch {
	case v == nil || isNull(v) && !b.required:
		return nil
	case isJSON(b.media):
		r.body = bytes.Clone(v) // the call's buffer is reused, and net/http may read a body after it has answered
	case b.form == nil && v.Kind() != '"':
		return fmt.Errorf("%q must be a string", b.argument)
	case b.form == nil:
		r.body, contentType = []byte(mcp.Unquote(v)), b.media+"; charset=utf-8"
	case v.Kind() != '{':
		return errors.New("the body must be an object")
	case b.media == formType:
		r.body, err = b.form.urlEncoded(mcp.AsObject(v))
	default:
		r.body, contentType, err = b.form.multipart(mcp.AsObject(v))
	}
	r.header.Set("Content-Type", contentType)
	return err
}
