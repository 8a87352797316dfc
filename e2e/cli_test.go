package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

func TestCallAndTools(t *testing.T) {
	t.Parallel()
	hostile := `{"name":"odd","description":"one\u001b[2J\ntwo","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`
	g := serve(t, everyone, local("s", fake.Options{Extra: []string{hostile}}), local("trusted", fake.Options{Extra: []string{hostile}}, "trust_hints = true"))
	ana := append(as("ana"), "GATEHOUSE_URL="+g.url)
	run := func(args ...string) string {
		stdout, stderr, ok := g.try(ana, args...)
		equal(t, "success, with "+stderr, ok, true)
		return stdout
	}
	lacks(t, run("tools"), "\x1b", "\ntwo")
	tools := run("tools", "--json")
	equal(t, "an untrusted hint", gjson.Get(tools, `..#(name=="s__odd").risk`).String(), "write")
	equal(t, "a trusted hint", gjson.Get(tools, `..#(name=="trusted__odd").risk`).String(), "read")

	equal(t, "text", run("call", "s__greet", `{"name":"Ana"}`), "Hello, Ana!\n")
	equal(t, "JSON", run("call", "s__greet", "--json"), `{"content":[{"type":"text","text":"Hello, !"}]}`+"\n")
	piped := g.command(ana, "call", "s__greet", "-")
	piped.Stdin = strings.NewReader("\uFEFF{\r\n\"name\": \"Ana\"}\r\n")
	equal(t, "from standard input", string(must(piped.Output())), "Hello, Ana!\n")

	contains(t, g.fails(ana, "call", "s__failing_job"), "it went wrong")
	contains(t, g.fails(ana, "call", "s__protocol_error_job"), "the job broke")
	contains(t, g.fails(ana, "call", "s__drop"), "outcome_unknown", "gatehouse audit show")
	contains(t, g.fails(ana, "call", "s__greet", `{name: 1}`), "malformed JSON")
	contains(t, g.fails(ana, "call", "s__greet", `[]`), "must be a JSON object")
	contains(t, g.fails(ana, "call", "a/b?c"), "Unknown tool: a/b?c")
	contains(t, g.fails(ana, "call", "nope", "--json"), `{"error":"Unknown tool: nope`)
	contains(t, g.fails([]string{"GATEHOUSE_KEY="}, "status"), "set but empty")
	contains(t, g.fails(ana, "call"), "usage: gatehouse call TOOL")
	contains(t, g.fails(ana, "key", "craete"), "craete")
	contains(t, g.fails(ana, "logs", "s"), "admin")
	contains(t, g.fails(nil, "logs", "absent"), "no server")
	contains(t, g.run("logs", "s"), "giving up", "exited with status 3")
	lacks(t, run("status", "--json"), "exited", g.home)
}

func TestInspectNamesTheStepThatFailed(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	command := []string{"--", self, "fake", string(must(json.Marshal(fake.Options{})))}
	web := listen(t, fake.New(fake.Options{Modern: true})).URL
	unlistable := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") == "tools/list" {
			http.Error(w, "database is down", http.StatusInternalServerError)
			return
		}
		fake.New(fake.Options{Modern: true}).ServeHTTP(w, r)
	})).URL

	contains(t, g.run(append([]string{"inspect"}, command...)...), "fake 1, protocol 2025-11-25 over stdio", "greet")
	contains(t, g.run("inspect", web+"/mcp", "--call", "echo", "-H", "X-Token: t", "--json"), "2026-07-28 over http", `"X-Token":["t"]`)
	contains(t, g.run("inspect", listen(t, fake.New(fake.Options{})).URL+"/sse"), "over sse")
	for _, test := range []struct {
		args []string
		step string
		says []string
	}{
		{[]string{`sh -c 'echo "no API_TOKEN" >&2; exit 2'`}, "handshake", []string{"no API_TOKEN", "exited with status 2"}},
		{[]string{"no-such-program"}, "handshake", []string{"not found"}},
		{[]string{"--timeout", "200ms", "sleep", "60"}, "handshake", []string{"no answer within 200ms"}},
		{[]string{web + "/wrong"}, "handshake", []string{"404"}},
		{[]string{unlistable + "/mcp"}, "listing", []string{"database is down"}},
		{append([]string{"--call", "drop"}, command...), "call", []string{"giving up", "exited with status 3"}},
		{append([]string{"--call", "absent"}, command...), "call", []string{"lists no tool"}},
	} {
		contains(t, strings.Join(strings.Fields(g.fails(nil, append([]string{"inspect"}, test.args...)...)), " "), append(test.says, test.step+" failed")...)
		equal(t, "in JSON", gjson.Get(g.fails(nil, append([]string{"inspect", "--json"}, test.args...)...), "failed").String(), test.step)
	}
}
