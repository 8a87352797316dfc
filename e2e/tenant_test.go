package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

func tenantBlock(name string, content ...string) string {
	return fmt.Sprintf("tenant %q {\n%s\n}\n", name, strings.Join(content, "\n"))
}

// person is a user whose key is that of "TENANT-NAME".
func person(tenant, name string, settings ...string) string {
	return fmt.Sprintf("user %q {\nkey = %q\n%s\n}\n", name, keyOf(tenant+"-"+name), strings.Join(settings, "\n"))
}

// reaching lets a tenant's document name a server on loopback.
func reaching(url string) string {
	return fmt.Sprintf("network = [%q]", strings.TrimPrefix(url, "http://"))
}

func (g *gateway) tryAPI(key, method, path, body string) (int, string) {
	return g.request(method, "/api"+path, body, map[string]string{"Authorization": "Bearer " + key, "Content-Type": "application/json"})
}

// api makes a request that must succeed.
func (g *gateway) api(user, method, path, body string) gjson.Result {
	g.t.Helper()
	status, text := g.tryAPI(keyOf(user), method, path, body)
	if status/100 != 2 {
		g.t.Fatalf("%s %s: %d %s", method, path, status, text)
	}
	return gjson.Parse(text)
}

func (g *gateway) documentFile(document ...string) string {
	path := filepath.Join(g.home, "team.hcl")
	writeFile(g.t, path, strings.Join(document, "\n"))
	return path
}

// apply puts a document in force for acme.
func (g *gateway) apply(document ...string) string {
	g.t.Helper()
	return g.runAs("acme-boss", "apply", g.documentFile(document...))
}

// acmeKey has the operator make a key for a user of acme.
func (g *gateway) acmeKey(user string) func(*client) {
	g.t.Helper()
	return withKey(strings.TrimSpace(g.run("key", "create", user, "--tenant", "acme")))
}

var boss = person("acme", "boss", "admin = true")

const greedy = "role \"all\" {\nallow \"*\" {}\nresources \"*\" {}\n}\nuser \"ana\" {\nroles = [\"all\"]\n}\n"

func TestNoRoleInATenantPassesItsCeiling(t *testing.T) {
	t.Parallel()
	_, lent := remote(t, "s", "/mcp", fake.Options{Modern: true}, `tenants = ["acme"]`)
	_, kept := remote(t, "kept", "/mcp", fake.Options{Modern: true})
	g := serve(t, lent, kept, "guard \"s__greet\" {\ncheck { condition = args.name != \"root\" }\n}",
		tenantBlock("acme", boss, `tools = ["s__greet", "s__echo"]`, "guard \"s__echo\" {\ncheck { condition = args.n < 10 }\n}", "quota {\ncalls = 3\nevery = \"day\"\n}"))
	contains(t, g.apply(greedy), "ana", "+ s__greet", "Version 1")
	ana := g.client(t, modern, "", g.acmeKey("ana"))
	equal(t, "tools", ana.tools(), `["call_tool","find_tools","read_result","s__echo","s__greet"]`)
	for _, tool := range []string{"s__set", "kept__echo", "run_code"} {
		equal(t, tool, ana.call(tool, "").code(), -32602)
	}
	lacks(t, ana.do("resources/list", "").Raw+g.runAs("acme-boss", "status"), "kept")
	equal(t, "the operator's guard", ana.call("s__greet", `{"name":"root"}`).denial(), "forbidden")
	equal(t, "the tenant block's guard", ana.call("s__echo", `{"n":10}`).denial(), "forbidden")
	for range 3 {
		equal(t, "within the quota", ana.call("s__greet", `{"name":"Ana"}`).text(), "Hello, Ana!")
	}
	g.apply(greedy, "user \"bob\" {\nroles = [\"all\"]\n}")
	g.stop()
	g.start()
	equal(t, "past the quota", g.client(t, modern, "", g.acmeKey("bob")).call("s__greet", `{"name":"Bob"}`).denial(), "quota_exceeded")
	contains(t, g.fails(as("acme-boss"), "tenants"), "default tenant")
	contains(t, g.run("tenants"), "acme", "boss")
}

func TestADocumentHasVersions(t *testing.T) {
	t.Parallel()
	_, lent := remote(t, "s", "/mcp", fake.Options{Modern: true}, `tenants = ["*"]`)
	g := serve(t, lent, tenantBlock("acme", boss, person("acme", "eve"), `quota { storage = "20KB" }`))
	granting := func(tool string) string {
		return "role \"r\" {\nallow \"" + tool + "\" {}\n}\nuser \"ana\" {\nroles = [\"r\"]\n}\n"
	}
	const test = "test \"greets\" {\nuser = \"ana\"\ntool = \"s__greet\"\nexpect = \"allow\"\n}"
	g.apply("\uFEFF" + strings.ReplaceAll(granting("s__greet")+test, "\n", "\r\n"))
	ana := g.client(t, legacy, "", g.acmeKey("ana"))
	stream := ana.watch()

	contains(t, g.fails(as("acme-eve"), "apply", g.documentFile(granting("*"))), "admin = true")
	contains(t, g.fails(as("acme-boss"), "apply", g.documentFile(granting("s__echo"), test)), `"greets" expects allow`)
	contains(t, g.fails(as("acme-boss"), "apply", g.documentFile(granting("s__echo"), "#"+strings.Repeat("-", 30_000))), "storage quota")
	contains(t, g.runAs("acme-boss", "apply", "--dry-run", g.documentFile(granting("s__echo"))), "+ s__echo", "- s__greet", "Nothing is changed")
	status, _ := g.tryAPI(keyOf("acme-boss"), http.MethodPost, "/documents", `{"text":"","base":0}`)
	equal(t, "a stale base", status, http.StatusConflict)
	lacks(t, ana.tools(), "s__echo")

	contains(t, g.apply(granting("s__echo")), "Version 2")
	stream.expect("notifications/tools/list_changed")
	equal(t, "a lost tool", ana.call("s__greet", "").code(), -32602)
	contains(t, g.runAs("acme-boss", "document", "restore", "1"), "Version 3", "+ s__greet")
	g.kill()
	g.start()
	contains(t, g.client(t, modern, "", withKey(ana.key)).tools(), "s__greet")
	contains(t, g.runAs("acme-boss", "document", "show", "2"), "s__echo")
	first := g.api("acme-boss", http.MethodGet, "/documents?limit=2", "")
	rest := g.api("acme-boss", http.MethodGet, "/documents?limit=2&after="+first.Get("next").String(), "")
	equal(t, "pages", first.Get("documents.#.version").Raw+rest.Get("documents.#.author").Raw, `[3,2]["boss"]`)
	equal(t, "records", strings.Count(g.runAs("acme-boss", "audit", "list", "--json", "--outcome", "ok"), "api/apply-document"), 3)

	// The operator takes a name that the document uses. Its denies and guards are gone with it, so nothing is granted.
	g.reload(lent, tenantBlock("acme", boss, "role \"r\" {\nallow \"*\" {}\n}", person("acme", "eve", `roles = ["r"]`)))
	equal(t, "under a broken document", g.client(t, modern, "acme-eve").call("s__echo", "").code(), -32602)
	contains(t, g.runAs("acme-boss", "status"), "Name taken")
	contains(t, g.run("status"), "tenant acme does not load")
	g.apply("")
	equal(t, "once it is mended", g.client(t, modern, "acme-eve").call("s__echo", "").text(), "echo")

	g.reload(lent)
	status, _ = g.get("/api/status", ana.key)
	equal(t, "a key of a tenant that is gone", status, http.StatusUnauthorized)
}

func TestADocumentReachesOnlyWhatTheOperatorLists(t *testing.T) {
	t.Parallel()
	private, listed := fake.New(fake.Options{Modern: true}), listen(t, fake.New(fake.Options{Modern: true}))
	var reached syncBuffer
	address := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(&reached, r.URL)
		private.ServeHTTP(w, r)
	})).URL
	g := serve(t, tenantBlock("acme", boss, reaching(listed.URL)), person("default", "root", "admin = true"))
	g.api("default-root", http.MethodPut, "/secrets/token", `{"value":"the-operators-0123456789"}`)
	g.api("acme-boss", http.MethodPut, "/secrets/own", `{"value":"the-tenants-0123456789"}`)
	at := func(url string) string { return "url = " + quote(url+"/mcp") }
	g.apply(greedy,
		serverBlock("by-address", at(address)), serverBlock("by-name", at(strings.Replace(address, "127.0.0.1", "localhost", 1))),
		serverBlock("described", at(listed.URL), "openapi = "+quote(address+"/spec.json")),
		serverBlock("borrower", at(listed.URL), `headers = { X-Token = secret("token") }`),
		serverBlock("listed", at(listed.URL), `headers = { X-Token = secret("own") }`))
	ana := g.client(t, modern, "", g.acmeKey("ana"))
	contains(t, strings.ToLower(ana.call("listed__echo", "").Raw), "x-token")
	for _, server := range []string{"by-address", "by-name", "described", "borrower"} {
		lacks(t, ana.call(server+"__echo", "").Raw, `"text":"echo"`)
	}
	contains(t, g.runAs("acme-boss", "status"), "gatehouse secret set token")
	equal(t, "requests to the private address", reached.String(), "")
}

func TestAMintedKeyHasItsOwnAttributesAndFewerRoles(t *testing.T) {
	t.Parallel()
	_, block := remote(t, "s", "/mcp", fake.Options{Modern: true})
	_, keyed := remote(t, "keyed", "/mcp", fake.Options{Modern: true}, "personal_key {}")
	g := serve(t, block, keyed, "guard \"s__name\" {\ncheck { condition = !contains(user.roles, \"writer\") }\n}", member("app", `mints = ["agent"]`), member("eve"), member("agent", "admin = true", `roles = ["orders", "writer"]`, "attributes = { orders = [] }"),
		"role \"orders\" {\nallow \"keyed__*\" {}\nallow \"s__name\" {}\nallow \"s__echo\" {\ncheck { condition = contains(user.orders, args.id) }\n}\n}\nrole \"writer\" {\nallow \"s__set\" {}\n}")
	mint := func(members string) string {
		return g.api("app", http.MethodPost, "/keys/mint", `{"user":"agent",`+members+`}`).Get("key").String()
	}
	key := mint(`"roles":["orders"],"attributes":{"orders":[9007199254740993]}`)
	g.kill()
	g.start()
	c := g.client(t, modern, "", withKey(key))
	equal(t, "its order", c.call("s__echo", `{"id":9007199254740993}`).text(), "echo")
	equal(t, "the next order", c.call("s__echo", `{"id":9007199254740992}`).denial(), "forbidden")
	equal(t, "the role that it left", c.call("s__set", "").code(), -32602)
	equal(t, "a guard against the role that it left", c.call("s__name", "").denial(), "forbidden")
	contains(t, c.call("keyed__connect", "").text(), "minted key cannot")
	for _, r := range g.routes(keyOf("eve")) {
		statuses, _ := r.try(g, key, "agent")
		equal(t, r.method+" "+r.path+" is open to it", statuses[0] != http.StatusForbidden, r.path == "/api/status" || r.path == "/api/tools" || strings.HasSuffix(r.path, "/call"))
	}
	for body, want := range map[string]int{
		`{"user":"eve"}`: 403, `{"user":"agent","roles":["other"]}`: 422, `{"user":"agent","ttl":"25h"}`: 422, `{"user":"agent","attributes":{"name":"eve"}}`: 422,
	} {
		status, _ := g.tryAPI(keyOf("app"), http.MethodPost, "/keys/mint", body)
		equal(t, body, status, want)
	}
	brief := mint(`"ttl":"1ms"`)
	eventually(t, "expiry", func() bool { status, _ := g.get("/api/tools", brief); return status == http.StatusUnauthorized })
}

func TestTheOperatorsTermsGoWithALentServer(t *testing.T) {
	t.Parallel()
	f, canary := fake.New(fake.Options{Modern: true, Name: "base"}), listen(t, fake.New(fake.Options{Modern: true, Name: "internal"}))
	var failing atomic.Bool
	base := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failing.Load() {
			http.Error(w, "db7.internal is down", http.StatusInternalServerError)
			return
		}
		f.ServeHTTP(w, r)
	}))
	g := serve(t, `role "all" {}`,
		serverBlock("s", "url = "+quote(base.URL+"/mcp"), `tenants = ["*"]`, "version \"internal\" {\nurl = "+quote(canary.URL+"/mcp")+"\nroles = [\"all\"]\n}"),
		"guard \"s__greet\" {\napproval { by = [\"all\"] }\n}", "limit \"gentle\" {\ntools = \"s__echo\"\ncalls = 1\nevery = \"day\"\n}",
		tenantBlock("acme", boss, `tools = ["s__greet", "s__echo", "s__name"]`))
	contains(t, g.fails(as("acme-boss"), "apply", g.documentFile(`role "r" { versions = { s = "internal" } }`)), "Only the operator")
	g.apply(greedy)
	ana := g.client(t, modern, "", g.acmeKey("ana"))
	equal(t, "the version for a role of the operator's name", ana.call("s__name", "").text(), "base")
	equal(t, "the operator's approval", ana.call("s__greet", "").denial(), "forbidden")
	equal(t, "the operator's limit", ana.call("s__echo", "").denial()+ana.call("s__echo", "").denial(), "quota_exceeded")
	lacks(t, g.runAs("acme-boss", "status", "s")+g.runAs("acme-boss", "tools", "--lint", "--json"), "s__set", base.URL)
	failing.Store(true)
	lacks(t, ana.call("s__name", "").Raw+g.runAs("acme-boss", "audit", "list", "--json"), "db7.internal")
}

func TestAFullTenantCanTakeThingsOut(t *testing.T) {
	t.Parallel()
	large := `{"name":"large","inputSchema":{"type":"object"},"description":"` + strings.Repeat("x ", 50_000) + `"}`
	own := listen(t, fake.New(fake.Options{Modern: true, Extra: []string{large}}))
	g := serve(t, tenantBlock("acme", boss, reaching(own.URL), `quota { storage = "20KB" }`))
	document := []string{greedy, serverBlock("own", "url = "+quote(own.URL+"/mcp")), "#" + strings.Repeat("-", 15_000)}
	g.apply(document...)
	equal(t, "a server whose catalog does not fit", g.client(t, modern, "", g.acmeKey("ana")).call("own__echo", "").text(), "echo")
	g.runAs("acme-boss", "key", "create", "ana")
	contains(t, g.fails(as("acme-boss"), "apply", g.documentFile(append(document, "# more")...)), "storage quota")
	g.apply(document[0], document[2])
}
