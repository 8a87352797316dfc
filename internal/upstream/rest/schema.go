package rest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gatehouse/internal/mcp"
)

// definition is a referenced schema, converted once for all the tools that use it.
type definition struct {
	ref, name string
	schema    mcp.Raw // nil until it is converted
	uses      []*definition
	err       error
}

// converter turns the document's schemas into JSON Schema 2020-12 for requests.
// Only known keywords pass, so neither $id nor an extension such as
// x-mcp-header can change how a tool's schema is read.
type converter struct {
	*document
	uses []*definition
	err  error // the first
}

const maxExample = 200

// schema converts v. Hidden names the read-only properties of the schemas
// beside it in an allOf.
func (c *converter) schema(v mcp.Raw, hidden map[string]bool) mcp.Raw {
	if v.Kind() == 't' || v.Kind() == 'f' {
		return v
	}
	in := c.object(v)
	if in.Has("properties") || in.Has("allOf") || in.Has("required") {
		hidden = c.readOnlyNames(v, hidden)
	}
	var out mcp.Object
	for _, m := range in {
		if c.v30 && in.Has("$ref") && m.Name != "$ref" && m.Name != "description" {
			continue // 3.0 ignores what stands beside a reference
		}
		if !c.spend(len(in)) {
			break
		}
		if value := c.keyword(m.Name, m.Value, hidden); value != nil {
			out = out.With(m.Name, value)
		}
	}
	for _, bound := range [][2]string{{"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}} {
		if in.Bool(bound[1]) && out.Has(bound[0]) {
			out = out.With(bound[1], out.Get(bound[0])).Without(bound[0])
		}
	}
	if example := in.Get("example"); example != nil && len(example) <= maxExample && !out.Has("examples") {
		out = out.With("examples", mcp.Array([]mcp.Raw{example}))
	}
	if in.Bool("nullable") {
		out = orNull(out)
	}
	return out.JSON()
}

// keyword returns nil for one that is unknown or whose value has the wrong type,
// such as the common "required: true" on a property.
func (c *converter) keyword(name string, v mcp.Raw, hidden map[string]bool) mcp.Raw {
	only := func(ok bool) mcp.Raw {
		if ok {
			return v
		}
		return nil
	}
	switch kind := v.Kind(); name {
	case "$ref":
		return mcp.Quote("#/$defs/" + c.use(mcp.Unquote(v)).name)
	case "items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames", "unevaluatedItems", "unevaluatedProperties":
		if kind == '{' || kind == 't' || kind == 'f' {
			return c.schema(v, nil)
		}
	case "allOf", "anyOf", "oneOf", "prefixItems":
		if name == "prefixItems" {
			hidden = nil
		}
		schemas := c.array(v)
		for i := range schemas {
			schemas[i] = c.schema(schemas[i], hidden)
		}
		v = mcp.Array(schemas)
		return only(len(schemas) > 0)
	case "properties", "patternProperties", "dependentSchemas":
		members := slices.DeleteFunc(c.object(v), func(m mcp.Member) bool { return name == "properties" && hidden[m.Name] })
		for i := range members {
			members[i].Value = c.schema(members[i].Value, nil)
		}
		return members.JSON()
	case "required":
		names := slices.DeleteFunc(c.texts(v), func(name string) bool { return hidden[name] })
		v = mcp.Marshal(names)
		return only(len(names) > 0)
	case "type":
		return only(kind == '[' || slices.Contains([]string{"string", "number", "integer", "boolean", "array", "object", "null"}, mcp.Unquote(v)))
	case "description":
		v = mcp.Quote(shorten(mcp.Unquote(v), maxDescription))
		return only(kind == '"')
	case "title", "format", "pattern", "contentEncoding", "contentMediaType":
		return only(kind == '"')
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength",
		"minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties":
		if kind == '"' { // some generators quote their numbers
			v = mcp.Raw(mcp.Unquote(v))
		}
		return only(v.Kind() == '0' && v.IsValid())
	case "uniqueItems", "deprecated":
		return only(kind == 't')
	case "enum":
		return only(kind == '[')
	case "examples":
		return only(kind == '[' && len(v) <= maxExample)
	case "dependentRequired":
		return only(kind == '{')
	case "const", "default":
		return v
	}
	return nil
}

// orNull is 3.0's nullable, read as its authors mean it: null is allowed,
// whatever else the schema says.
func orNull(s mcp.Object) mcp.Object {
	if slices.ContainsFunc([]string{"$ref", "allOf", "anyOf", "oneOf", "not", "const"}, s.Has) {
		either := mcp.Object{{Name: "anyOf", Value: mcp.Array([]mcp.Raw{s.Without("description").JSON(), mcp.Raw(`{"type":"null"}`)})}}
		return withDescription(either, s.Text("description"))
	}
	if kind := s.Text("type"); kind != "" && kind != "null" {
		s = s.With("type", mcp.Marshal([]string{kind, "null"}))
	}
	if values := s.Array("enum"); values != nil && !slices.ContainsFunc(values, isNull) {
		s = s.With("enum", mcp.Array(append(values, mcp.Raw("null"))))
	}
	return s
}

func isNull(v mcp.Raw) bool { return v.Kind() == 'n' }

// use notes a reference. Its target is converted later, so recursion needs no care.
func (c *converter) use(ref string) *definition {
	def := c.defs[ref]
	if def == nil {
		name := cmp.Or(identifier(ref[strings.LastIndex(ref, "/")+1:]), "schema")
		if c.defNames[name] {
			name = withDigest(name, ref)
		}
		def = &definition{ref: ref, name: name}
		c.defs[ref], c.defNames[name] = def, true
	}
	c.uses = append(c.uses, def)
	return def
}

// definitions returns the $defs that the schemas converted so far need.
func (c *converter) definitions() (defs mcp.Object, _ error) {
	size, seen := 0, map[*definition]bool{}
	for i := 0; i < len(c.uses) && c.err == nil; i++ {
		def := c.uses[i]
		if seen[def] {
			continue
		}
		seen[def] = true
		if def.schema == nil {
			own := converter{document: c.document}
			target, err := c.resolve(def.ref)
			if err == nil {
				_, err = c.follow(target) // for a circle of references, which no validator could leave
			}
			converted := own.schema(target, nil)
			if c.work < 0 { // it may be incomplete, so it is not kept
				return nil, errCostly
			}
			def.schema, def.uses, def.err = converted, own.uses, cmp.Or(err, own.err)
		}
		if size += len(def.schema); size > maxTool {
			return nil, fmt.Errorf("its schemas are larger than the limit of %d KiB", maxTool>>10)
		}
		c.spend(len(def.schema) + valueWork)
		c.uses, c.err = append(c.uses, def.uses...), def.err
		defs = append(defs, mcp.Member{Name: def.name, Value: def.schema})
	}
	return defs, c.err
}

// argument converts the schema of a whole argument. A bare reference is spelled
// out, since models and clients look for the type in place.
func (c *converter) argument(v mcp.Raw, description string) mcp.Raw {
	if o := c.object(v); len(o) == 1 && o.Has("$ref") {
		target, err := c.resolve(o.Text("$ref"))
		v, c.err = target, cmp.Or(c.err, err)
	}
	s := c.schema(v, nil)
	if s.Kind() == 'f' {
		return s
	}
	return withDescription(mcp.AsObject(s), description).JSON()
}

func withDescription(s mcp.Object, description string) mcp.Object {
	if description == "" {
		return s
	}
	return s.With("description", mcp.Quote(shorten(description, maxDescription)))
}
