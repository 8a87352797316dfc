package e2e

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

const narrow = `
role "support" {
  allow "s__g*" {}
  allow "s__echo" {}
  resources "s" { uris = ["fake://s/files/public/*"] }
  prompts "s" { names = ["greet"] }
}
role "careful" {
  deny "s__grow" {}
}
user "ana" {
  roles = ["support", "careful"]
  key   = "key-of-ana-0123456789"
}
`

func TestWhatIsNotGrantedLooksAbsent(t *testing.T) {
	t.Parallel()
	f, server := remote(t, "s", "/mcp", fake.Options{Modern: true})
	g := serve(t, narrow, server, local("other", fake.Options{}))
	for _, e := range eras {
		c := g.client(t, e, "ana")
		equal(t, "tools", c.tools(), `["read_result","s__echo","s__get","s__greet"]`)
		equal(t, "tools of one server", g.client(t, e, "ana", at("s")).tools(), `["echo","get","greet","read_result"]`)
		equal(t, "prompts", c.do("prompts/list", "").Get("result.prompts.#.name").Raw, `["s__greet"]`)
		equal(t, "resources", c.do("resources/list", "").Get("result.resources").Raw, `[]`)

		failure := func(method, params, name string) string {
			r := c.do(method, strings.ReplaceAll(params, "NAME", name))
			equal(t, "is an error", r.Get("error").Exists(), true)
			return strings.ReplaceAll(r.Get("error").Raw, name, "NAME")
		}
		for _, test := range [][]string{
			{"tools/call", `"name":"NAME"`, "s__gone", "s__set", "s__grow", "other__echo", "gateway_status", "nowhere__x", "S__ECHO"},
			{"prompts/get", `"name":"NAME"`, "s__gone", "s__secret", "other__greet"},
			{"completion/complete", `"ref":{"type":"ref/prompt","name":"NAME"}`, "s__gone", "s__secret"},
			{"resources/read", `"uri":"NAME"`, "no://where", "fake://s/doc", "fake://other/doc", "fake://s/files/public/../key", "fake://s/files/public/%2E%2e/key"},
		} {
			for _, name := range test[3:] {
				equal(t, name, failure(test[0], test[1], name), failure(test[0], test[1], test[2]))
			}
		}
		equal(t, "a denied tool by its own name", g.client(t, e, "ana", at("s")).call("grow", "").code(), -32602)
		equal(t, "a granted resource", c.do("resources/read", `"uri":"fake://s/files/public/a.txt"`).Get("result.contents.0.text").String(), "from s")
	}
	equal(t, "what reached the server", f.Count("tools/call")+f.Count("prompts/get")+f.Count("completion/complete")+f.Count("resources/read"), 2)

	ungranted, absent := g.client(t, modern, "ana", at("other")).do("tools/list", ""), g.client(t, modern, "ana", at("absent")).do("tools/list", "")
	equal(t, "an ungranted server", ungranted.status, http.StatusNotFound)
	equal(t, "beside an absent one", ungranted.Raw, strings.Replace(absent.Raw, "absent", "other", 1))

	record := g.audit("--tool", "s__grow")[0]
	equal(t, "outcome", record.Get("outcome").String(), "forbidden")
	equal(t, "rule", record.Get("rule").String(), `role "careful": deny "s__grow" (gatehouse.hcl:9)`)
	equal(t, "outcome of an absent tool", g.audit("--tool", "s__gone")[0].Get("outcome").String(), "not_found")
}

func TestTheLifeOfAKey(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone)
	key := strings.TrimSpace(g.run("key", "create", "ana", "--name", "laptop"))
	works := func(key string) (bool, string) {
		r := g.client(t, modern, "", withKey(key)).call("gateway_status", "")
		return r.Get("result.structuredContent.user").String() == "ana", r.Raw
	}
	g.kill()
	g.start()
	ok, _ := works(key)
	equal(t, "works after a restart", ok, true)

	listed := g.run("key", "list", "--json")
	lacks(t, listed+g.run("key", "list")+g.output.String(), key)
	err := filepath.WalkDir(g.dataPath(""), func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			lacks(t, string(must(os.ReadFile(path))), key[14:], keyOf("ana"))
		}
		equal(t, "others' access to "+path, must(d.Info()).Mode().Perm()&0o077, 0)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	id := gjson.Get(listed, `..#(name=="laptop").id`).String()
	streams := []*news{g.client(t, modern, "", withKey(key)).watch(), g.client(t, legacy, "", withKey(key)).watch()}
	g.run("key", "revoke", id)
	for _, n := range streams {
		n.expect("")
	}
	for range 2 {
		_, why := works(key)
		contains(t, why, "revoked")
		g.kill()
		g.start()
	}
	contains(t, g.run("audit", "list", "--json"), "api/create-key", "api/revoke-key", `"key_id":"`+id+`"`)

	brief := strings.TrimSpace(g.run("key", "create", "ana", "--expires", "1s"))
	eventually(t, "expiry", func() bool { _, why := works(brief); return strings.Contains(why, "expired") })
	contains(t, g.run("key", "list"), "expired", "revoked", "active")
	contains(t, g.fails(nil, "key", "create", "nobody"), `no user "nobody"`)
	contains(t, g.fails(nil, "key", "create", "ana", "--expires", "soon"), "30d")
	contains(t, g.fails(nil, "key", "revoke", "nothing"), "key list")
}

func TestEveryAPIRouteNeedsAKeyAndMostAnAdmin(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone)
	status, spec := g.get("/api/openapi.json", keyOf("eve"))
	equal(t, "the description", status, http.StatusOK)
	forAnyUser := map[string]bool{
		"get /api/status": true, "get /api/tools": true, "get /api/tools/lint": true, "post /api/tools/{tool}/call": true,
		"get /api/approvals": true, "post /api/approvals/{id}/approve": true, "post /api/approvals/{id}/reject": true,
		"post /api/keys/mint": true, "get /api/connections": true, "post /api/connections/{server}": true, "delete /api/connections/{server}": true,
	}
	routes := 0
	for path, operations := range gjson.Get(spec, "paths").Map() {
		for method := range operations.Map() {
			routes++
			try := func(key string) int {
				status, _ := g.request(strings.ToUpper(method), strings.NewReplacer("{", "", "}", "").Replace(path), "", map[string]string{"Authorization": "Bearer " + key})
				return status
			}
			equal(t, method+" "+path+" with no key", try(""), http.StatusUnauthorized)
			equal(t, method+" "+path+" is forbidden to a user", try(keyOf("ana")) == http.StatusForbidden, !forAnyUser[method+" "+path])
		}
	}
	equal(t, "there are routes for admins", routes > len(forAnyUser), true)
	contains(t, g.fails(as("eve"), "tools", "--user", "ana"), "admin = true")
	contains(t, g.run("tools", "--user", "ana"), "gateway_status")
}
