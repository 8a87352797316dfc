package rest

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"gatehouse/internal/mcp"
)

// parameter is a value's place in a request, and how it is written there.
type parameter struct {
	name, in string
	argument string
	style    string
	explode  bool
	required bool
	asJSON   bool            // the whole value is written as JSON text
	keys     map[string]bool // those that an exploded object may have
}

// places are in the order in which their parameters get their own names.
var places = []string{"path", "query", "header", "cookie"}

// styles lists those of each place, the default first.
var styles = map[string][]string{
	"path":   {"simple", "label", "matrix"},
	"query":  {"form", "spaceDelimited", "pipeDelimited", "deepObject"},
	"header": {"simple"},
	"cookie": {"form"},
}

// slot identifies a name as the least exact of servers would: without regard
// to case, and with the punctuation that CGI and PHP turn into "_".
func slot(in, name string) string {
	return in + " " + strings.Map(func(r rune) rune {
		if r == '.' || r == ' ' || r == '-' && in == "header" {
			return '_'
		}
		return r
	}, strings.ToLower(name))
}

// fixed holds the slots that no argument may fill.
type fixed map[string]bool

func newFixed(base *url.URL, reserved []string) fixed {
	f := fixed{}
	for _, name := range slices.Concat(reserved, []string{
		"Host", "Authorization", "Accept", "Accept-Encoding", "Content-Type", "Content-Length", "Content-Encoding", "Expect",
		"Connection", "Keep-Alive", "TE", "Trailer", "Transfer-Encoding", "Upgrade", "HTTP2-Settings", "Proxy",
		// These make a server see another method, path or client than the request's.
		"X-HTTP-Method", "X-HTTP-Method-Override", "X-Method-Override", "X-Original-URL", "X-Rewrite-URL", "Forwarded", "Via", "X-Real-IP",
	}) {
		f[slot("header", name)] = true
	}
	for name := range base.Query() {
		f[slot("query", name)] = true
	}
	f[slot("query", "_method")] = true
	return f
}

func (f fixed) has(in, name string) bool {
	s := slot(in, name)
	return f[s] || in == "cookie" && f["header cookie"] ||
		s == "header cookie" || strings.HasPrefix(s, "header proxy_") || strings.HasPrefix(s, "header x_forwarded_")
}

// addParameters takes the path's parameters followed by the operation's, which replace them.
func (b *builder) addParameters(list []mcp.Raw, f fixed) error {
	var sources []mcp.Object
	at := map[string]int{}
	declare := func(source mcp.Object) {
		key := source.Text("in") + " " + source.Text("name")
		if source.Text("in") == "header" {
			key = strings.ToLower(key)
		}
		if i, again := at[key]; again {
			sources[i] = source
		} else {
			at[key], sources = len(sources), append(sources, source)
		}
	}
	for _, name := range b.op.path.names { // documents often forget to declare these
		declare(mcp.AsObject(mcp.Raw(`{"in":"path","schema":{"type":"string"}}`)).With("name", mcp.Quote(name)))
	}
	for _, v := range list {
		source, err := b.follow(v)
		if err != nil {
			return err
		}
		if source.Text("name") == "" || styles[source.Text("in")] == nil {
			return fmt.Errorf(`the parameter %.100q needs a name, and an "in" of path, query, header or cookie`, source.Text("name"))
		}
		declare(source)
	}
	for s := range f {
		b.op.taken[s] = nil
	}
	for _, in := range places {
		for _, source := range sources {
			name := source.Text("name")
			if source.Text("in") != in || f.has(in, name) || in == "path" && !slices.Contains(b.op.path.names, name) {
				continue
			}
			required := in == "path" || source.Bool("required")
			if err := b.addParameter(source, required); err != nil && required {
				return err
			} else if err != nil {
				b.note(err)
			}
		}
	}
	return nil
}

func (b *builder) addParameter(source mcp.Object, required bool) error {
	name, in, schema := source.Text("name"), source.Text("in"), source.Get("schema")
	if (in == "header" || in == "cookie") && !httpguts.ValidHeaderFieldName(name) {
		return fmt.Errorf("%.100q cannot be the name of a %s", name, in)
	}
	content := b.object(source.Get("content"))
	if len(content) > 0 {
		schema = b.object(content[0].Value).Get("schema")
	}
	p, err := b.newParameter(name, in, source, schema)
	if err != nil {
		return err
	}
	p.required, p.asJSON = required, len(content) > 0 && isJSON(mediaType(content[0].Name))
	if p.spreads() && len(p.keys) == 0 && b.says(schema, "type", "object") {
		return fmt.Errorf("the parameter %.100q declares no properties, so its keys could be any parameters", name)
	}
	p.argument = b.add(b.argument(schema, source.Text("description")), required, argumentName(name), argumentName(in+"_"+name))
	b.op.parameters, b.op.taken[slot(in, name)] = append(b.op.parameters, p), p
	return nil
}

// newParameter reads the style of a parameter, or of a form's field.
func (d *document) newParameter(name, in string, source mcp.Object, schema mcp.Raw) (*parameter, error) {
	p := &parameter{name: name, in: in, style: cmp.Or(source.Text("style"), styles[in][0])}
	if !slices.Contains(styles[in], p.style) {
		return nil, fmt.Errorf("%.100q has the style %.40q, which a %s cannot have", name, p.style, in)
	}
	p.explode = source.Bool("explode") || !source.Has("explode") && p.style == "form"
	if p.spreads() {
		p.keys = map[string]bool{}
		for key := range d.declared(schema) {
			p.keys[key] = true
		}
	}
	return p, nil
}

// spreads reports whether the keys of an object would stand as parameters of their own.
func (p *parameter) spreads() bool {
	return p.explode && !p.asJSON && p.style != "deepObject" && (p.in == "query" || p.in == "cookie" || p.style == "matrix")
}
