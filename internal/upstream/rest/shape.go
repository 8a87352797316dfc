package rest

import (
	"maps"
	"slices"

	"gatehouse/internal/mcp"
)

// parts returns a schema and those that it takes in through $ref and the given
// keywords. A reference that is broken is skipped: converting it reports that.
func (d *document) parts(v mcp.Raw, keywords ...string) (parts []mcp.Object) {
	var seen map[string]bool
	for queue := []mcp.Raw{v}; len(queue) > 0 && d.spend(valueWork); queue = queue[1:] {
		part := d.object(queue[0])
		parts = append(parts, part)
		if ref := part.Text("$ref"); ref != "" && !seen[ref] {
			if seen == nil {
				seen = map[string]bool{}
			}
			seen[ref] = true
			if target, err := d.resolve(ref); err == nil {
				queue = append(queue, target)
			}
		}
		for _, keyword := range keywords {
			queue = append(queue, d.array(part.Get(keyword))...)
		}
	}
	return parts
}

// readOnlyNames returns the properties that only responses hold, and those of also.
func (d *document) readOnlyNames(v mcp.Raw, also map[string]bool) map[string]bool {
	d.spend(len(also) * valueWork)
	names := map[string]bool{}
	maps.Copy(names, also)
	for _, part := range d.parts(v, "allOf") {
		for _, p := range d.object(part.Get("properties")) {
			if slices.ContainsFunc(d.parts(p.Value, "allOf"), func(s mcp.Object) bool { return s.Bool("readOnly") }) {
				names[p.Name] = true
			}
		}
	}
	return names
}

// declared returns every property that some form of a schema names.
func (d *document) declared(v mcp.Raw) map[string]mcp.Raw {
	properties := map[string]mcp.Raw{}
	for _, part := range d.parts(v, "allOf", "anyOf", "oneOf") {
		for _, p := range d.object(part.Get("properties")) {
			properties[p.Name] = p.Value
		}
	}
	return properties
}

// says reports whether a schema, or one that it takes in, gives the keyword that text.
func (d *document) says(v mcp.Raw, keyword, text string) bool {
	return slices.ContainsFunc(d.parts(v, "allOf"), func(s mcp.Object) bool { return s.Text(keyword) == text })
}

// fields returns the writable properties of a schema that says no more than
// which properties an object has. Otherwise plain is false.
func (d *document) fields(v mcp.Raw) (properties mcp.Object, required []string, plain bool) {
	beyond := []string{
		"anyOf", "oneOf", "not", "if", "enum", "const", "patternProperties", "propertyNames",
		"dependentRequired", "dependentSchemas", "minProperties", "maxProperties",
	}
	hidden, at, closed := d.readOnlyNames(v, nil), map[string]int{}, false
	for _, part := range d.parts(v, "allOf") {
		others := part.Get("additionalProperties")
		if slices.ContainsFunc(beyond, part.Has) || others != nil && others.Kind() != 'f' || part.Text("type") != "" && part.Text("type") != "object" {
			return nil, nil, false
		}
		if part.Has("$ref") {
			if _, err := d.resolve(part.Text("$ref")); err != nil {
				return nil, nil, false
			}
		}
		closed = closed || others != nil
		required = append(required, d.texts(part.Get("required"))...)
		for _, p := range d.object(part.Get("properties")) {
			if i, again := at[p.Name]; again {
				properties[i].Value = mcp.Object{{Name: "allOf", Value: mcp.Array([]mcp.Raw{properties[i].Value, p.Value})}}.JSON()
				d.spend(len(properties[i].Value))
			} else if !hidden[p.Name] {
				at[p.Name], properties = len(properties), append(properties, p)
			}
		}
	}
	required = slices.DeleteFunc(required, func(name string) bool { return hidden[name] })
	undeclared := slices.ContainsFunc(required, func(name string) bool { _, ok := at[name]; return !ok })
	return properties, required, !undeclared && (len(properties) > 0 || closed)
}

// texts returns the strings of an array, sorted and without repeats.
func (d *document) texts(v mcp.Raw) (texts []string) {
	for _, e := range d.array(v) {
		if e.Kind() == '"' {
			texts = append(texts, mcp.Unquote(e))
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
