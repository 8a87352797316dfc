package rest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"gatehouse/internal/mcp"
)

// operation is what it takes to turn arguments into a request.
type operation struct {
	method     string
	path       template
	route      route
	parameters []*parameter
	body       *body           // nil if it takes none
	arguments  map[string]bool // every name
	required   []string
	taken      map[string]*parameter // by place and folded name; nil for one that the config sets
	accept     string
}

// maxToolDepth leaves room for the messages that a tool is listed in.
const maxToolDepth = 100

// builder gathers the arguments of one operation.
type builder struct {
	converter
	op         *operation
	properties mcp.Object
	folded     map[string]bool // the arguments in lower case, since the gateway refuses twins
	note       func(error)     // of something optional that is left out
}

// build returns an operation and its tool.
func (d *document) build(e *entry, f fixed, note func(error)) (*operation, mcp.Raw, error) {
	source := d.object(e.source)
	if source == nil || source.Has("$ref") {
		return nil, nil, errors.New("it is not an operation object")
	}
	path, err := newTemplate(e.path)
	if err != nil {
		return nil, nil, err
	}
	op := &operation{method: e.method, path: path, route: newRoute(e.path), arguments: map[string]bool{}, taken: map[string]*parameter{}}
	b := builder{converter: converter{document: d}, op: op, folded: map[string]bool{}, note: note}
	if err := b.addParameters(slices.Concat(d.array(e.shared), d.array(source.Get("parameters"))), f); err != nil {
		return nil, nil, err
	}
	if source.Has("requestBody") && !readsOnly(e.method) {
		if err := b.addBody(source.Get("requestBody")); err != nil {
			return nil, nil, err
		}
	}
	op.accept = d.accept(source.Get("responses"))
	input, err := b.inputSchema()
	if err != nil {
		return nil, nil, err
	}
	tool := define(e, source).With("inputSchema", input).JSON()
	if len(tool) > maxTool {
		return nil, nil, fmt.Errorf("its schemas are larger than the limit of %d KiB", maxTool>>10)
	}
	tool, err = mcp.Mend(tool, maxToolDepth)
	return op, tool, err
}

// add publishes an argument under the first of the names that is free.
func (b *builder) add(schema mcp.Raw, required bool, names ...string) string {
	name := withDigest(names[0], strings.Join(names, " "))
	if i := slices.IndexFunc(names, b.free); i >= 0 {
		name = names[i]
	}
	b.folded[strings.ToLower(name)], b.op.arguments[name] = true, true
	b.properties = append(b.properties, mcp.Member{Name: name, Value: schema})
	if required {
		b.op.required = append(b.op.required, name)
	}
	return name
}

func (b *builder) free(name string) bool { return name != "" && !b.folded[strings.ToLower(name)] }

func (b *builder) inputSchema() (mcp.Raw, error) {
	defs, err := b.definitions()
	s := mcp.Object{{Name: "type", Value: mcp.Quote("object")}, {Name: "properties", Value: b.properties.JSON()}}
	if len(b.op.required) > 0 {
		s = s.With("required", mcp.Marshal(b.op.required))
	}
	s = s.With("additionalProperties", mcp.Raw("false"))
	if len(defs) > 0 {
		s = s.With("$defs", defs.JSON())
	}
	return s.JSON(), err
}

// define returns a tool without its schema. The description ends with the
// method and the path, so a pin notices when either changes.
func define(e *entry, source mcp.Object) mcp.Object {
	summary, details := shorten(source.Text("summary"), 200), shorten(source.Text("description"), maxDescription)
	var paragraphs []string
	if source.Bool("deprecated") {
		paragraphs = append(paragraphs, "Deprecated.")
	}
	if !strings.HasPrefix(details, strings.TrimSuffix(summary, ".")) {
		paragraphs = append(paragraphs, summary)
	}
	if details != "" {
		paragraphs = append(paragraphs, details)
	}
	tool := mcp.Object{{Name: "name", Value: mcp.Quote(e.name)}}
	if summary != "" {
		tool = tool.With("title", mcp.Quote(summary))
	}
	return tool.With("description", mcp.Quote(strings.Join(append(paragraphs, e.String()), "\n\n"))).
		With("annotations", mcp.Marshal(map[string]bool{
			"readOnlyHint":   readsOnly(e.method),
			"idempotentHint": readsOnly(e.method) || e.method == http.MethodPut || e.method == http.MethodDelete,
		}))
}

// accept asks for JSON if a success can be had in it, and otherwise for anything.
func (d *document) accept(responses mcp.Raw) string {
	types := map[string]bool{}
	for _, r := range d.object(responses) {
		if strings.HasPrefix(r.Name, "2") {
			response, _ := d.follow(r.Value) // a call does not need its response described
			for _, m := range d.object(response.Get("content")) {
				if name := mediaType(m.Name); isJSON(name) && len(name) < 100 && len(types) < 8 {
					types[name] = true
				}
			}
		}
	}
	if types[jsonType] {
		return jsonType + ", */*;q=0.1"
	}
	return cmp.Or(strings.Join(slices.Sorted(maps.Keys(types)), ", "), jsonType) + ", */*;q=0.1"
}
