package rest

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

const (
	maxOperations = 50_000 // in a document, chosen or not
	maxTool       = 512 << 10
	maxList       = 32 << 20
	maxLogged     = 100
)

// TRACE is not among them, since its response holds the request's credentials.
var methods = []string{"get", "head", "post", "put", "patch", "delete", "options"}

// toolset is what is served of one document. It never changes, and does not
// keep the document in memory.
type toolset struct {
	base   *url.URL
	list   mcp.Raw
	byName map[string]*operation
	routes map[string][]route // of every operation, chosen or not, by method
}

// entry is an operation as the document has it.
type entry struct {
	method, path string
	id, name     string
	shared       mcp.Raw // the parameters of its path
	source       mcp.Raw
}

func (e *entry) String() string { return e.method + " " + e.path }

func (e *entry) chosenBy(p config.Pattern) bool {
	return p.Match(e.name) || e.id != "" && p.Match(e.id) || strings.Contains(string(p), " ") && p.Match(e.String())
}

func newToolset(d *document, base *url.URL, o *Options) *toolset {
	logged := 0
	log := func(format string, args ...any) {
		if logged++; logged <= maxLogged {
			o.Log(fmt.Sprintf(format, args...))
		}
	}
	t := &toolset{base: base, byName: map[string]*operation{}, routes: map[string][]route{}}
	entries := d.entries(log)
	for _, e := range entries {
		t.routes[e.method] = append(t.routes[e.method], newRoute(e.path))
	}
	t.routes[http.MethodHead] = append(t.routes[http.MethodHead], t.routes[http.MethodGet]...) // routers take one for the other
	var tools []mcp.Raw
	fixed, work, size := newFixed(base, o.Reserved), 0, 0
	chosen := choose(entries, o.Operations, o.Log)
	for i, e := range chosen {
		if work > documentWork || size > maxList {
			o.Log(fmt.Sprintf("%.200s and the %d operations after it are left out: the tools are too large together, so choose fewer", e, len(chosen)-i-1))
			break
		}
		d.work = operationWork
		op, tool, err := d.build(e, fixed, func(why error) { log("%.200s: an optional argument is left out: %v", e, why) })
		if work += operationWork - d.work; d.work < 0 {
			err = errCostly
		}
		if err == nil && t.byName[e.name] != nil {
			err = fmt.Errorf("another is also named %s", e.name)
		}
		if err != nil {
			log("%.200s is left out: %v", e, err)
			continue
		}
		t.byName[e.name], tools, size = op, append(tools, tool), size+len(tool)
	}
	if logged > maxLogged {
		o.Log(fmt.Sprintf("%d more things are left out", logged-maxLogged))
	}
	t.list = mcp.Array(tools)
	return t
}

// entries lists and names every operation. A name does not depend on which are
// chosen or on their order, so a grant never passes from one operation to another.
func (d *document) entries(log func(string, ...any)) (entries []*entry) {
	d.work = documentWork
	named := map[string]int{}
	for _, path := range d.object(d.child("", d.root, "paths")) {
		if strings.HasPrefix(path.Name, "x-") {
			continue
		}
		item, err := d.follow(path.Value)
		if err != nil {
			log("%.200q is left out: %v", path.Name, err)
		}
		for _, method := range methods {
			if !item.Has(method) {
				continue
			}
			e := &entry{method: strings.ToUpper(method), path: path.Name, shared: item.Get("parameters"), source: item.Get(method)}
			e.id = d.object(e.source).Text("operationId")
			e.name = cmp.Or(identifier(e.id), generatedName(method, e.path))
			named[e.name]++
			entries = append(entries, e)
		}
		if len(entries) > maxOperations || d.work < 0 {
			log("the paths after %.200q are left out: the document has too many", path.Name)
			break
		}
	}
	for _, e := range entries {
		if named[e.name] > 1 {
			e.name = withDigest(e.name, e.String())
		}
	}
	return entries
}

func choose(entries []*entry, patterns []config.Pattern, log func(string)) (chosen []*entry) {
	for _, e := range entries {
		if patterns == nil && readsOnly(e.method) || slices.ContainsFunc(patterns, e.chosenBy) {
			chosen = append(chosen, e)
		}
	}
	for _, p := range patterns {
		if !slices.ContainsFunc(chosen, func(e *entry) bool { return e.chosenBy(p) }) {
			log(fmt.Sprintf("operations: %.200q chooses nothing", p))
		}
	}
	if patterns == nil && len(chosen) == 0 {
		log("the document has no GET or HEAD operation, and others are served only if `operations` chooses them")
	}
	return chosen
}

func readsOnly(method string) bool { return method == http.MethodGet || method == http.MethodHead }
