package e2e

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"gatehouse/e2e/fake"
)

func TestBytesPassUntouched(t *testing.T) {
	t.Parallel()
	const (
		values = `{"big":9223372036854775807,"price":1.10,"tiny":1E-400,"text":"e\u0301 <&> \u2028 世界","nested":[{"z":null,"a":-0}]}`
		rest   = `"inputSchema":{"type":"object","$defs":{"n":{"maximum":9223372036854775807,"multipleOf":1.10}},"properties":{"a":{"$ref":"#/$defs/n"}}},` +
			`"outputSchema":{"type":"object","properties":{"x":{"maximum":1.10}}},"annotations":{"readOnlyHint":true,"mood":"calm"},"_meta":{"example.com/k":[1.0]},"novel":{"a":1}`
		result = `"content":[{"type":"text","text":"half \ud83d","annotations":{"priority":0.50},"_meta":{"k":1},"novel":2}],"structuredContent":` +
			values + `,"_meta":{"example.com/k":1.0},"novel":[3]`
		failure = `"content":[{"type":"text","text":"no"}],"isError":true`
	)
	g := serve(t, everyone, allUpstreams(t, fake.Options{Extra: []string{`{"name":"rich",` + rest + `}`}}))
	g.pairings(func(t *testing.T, e era, server string) {
		c := g.client(t, e, "ana")
		contains(t, c.do("tools/list", "").Raw, `{"name":"`+server+`__rich",`+rest)
		for _, id := range []string{"9223372036854775807", "1.10", `"\u0061"`, "0", `""`} {
			body := c.message(id, "tools/call", toolCall(server+"__echo", values)+`,"novel":1.0`, `"example.com/k":1.10`)
			r := c.post(t.Context(), body, nil)
			equal(t, "id", r.Get("id").Raw, id)
			contains(t, r.Get("result.structuredContent.params").Raw, `"arguments":`+values, `"novel":1.0`, `"example.com/k":1.10`)
		}
		for _, members := range []string{result, failure} {
			contains(t, c.call(server+"__raw", `{"members":`+quote(members)+`}`).Get("result").Raw, members)
		}
		line := `{"jsonrpc":"2.0","id":$ID,"error":{"code":7,"message":"m","data":` + values + `}}`
		equal(t, "error data", c.call(server+"__line", `{"line":`+quote(line)+`}`).Get("error.data").Raw, values)

		pretty := "{\r\n  \"a\": [\n 1 ]\n}"
		equal(t, "pretty-printed arguments", c.call(server+"__echo", pretty).Get("result.structuredContent.params.arguments.a.0").Int(), 1)
	})
	contains(t, string(must(g.command(as("ana"), "call", "--json", "modern-http__echo", values).Output())), values)
}

func TestAnErrorFromAToolWithAnOutputSchemaIsDelivered(t *testing.T) {
	t.Parallel()
	typed := `{"name":"typed","inputSchema":{"type":"object"},"outputSchema":{"type":"object","properties":{"x":{"maximum":1.10}}}}`
	g := serve(t, everyone, local("s", fake.Options{Extra: []string{typed}}))
	const failure = `"content":[{"type":"text","text":"no"}],"isError":true`
	for _, e := range eras {
		r := g.client(t, e, "ana").call("s__typed", `{"members":`+quote(failure)+`}`)
		equal(t, "result", strings.Replace(r.Get("result").Raw, `,"resultType":"complete"`, "", 1), "{"+failure+"}")
	}
}

func TestUnknownExtensionsAndInstructionsPass(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("m", fake.Options{Modern: true}), local("l", fake.Options{}))
	c := g.client(t, modern, "ana", can(`{"extensions":{"example.com/mine":{"v":1.0}}}`))
	for _, server := range []string{"m", "l"} {
		contains(t, c.call(server+"__echo", "").Get("result.structuredContent.declared").Raw, `"example.com/mine":{"v":1.0}`)
	}
	contains(t, c.do("server/discover", "").Raw, `"example.com/odd":{"level":3}`, `m__*`, "Be brief.")
	equal(t, "instructions", g.client(t, modern, "ana", at("l")).do("server/discover", "").Get("result.instructions").String(), "Be brief.")
	lacks(t, g.client(t, modern, "eve").do("server/discover", "").Raw, "Be brief.", "odd")
}

func TestTheCallersKeyAndHeadersStayAtTheGateway(t *testing.T) {
	t.Parallel()
	_, server := remote(t, "s", "/mcp", fake.Options{Modern: true}, `headers = { X-Origin = "own ${env("PLANTED")}" }`)
	g := serve(t, everyone, server)
	r := g.client(t, modern, "ana", header("Cookie", "private")).call("s__echo", "")
	contains(t, r.Get("result.structuredContent.headers").Raw, "own in-the-gateway")
	lacks(t, r.Raw, keyOf("ana"), "Authorization", "private")
}

func TestArgumentsAreMirroredInHeaders(t *testing.T) {
	t.Parallel()
	tool := `{"name":"sql","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}`
	_, server := remote(t, "s", "/mcp", fake.Options{Modern: true, Extra: []string{tool}})
	g := serve(t, everyone, server)
	mirrored := func(r reply) string { return r.Get("result.structuredContent.headers.Mcp-Param-Region.0").String() }
	equal(t, "from a legacy client", mirrored(g.client(t, legacy, "ana").call("s__sql", `{"region":"a\r\nX: 1"}`)), "=?base64?YQ0KWDogMQ==?=")
	equal(t, "from a modern one", mirrored(g.client(t, modern, "ana", header("Mcp-Param-Region", "eu")).call("s__sql", `{"region":"eu"}`)), "eu")
	equal(t, "another value", g.client(t, modern, "ana", header("Mcp-Param-Region", "us")).call("s__sql", `{"region":"eu"}`).code(), -32020)
	equal(t, "no header", g.client(t, modern, "ana").call("s__sql", `{"region":"eu"}`).code(), -32020)
	equal(t, "no grant", g.client(t, modern, "eve").call("s__sql", `{"region":"eu"}`).code(), -32602)

	b := g.bridge(t, modern, "ana")
	equal(t, "through the stdio bridge", mirrored(b.do("tools/call", toolCall("s__sql", `{"region":"eu"}`))), "eu")
}

func TestTheSameIDAtOnceGetsItsOwnAnswer(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, allUpstreams(t, fake.Options{}, `share = "tenant"`))
	g.pairings(func(t *testing.T, e era, server string) {
		clients := []*client{g.client(t, e, "ana"), g.client(t, e, "bob")}
		var calls sync.WaitGroup
		for i := range 16 {
			calls.Go(func() {
				c, tag := clients[i%2], strings.Repeat(fmt.Sprint(i, " "), 1+i*500)
				body := c.message("1", "tools/call", toolCall(server+"__sleep", fmt.Sprintf(`{"ms":%d,"tag":%q}`, 50-3*i, tag)), "")
				equal(t, "answer", c.post(context.Background(), body, nil).text(), "slept"+tag)
			})
		}
		calls.Wait()
	})
}

func TestAwkwardNamesArePublishedSafely(t *testing.T) {
	t.Parallel()
	names := []string{"a.b", "a_b", "a/b", "查询", strings.Repeat("long", 20) + "1", strings.Repeat("long", 20) + "2", "x__y"}
	var extra []string
	for _, name := range names {
		extra = append(extra, `{"name":`+quote(name)+`,"description":`+quote(name)+`,"inputSchema":{"type":"object"}}`)
	}
	_, server := remote(t, "s", "/mcp", fake.Options{Modern: true, Extra: extra})
	g := serve(t, strings.Replace(everyone, `allow "*" {}`, `allow "*" {}`+"\n"+`deny "s__a/b" {}`, 1), server)
	c := g.client(t, legacy, "ana")
	list := c.do("tools/list", "")
	for _, name := range names {
		published := list.Get(`result.tools.#(description==` + quote(name) + `).name`).String()
		if name == "a/b" {
			equal(t, "denied by its full name", published, "")
			equal(t, "and by its published one", c.call("s__a_b_"+shortHash("s__a/b"), "").code(), -32602)
			continue
		}
		if !regexp.MustCompile(`^s__[A-Za-z0-9_-]{1,45}$`).MatchString(published) {
			t.Errorf("%q is published as %q", name, published)
		}
		equal(t, "name at the server", c.call(published, "").Get("result.structuredContent.params.name").String(), name)
	}
	contains(t, list.Raw, `"s__a_b_`+shortHash("s__a.b")+`"`)
	equal(t, "records under the full name", len(g.audit("--tool", "s__a.b")), 1)
	equal(t, "status", g.client(t, legacy, "ana", at("s")).call("a.b", "").status, http.StatusOK)
}

func shortHash(name string) string { return sha256Hex(name)[:8] }
