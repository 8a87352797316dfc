package search

import (
	"cmp"
	"strings"

	"gatehouse/internal/mcp"
)

// Document is what can be found. A match counts most in Name, then in Title,
// Body and Extra.
type Document struct{ Name, Title, Body, Extra string }

// Bounds on what one definition, which a server wrote, adds to an index.
const (
	longestField  = 8 << 10
	deepestSchema = 8
)

// ToolDocument describes a tool by its name, its title, its description, and
// the names and descriptions of its parameters, nested ones included.
func ToolDocument(publishedName string, definition mcp.Object) Document {
	var parameters strings.Builder
	writeParameters(&parameters, definition.Object("inputSchema"), deepestSchema)
	return Document{
		Name:  publishedName,
		Title: clip(cmp.Or(definition.Text("title"), definition.Object("annotations").Text("title")), longestField),
		Body:  clip(definition.Text("description"), longestField),
		Extra: clip(parameters.String(), longestField),
	}
}

func writeParameters(out *strings.Builder, schema mcp.Object, depth int) {
	if depth == 0 || out.Len() >= longestField {
		return
	}
	for _, m := range schema {
		switch m.Name {
		case "description":
			out.WriteString(mcp.Unquote(m.Value) + "\n")
		case "items":
			writeParameters(out, mcp.AsObject(m.Value), depth-1)
		case "anyOf", "oneOf", "allOf":
			for _, branch := range mcp.AsArray(m.Value) {
				writeParameters(out, mcp.AsObject(branch), depth-1)
			}
		case "properties", "$defs", "definitions":
			for _, child := range mcp.AsObject(m.Value) {
				out.WriteString(child.Name + "\n")
				writeParameters(out, mcp.AsObject(child.Value), depth-1)
			}
		}
	}
}

// clip may cut a character, whose remains are no part of any term.
func clip(text string, size int) string { return text[:min(len(text), size)] }
