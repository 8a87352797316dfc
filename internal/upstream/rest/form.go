package rest

import (
	"bytes"
	"errors"
	"fmt"
	"mime/multipart"
	"net/textproto"
	"strings"
	"unicode"

	"gatehouse/internal/mcp"
)

// maxFields bounds a form, in which a name is written again for each item.
const maxFields = 10_000

// form is how an object's properties become the fields of a form.
type form struct {
	styled map[string]*parameter // by name; nil for a declared field that has no style
	taken  map[string]*parameter // by slot
	files  map[string]bool
}

func (d *document) newForm(media string, schema, encoding mcp.Raw) (*form, error) {
	f := &form{styled: map[string]*parameter{}, taken: map[string]*parameter{}, files: map[string]bool{}}
	encodings := map[string]mcp.Object{}
	for _, m := range d.object(encoding) {
		encodings[m.Name] = d.object(m.Value)
	}
	for name, property := range d.declared(schema) {
		var p *parameter
		if e := encodings[name]; media == formType && (e.Has("style") || e.Has("explode") || e.Has("allowReserved")) {
			var err error
			if p, err = d.newParameter(name, "query", e, property); err != nil {
				return nil, err
			}
		}
		f.styled[name], f.taken[slot("query", name)] = p, p
		o := d.object(property)
		f.files[name] = d.says(property, "format", "binary") || d.says(o.Get("items"), "format", "binary") || o.Has("contentMediaType")
	}
	return f, nil
}

// field is one name and value of a form.
type field struct {
	name, text string
	isJSON     bool
}

// plain writes a field that has no style: an array's items one by one, and an
// object as JSON.
func (f *form) plain(m mcp.Member) (fields []field, _ error) {
	if _, declared := f.styled[m.Name]; !declared {
		if _, twin := f.taken[slot("query", m.Name)]; twin || m.Name == "_method" || len(m.Name) > 512 || checkKey(m.Name) != nil {
			return nil, errors.New("cannot be the name of a field")
		}
	}
	items := []mcp.Raw{m.Value}
	if m.Value.Kind() == '[' {
		items = mcp.AsArray(m.Value)
	}
	for _, item := range items[:min(len(items), maxFields+1)] {
		text, err := scalar(item)
		if err != nil {
			text = compact(item)
		}
		fields = append(fields, field{m.Name, text, err != nil})
	}
	return fields, nil
}

var errManyFields = fmt.Errorf("the form has more than the limit of %d fields", maxFields)

func (f *form) urlEncoded(members mcp.Object) ([]byte, error) {
	var parts []string
	for _, m := range members {
		if isNull(m.Value) {
			continue
		}
		var fields []field
		var pairs []pair
		var err error
		if p := f.styled[m.Name]; p == nil {
			fields, err = f.plain(m)
		} else if m.Value.Kind() != '"' && len(m.Value) > maxParameter {
			err = fmt.Errorf("is larger than the limit of %d KiB", maxParameter>>10)
		} else {
			pairs, err = p.ownPairs(m.Value, f.taken)
			for i := range pairs {
				parts = append(parts, p.write(pairs[i:i+1], true, "", escape))
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%.100q %w", m.Name, err)
		}
		for _, field := range fields {
			parts = append(parts, escape(field.name)+"="+escape(field.text))
		}
		if len(parts) > maxFields {
			return nil, errManyFields
		}
	}
	return []byte(strings.Join(parts, "&")), nil
}

// multipart sends the text of a binary field as a file, named after the field.
func (f *form) multipart(members mcp.Object) (body []byte, contentType string, _ error) {
	var out bytes.Buffer
	w, count := multipart.NewWriter(&out), 0 // its boundary is random, so no value can hold it
	for _, m := range members {
		if isNull(m.Value) {
			continue
		}
		fields, err := f.plain(m)
		if err != nil || strings.ContainsAny(m.Name, `"\`) || strings.ContainsFunc(m.Name, unicode.IsControl) {
			return nil, "", fmt.Errorf("%.100q cannot be the name of a field", m.Name)
		}
		if count += len(fields); count > maxFields {
			return nil, "", errManyFields
		}
		for _, field := range fields {
			header := textproto.MIMEHeader{"Content-Disposition": {`form-data; name="` + field.name + `"`}}
			if field.isJSON {
				header.Set("Content-Type", jsonType)
			} else if f.files[field.name] {
				header.Set("Content-Disposition", multipart.FileContentDisposition(field.name, field.name))
				header.Set("Content-Type", "application/octet-stream")
			}
			part, _ := w.CreatePart(header) // a buffer takes every write
			_, _ = part.Write([]byte(field.text))
		}
	}
	err := w.Close()
	return out.Bytes(), w.FormDataContentType(), err
}
