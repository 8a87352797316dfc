package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

// confidential is in everything that acme's ana stores, and in nothing that anyone else sends.
const confidential = "confidential"

const about = `{"name":"` + confidential + `","value":"` + confidential + `","method":"elicitation/create"}`

// neighbours is a gateway on which acme's ana has left one of everything.
// The other tenants have users of the same names, with the same rights.
type neighbours struct {
	*gateway
	strangers map[string]string // keys, by whose they are
	handles   []string          // names and ids of what is acme's

	session, task, result, approval, resume string
}

func settle(t *testing.T) *neighbours {
	people := func(tenant string) string {
		return `role "all" {
  allow "*" {}
  allow "s__greet" {
    approval { wait = "0s" }
  }
}
` + person(tenant, "boss", "admin = true", `roles = ["all"]`) + person(tenant, "ana", `roles = ["all"]`) + person(tenant, "bob", `roles = ["all"]`)
	}
	lent := local("s", fake.Options{}, `tenants = ["*"]`, "tool \"get\" {\nrisk = \"read\"\ncache = \"1h\"\n}") +
		local("pooled", fake.Options{}, `tenants = ["*"]`, `share = "tenant"`)
	own := listen(t, fake.New(fake.Options{Modern: true}))
	g := serve(t, `drain = "10ms"`, lent, people("default"), tenantBlock("globex", people("globex")), tenantBlock("acme", people("acme"), reaching(own.URL)))
	n := &neighbours{gateway: g, strangers: map[string]string{
		"another tenant's admin": keyOf("globex-boss"), "another tenant's ana": keyOf("globex-ana"),
		"the operator": keyOf("default-boss"), "another user": keyOf("acme-bob"),
	}}
	g.api("acme-boss", http.MethodPut, "/secrets/acmes-secret", `{"value":"`+confidential+`-0123456789"}`)
	g.apply("# "+confidential,
		serverBlock("acmes-server", "url = "+quote(own.URL+"/mcp")), serverBlock("acmes-keyed", "url = "+quote(own.URL+"/mcp"), "personal_key {}"),
		"role \"acmes-role\" {\nallow \"acmes-*\" {}\n}", "user \"acmes-user\" {\nroles = [\"acmes-role\"]\n}",
		"guard \"acmes-*\" {\ncheck { condition = user.name != \"bob\" }\n}",
		"limit \"acmes-limit\" {\ntools = \"s__name\"\ncalls = 1\nevery = \"day\"\nper = \"tool\"\nsuspend = true\n}")
	key := g.api("acme-boss", http.MethodPost, "/keys", `{"user":"acmes-user","name":"`+confidential+`"}`)
	g.api("acme-ana", http.MethodPost, "/connections/acmes-keyed", `{"key":"`+confidential+`-key-0123456789"}`)

	old, ana := g.client(t, legacy, "acme-ana"), g.client(t, modern, "acme-ana", can(canAnswerAll))
	ana.call("s__set", about)
	ana.call("pooled__set", about)
	equal(t, "what is cached", ana.call("s__get", "").text(), confidential)
	n.session, n.task = old.headers["Mcp-Session-Id"], old.startTask("s__slow_compute", `{"seconds":600}`)
	n.result = ana.call("s__raw", answering(`"content":[`+textBlock(strings.Repeat(confidential+" ", 20_000))+`]`)).handle()
	n.approval = ana.call("s__greet", about).approval()
	parked := ana.do("tools/call", toolCall("s__ask", about)).Get("result")
	n.resume = toolCall("s__ask", about) + "," + ana.responses(parked) + `,"requestState":` + parked.Get("requestState").Raw
	for range 2 {
		g.client(t, modern, "acme-boss").call("s__name", "")
	}
	n.handles = []string{
		n.session, gjson.Parse("{" + n.task + "}").Get("taskId").String(), n.result, n.approval, parked.Get("requestState").String(), key.Get("id").String(),
		g.api("acme-boss", http.MethodGet, "/audit?tool=s__set", "").Get("records.0.id").String(),
		g.api("acme-boss", http.MethodGet, "/breakers", "").Get("breakers.0.name").String(),
		"acmes-secret", "acmes-server", "acmes-server__echo", "acmes-keyed", "acmes-user", "acmes-role", "acme", "1",
	}
	if slices.Contains(n.handles, "") {
		t.Fatalf("something was not made: %q", n.handles)
	}
	return n
}

// route is an operation of the OpenAPI document.
type route struct {
	method, path string
	gjson.Result
	body gjson.Result // its schema
}

func (g *gateway) routes(key string) (routes []route) {
	_, text := g.get("/api/openapi.json", key)
	spec := gjson.Parse(text)
	for path, operations := range spec.Get("paths").Map() {
		for method, op := range operations.Map() {
			ref := op.Get("requestBody.content.application/json.schema.$ref").String()
			routes = append(routes, route{strings.ToUpper(method), path, op, spec.Get(strings.ReplaceAll(strings.TrimPrefix(ref, "#/"), "/", "."))})
		}
	}
	// Reads come first, and deletions last.
	slices.SortFunc(routes, func(a, b route) int {
		return strings.Compare(fmt.Sprint(a.method != http.MethodGet, a.method == http.MethodDelete, a.path), fmt.Sprint(b.method != http.MethodGet, b.method == http.MethodDelete, b.path))
	})
	return routes
}

var pathParameter = regexp.MustCompile(`\{\w+\}`)

// try puts a value into the route's path and required members, and then into each other place that takes text.
func (r route) try(g *gateway, key, value string) (statuses []int, bodies string) {
	send := func(query string, members map[string]any) {
		body := ""
		if r.Get("requestBody").Exists() {
			body = string(must(json.Marshal(members)))
		}
		status, text := g.request(r.method, pathParameter.ReplaceAllLiteralString(r.path, url.PathEscape(value))+query, body,
			map[string]string{"Authorization": "Bearer " + key, "Content-Type": "application/json"})
		statuses, bodies = append(statuses, status), bodies+text
	}
	forms := map[string]any{"string": value, "array": []string{value}}
	formOf := func(schema gjson.Result) any { return forms[schema.Get("type").Array()[0].String()] }
	required := map[string]any{}
	for _, name := range r.body.Get("required").Array() {
		required[name.String()] = formOf(r.body.Get("properties." + name.String()))
	}
	send("", required)
	for _, p := range r.Get(`parameters.#(in=="query")#`).Array() {
		if p.Get("schema.type").String() != "boolean" {
			send("?"+p.Get("name").String()+"="+url.QueryEscape(value), required)
		}
	}
	for name, schema := range r.body.Get("properties").ForEach {
		if schema.Get("type").Exists() && formOf(schema) != nil && required[name.String()] == nil {
			members := maps.Clone(required)
			members[name.String()] = formOf(schema)
			send("", members)
		}
	}
	return statuses, bodies
}

func (r route) isList() bool { return r.method == http.MethodGet && !pathParameter.MatchString(r.path) }

// decoy has the form of a handle, and names nothing.
func decoy(handle string) string {
	if handle == "1" {
		return "2"
	}
	at, other := strings.IndexFunc(handle, unicode.IsLetter), "e"
	if strings.EqualFold(handle[at:at+1], other) {
		other = "d"
	}
	return handle[:at] + other + handle[at+1:]
}

func TestNoAPIRouteShowsOrChangesWhatIsAnothers(t *testing.T) {
	t.Parallel()
	n := settle(t)
	routes := n.routes(keyOf("acme-boss"))
	holdings := func() (all string) {
		for _, r := range routes {
			if r.isList() && r.path != "/api/audit" && r.path != "/api/status" { // which time alone changes
				_, admins := n.get(r.path, keyOf("acme-boss"))
				_, own := n.get(r.path, keyOf("acme-ana"))
				all += admins + own
			}
		}
		return all
	}
	before := holdings()
	contains(t, before, confidential, n.approval, "acmes-secret", `"connected":true`)

	for who, key := range n.strangers {
		handles, private := n.handles, n.handles[:len(n.handles)-2]
		if who == "another user" { // who shares the tenant's servers and tools
			handles, private = slices.DeleteFunc(slices.Clone(handles), func(h string) bool { return strings.HasPrefix(h, "acmes-server") || h == "acmes-keyed" }), private[:8]
		}
		for _, r := range routes {
			if who == "the operator" && strings.HasPrefix(r.path, "/api/tenants") { // who names the tenants, and gives out their first keys
				continue
			}
			for _, shared := range []string{"ana", "s", "s__get"} {
				_, bodies := r.try(n.gateway, key, shared)
				lacks(t, who+" "+r.path+bodies, confidential)
			}
			if _, text := n.get(r.path, key); r.isList() && r.path != "/api/audit" { // which by now holds the stranger's own tries
				lacks(t, who+" "+r.path+text, private...)
			}
			for _, handle := range handles {
				statuses, bodies := r.try(n.gateway, key, handle)
				lacks(t, who+" "+r.path+bodies, confidential)
				nothing, _ := r.try(n.gateway, key, decoy(handle))
				equal(t, fmt.Sprint(who, " at ", r.method, " ", r.path, " with ", handle), fmt.Sprint(statuses), fmt.Sprint(nothing))
			}
		}
	}
	equal(t, "what acme holds", holdings(), before)

	// A route that finds nothing for the owner either has not been tested: settle must make what it looks for.
	for _, r := range routes {
		operators := strings.HasPrefix(r.path, "/api/tenants") || strings.HasSuffix(r.path, "/upgrade") // a tenant has no packages
		found := !pathParameter.MatchString(r.path) || operators
		for _, handle := range n.handles {
			statuses, _ := r.try(n.gateway, keyOf("acme-boss"), handle)
			nothing, _ := r.try(n.gateway, keyOf("acme-boss"), decoy(handle))
			if found = found || !slices.Equal(statuses, nothing) || statuses[0] < 300; found {
				break
			}
		}
		equal(t, "the owner finds something at "+r.method+" "+r.path, found, true)
	}
}

func TestNoHandleWorksForAnother(t *testing.T) {
	t.Parallel()
	n := settle(t)
	for who, key := range n.strangers {
		for _, e := range eras {
			c := n.client(t, e, "", withKey(key), can(takesTasks))
			for _, method := range []string{"tasks/get", "tasks/cancel", map[era]string{modern: "tasks/update", legacy: "tasks/result"}[e]} {
				equal(t, who+" at "+method, c.do(method, n.task).code(), -32602)
			}
			lacks(t, c.do("tasks/list", "").Raw, "taskId")
			equal(t, who+" reads a result", c.call("read_result", `{"handle":"`+n.result+`"}`).text(), c.call("read_result", `{"handle":"`+decoy(n.result)+`"}`).text())
			own := c.call("s__greet", about).approval()
			equal(t, who+" gets an approval of their own", own != "" && own != n.approval, true)
			if lacks(t, c.call("s__get", "").Raw, confidential); who != "another user" {
				lacks(t, c.call("pooled__get", "").Raw+c.tools()+c.call("gateway_status", "").Raw+c.call("find_tools", `{"query":"acmes server echo"}`).Raw, confidential, "acmes-")
				equal(t, who+" under acme's suspension", c.call("s__name", "").denial(), "")
			}
		}
		equal(t, who+" resumes a call", n.client(t, modern, "", withKey(key), can(canAnswerAll)).do("tools/call", n.resume).code(), -32602)
		c := n.client(t, legacy, "", withKey(key))
		c.headers["Mcp-Session-Id"] = n.session
		for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
			res := must(c.open(context.Background(), method, c.message("", "ping", "", ""))) //nolint:bodyclose // the next line does
			_ = res.Body.Close()
			equal(t, who+" in a session, by "+method, res.StatusCode, http.StatusNotFound)
		}
	}
	equal(t, "another user's connection", n.client(t, modern, "acme-boss").call("acmes-keyed__connect", "").denial(), "authorization_required")

	ana := n.client(t, legacy, "acme-ana")
	ana.headers["Mcp-Session-Id"] = n.session
	ana.awaitTask(n.task, "working")
	ana.do("tasks/cancel", n.task)
	contains(t, ana.readBack(n.result), confidential)
	contains(t, n.client(t, modern, "acme-ana", can(canAnswerAll)).do("tools/call", n.resume).text(), "Ana")
	n.api("acme-boss", http.MethodPost, "/approvals/"+n.approval+"/approve", "{}")
}
