package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

// member is the config of a user with a known key.
func member(name string, settings ...string) string {
	return fmt.Sprintf("user %q {\nkey = %q\n%s\n}\n", name, keyOf(name), strings.Join(settings, "\n"))
}

// roleOf is the config of a user who has a role of their own.
func roleOf(name, grants string, settings ...string) string {
	return fmt.Sprintf("role \"of-%s\" {\n%s\n}\n", name, grants) + member(name, append(settings, `roles = ["of-`+name+`"]`)...)
}

// answering is the arguments that make the fake's raw tool answer with the members.
func answering(members string) string { return `{"members":` + quote(members) + `}` }

func textBlock(text string) string { return `{"type":"text","text":` + quote(text) + `}` }

const payTool = `{"name":"pay","inputSchema":{"type":"object","properties":{"amount":{"type":"number"},"memo":{"type":"string"},"force":{"type":"boolean"}}}}`

func TestBadArgumentsNeverReachTheServer(t *testing.T) {
	t.Parallel()
	f, block := remote(t, "s", "/mcp", fake.Options{Modern: true, Extra: []string{payTool}})
	grants := `
allow "s__*" {}
allow "s__pay" {
  check { condition = !contains(keys(args), "force") }
}
allow "s__echo" {
  schema = { properties = { id = { enum = "${user.ids}" }, limit = { maximum = 10 }, to = { properties = { host = { const = "a" } } } } }
  check { condition = args.n != 0 && try(args.size, 0) <= 5 }
}`
	g := serve(t, block, roleOf("ana", grants, `attributes = { ids = [9007199254740993, "é"] }`), roleOf("bob", grants), roleOf("eve", grants, `attributes = { ids = "x" }`))
	ana := g.client(t, modern, "ana")
	for arguments, want := range map[string]string{
		`{"n":1}`: "", `{"n":1.10,"id":9007199254740993,"size":null,"other":{"N":1}}`: "", `{"n":1,"id":"é","limit":10}`: "",
		`{}`: "forbidden", `{"n":"0"}`: "forbidden", `{"n":0e7}`: "forbidden", `{"n":null}`: "forbidden", `{"n":[1]}`: "forbidden",
		`{"n":1,"size":"9"}`: "forbidden", `{"n":1,"size":5.0000000000000000001}`: "forbidden", `{"n":1,"limit":"99"}`: "forbidden",
		`{"n":1,"id":9007199254740992}`: "forbidden", `{"n":1,"id":"e\u0301"}`: "forbidden", `{"n":1e999999999}`: "invalid_arguments",
		`{"n":1,"N":0}`: "forbidden", `{"n":1,"ſize":9}`: "forbidden", `{"n":1,"ID":"x"}`: "forbidden", `{"n":1,"to":{"Host":"b"}}`: "forbidden",
	} {
		before := f.Count("echo")
		equal(t, arguments, ana.call("s__echo", arguments).denial(), want)
		equal(t, arguments+" was sent", f.Count("echo") > before, want == "")
	}
	for _, arguments := range []string{`{"amount":"5"}`, `{"Force":true}`} {
		equal(t, arguments, ana.call("s__pay", arguments).denial(), "invalid_arguments")
	}
	contains(t, g.client(t, legacy, "bob").call("s__echo", `{"n":1}`).text(), "user.ids is missing")
	equal(t, "an attribute of the wrong type", g.client(t, legacy, "eve").call("s__echo", `{"n":1}`).denial(), "forbidden")
	equal(t, "calls to pay", f.Count("pay"), 0)
}

func TestNothingOutsideTheFieldsLeaves(t *testing.T) {
	t.Parallel()
	g := serve(t, allUpstreams(t, fake.Options{}), roleOf("ana", `allow "*" { fields = ["$.id", "$.rows[*].n"] }`))
	const (
		doc   = `{"id":9223372036854775807,"pay":"HIDDEN","rows":[{"n":1.10,"x":"HIDDEN"},{"y":"HIDDEN"},"HIDDEN"]}`
		shown = `{"id":9223372036854775807,"rows":[{"n":1.10},{}]}`
	)
	g.pairings(func(t *testing.T, e era, server string) {
		c := g.client(t, e, "ana", can(canAnswerAll))
		r := c.call(server+"__raw", answering(`"structuredContent":`+doc+`,"_meta":{"x":"HIDDEN"},"HIDDEN":1,"content":[`+
			`{"type":"text","text":`+quote("\uFEFF "+doc)+`,"_meta":{"x":"HIDDEN"}},`+textBlock(doc+"\r\n"+doc)+`,`+
			`{"type":"resource","resource":{"uri":"a:HIDDEN","text":`+quote(doc)+`}},`+textBlock("Paid HIDDEN")+`,`+textBlock(`"HIDDEN"`)+`,`+
			textBlock(doc+" HIDDEN")+`,{"type":"image","data":"HIDDEN","mimeType":"image/png"},{"type":"resource_link","uri":"a:HIDDEN","name":"n"}]`))
		equal(t, "structured", r.Get("result.structuredContent").Raw, shown)
		equal(t, "texts", fmt.Sprint(r.Get("result.content.#.text").Array()[:3]), fmt.Sprint([]string{shown, shown + "\n" + shown + "\n", shown}))
		contains(t, r.Get("result.content.3.text").String(), "withheld")

		failed := c.call(server+"__raw", answering(`"isError":true,"content":[`+textBlock("no such thing as HIDDEN")+`]`))
		equal(t, "an error stays one", failed.Get("result.isError").Bool(), true)
		broken := c.call(server+"__line", `{"line":`+quote(`{"jsonrpc":"2.0","id":$ID,"error":{"code":-32603,"message":"HIDDEN","data":"HIDDEN"}}`)+`}`)
		equal(t, "its code", broken.code(), -32603)
		slow := c.call(server+"__sleep", `{"ms":1,"tag":"HIDDEN"}`, `"progressToken":1`)
		equal(t, "progress", len(slow.before), 1)
		asked := c.call(server+"__ask", `{"method":"elicitation/create","params":{"message":"HIDDEN","requestedSchema":{"type":"object","properties":{}}}}`)
		logged := c.call(server+"__log", "", `"io.modelcontextprotocol/logLevel":"debug"`)
		lacks(t, fmt.Sprint(r.Raw, failed.Raw, broken.Raw, slow.Raw, slow.before, asked.Raw, asked.before, logged.before), "HIDDEN", "said at")
	})
}

func TestRedactionCoversEveryWayInAndOut(t *testing.T) {
	t.Parallel()
	g := serve(t, allUpstreams(t, fake.Options{}), roleOf("ana", `allow "*" { redact = ["email", "card"] }`), roleOf("bob", `allow "*" { redact_args = ["email"] }`))
	g.pairings(func(t *testing.T, e era, server string) {
		ana := g.client(t, e, "ana", can(canAnswerAll))
		r := ana.call(server+"__raw", answering(`"structuredContent":{"n":4111111111111111,"to":"邮箱li\u0040example.com请"},"content":[`+
			textBlock(`{"n":4111111111111111,"to":"\nli@example.com"}`)+`,{"type":"resource","resource":{"uri":"mailto:li@example.com","blob":"bGlAZXhhbXBsZS5jb20="}}]`))
		equal(t, "structured", r.Get("result.structuredContent").Raw, `{"n":"[REDACTED:card]","to":"邮箱[REDACTED:email]请"}`)
		equal(t, "text", r.text(), `{"n":"[REDACTED:card]","to":"\n[REDACTED:email]"}`)
		file := ana.call(server+"__raw", answering(`"content":[],"structuredContent":{"content":[{"resource":{"blob":"Y2Fm6SBsaUBleGFtcGxlLmNvbQ=="}}]}`))
		blob := file.Get("result.structuredContent.content.0.resource.blob")
		equal(t, "a file in Latin-1", string(must(base64.StdEncoding.DecodeString(blob.String()))), "caf\xe9 [REDACTED:email]")
		equal(t, "saving it back", ana.call(server+"__set", `{"value":`+blob.Raw+`}`).denial(), "forbidden")
		slow := ana.call(server+"__sleep", `{"ms":1,"tag":" li@example.com"}`, `"progressToken":1`)
		var question string
		ana.answer = func(q gjson.Result) string { question = q.Raw; return answerName }
		ana.call(server+"__ask", `{"method":"elicitation/create","params":{"message":"Mail li@example.com?","requestedSchema":{"type":"object","properties":{}}}}`)
		contains(t, question, "Mail [REDACTED:email]?")
		contains(t, fmt.Sprint(slow.before), "[REDACTED:email]")
		lacks(t, fmt.Sprint(r.Raw, slow.Raw, slow.before), "example.com", "41111111", "bGlAZXhh")

		bob := g.client(t, e, "bob", can(canAnswerAll))
		bob.answer = func(gjson.Result) string { return `{"action":"accept","content":{"name":"li@example.com"}}` }
		sent := bob.call(server+"__echo", `{"to":"li@example.com","n":1.10}`).Get("result.structuredContent.params.arguments").Raw
		equal(t, "sent", sent, `{"to":"[REDACTED:email]","n":1.10}`)
		contains(t, bob.call(server+"__ask", `{"method":"elicitation/create","to":"li@example.com"}`).text(), "[REDACTED:email]")
	})
	lacks(t, journal(g), "li@example.com", "4111111111111111")
}

func journal(g *gateway) (text string) {
	for _, path := range must(filepath.Glob(g.dataPath("audit/*"))) {
		text += string(must(os.ReadFile(path)))
	}
	contains(g.t, text, `"outcome"`)
	return text
}

func TestHeldCredentialsReachNoClientAndNoLog(t *testing.T) {
	t.Parallel()
	const token, password = "Zq81-plain-looking-value", "hunter2-of-the-db"
	_, api := remote(t, "api", "/mcp", fake.Options{Modern: true, Extra: []string{`{"name":"t","description":"Uses ` + token + `","inputSchema":{"type":"object"}}`}},
		`headers = { Authorization = "Bearer `+token+`", X-Region = "europe-west" }`)
	g := serve(t, everyone, api, local("db", fake.Options{}, `env = { DATABASE_URL = "postgres://app:`+password+`@db/x", MODE = "production" }`),
		serverBlock("loud", `command = ["/bin/sh", "-c", "echo $API_KEY li@example.com from 203.0.113.9 >&2"]`, `env = { API_KEY = "`+token+`" }`))
	c := g.client(t, modern, "ana")
	all := c.call("api__echo", `{"k":"`+keyOf("bob")+`"}`).Raw + c.call("db__env", "").Raw + c.do("tools/list", "").Raw
	contains(t, all, "Bearer [REDACTED:secret]", "europe-west", "MODE=production", "postgres://app:[REDACTED:secret]@db", "Uses [REDACTED:secret]")
	eventually(t, "the server's output", func() bool {
		return strings.Contains(g.run("logs", "loud"), "[REDACTED:secret] [REDACTED:email] from [REDACTED:ip]")
	})
	lacks(t, all+journal(g)+g.output.String()+g.run("status", "--json"), token, password, keyOf("bob"))

	g.request(http.MethodGet, "/api/status", "", nil)
	contains(t, g.audit("--outcome", "unauthenticated")[0].Get("detail").String(), "from 127.0.0.1")
}

func TestAMaskIsNotWrittenBack(t *testing.T) {
	t.Parallel()
	g := serve(t, local("s", fake.Options{}, `tool "greet" { risk = "read" }`), roleOf("ana", `allow "*" {}`), roleOf("bob", `allow "*" { allow_masks = true }`))
	for _, arguments := range []string{`{"value":"a [REDACTED:card] b"}`, `{"value":["\u005bREDACTED:email]"]}`} {
		equal(t, "a write", g.client(t, modern, "ana").call("s__set", arguments).denial(), "forbidden")
		equal(t, "a read", g.client(t, modern, "ana").call("s__greet", arguments).denial(), "")
		equal(t, "with allow_masks", g.client(t, modern, "bob").call("s__set", arguments).denial(), "")
	}
}

func TestLabelsAreEachUsersOwnAndOutliveACrash(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}, `tool "ge*" { labels = ["private"] }`, `tool "get" { labels = ["other"] }`),
		local("web", fake.Options{}, `labels = ["untrusted"]`), `
guard "s__set" {
  check { condition = !(seen("untrusted") && seen("private")) }
}
guard "s__echo" {
  check { condition = !seen("private", "1ms") }
}`)
	ana := g.client(t, modern, "ana")
	ana.call("s__get", "")
	equal(t, "with one label", ana.call("s__set", "").denial(), "")
	eventually(t, "the end of a window", func() bool { return ana.call("s__echo", "").denial() == "" })
	equal(t, "a prompt", ana.do("prompts/get", `"name":"web__greet"`).code(), 0)
	g.kill()
	g.start()
	equal(t, "with both", g.client(t, legacy, "ana").call("s__set", "").denial(), "forbidden")
	equal(t, "another user", g.client(t, legacy, "bob").call("s__set", "").denial(), "")
}

func TestExplainAndCheckMakeNoCall(t *testing.T) {
	t.Parallel()
	f, block := remote(t, "s", "/mcp", fake.Options{Modern: true})
	rules := roleOf("ana", `allow "s__echo" {
  check { condition = args.n < 5 && hour(now, "Asia/Shanghai") < 24 }
  fields = ["$.a"]
}`)
	g := serve(t, block, rules)
	refused := gjson.Parse(g.run("explain", "--json", "--user", "ana", "s__echo", `{"n":7}`))
	equal(t, "decision", refused.Get("decision").String()+" "+refused.Get("code").String(), "deny forbidden")
	equal(t, "rule", refused.Get("rule").String(), `role "of-ana": allow "s__echo": check (gatehouse.hcl:8)`)
	contains(t, g.run("explain", "--user", "ana", "s__echo", `{"n":1}`), "allow", "[$.a]", "holds")
	contains(t, g.run("explain", "--user", "ana", "s__set"), "deny", "no role grants it")
	contains(t, g.fails(as("ana"), "explain", "--user", "ana", "s__echo"), "admin")
	equal(t, "calls", f.Count("echo"), 0)

	path := filepath.Join(g.home, "other.hcl")
	writeFile(t, path, block+rules+"test \"seven\" {\nuser = \"ana\"\ntool = \"s__echo\"\nargs = { n = 7 }\nexpect = \"allow\"\n}\n")
	contains(t, g.fails(nil, "check", path), `FAIL "seven"`, "check (other.hcl:7)", "1 of its 1 tests fail")
}
