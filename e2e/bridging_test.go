package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

func TestEveryPairingServesToolsPromptsAndResources(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, allUpstreams(t, fake.Options{}))
	g.pairings(func(t *testing.T, e era, server string) {
		for prefix, c := range map[string]*client{server + "__": g.client(t, e, "ana"), "": g.client(t, e, "ana", at(server))} {
			contains(t, c.tools(), `"`+prefix+`greet"`)
			r := c.call(prefix+"greet", `{"name":"世界"}`)
			equal(t, "result", r.text(), "Hello, 世界!")
			equal(t, "resultType", r.Get("result.resultType").String(), map[era]string{modern: "complete"}[e])

			contains(t, c.do("prompts/list", "").Raw, `"`+prefix+`greet"`)
			equal(t, "prompt", c.do("prompts/get", `"name":"`+prefix+`greet","arguments":{"who":"Ana"}`).Get("result.messages.0.content.text").String(), "greet Ana")

			doc, template := "fake://"+server+"/doc", "fake://"+server+"/files/{path}"
			contains(t, c.do("resources/list", "").Raw, doc)
			contains(t, c.do("resources/templates/list", "").Raw, template)
			for _, uri := range []string{doc, "fake://" + server + "/files/a/b.txt"} {
				r = c.do("resources/read", `"uri":`+quote(uri))
				equal(t, uri, r.Get("result.contents.0.text").String(), "from "+server)
				equal(t, "cacheScope", r.Get("result.cacheScope").String(), map[era]string{modern: "private"}[e])
				equal(t, "has ttlMs", r.Get("result.ttlMs").Exists(), e == modern)
			}
			if r = c.do("resources/read", `"uri":"fake://`+server+`/files/missing"`); e == modern {
				equal(t, "not found", r.code(), -32602)
			}

			for ref, want := range map[string]string{`"type":"ref/prompt","name":"` + prefix + `greet"`: "greet", `"type":"ref/resource","uri":"` + template + `"`: template} {
				r = c.do("completion/complete", `"ref":{`+ref+`},"argument":{"name":"x","value":""}`)
				equal(t, "completion", r.Get("result.completion.values.0").String(), want)
			}
		}
	})
}

func TestProgressReachesOnlyItsCallerUnderItsOwnToken(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, allUpstreams(t, fake.Options{}, `share = "tenant"`))
	g.pairings(func(t *testing.T, e era, server string) {
		var calls sync.WaitGroup
		for _, user := range []string{"ana", "bob"} {
			c := g.client(t, e, user)
			calls.Go(func() {
				r := c.call(server+"__sleep", `{"ms":10,"steps":3,"tag":"`+user+`"}`, `"progressToken":9223372036854775807`)
				equal(t, "result", r.text(), "slept"+user)
				equal(t, "notifications", len(r.before), 3)
				for i, m := range r.before {
					equal(t, "progress", m.Get("params").Raw, fmt.Sprintf(`{"progressToken":9223372036854775807,"progress":%d,"message":%q}`, i+1, user))
				}
				equal(t, "notifications without a token", len(c.call(server+"__sleep", "").before), 0)
			})
		}
		calls.Wait()
	})
}

func TestCancellationReachesTheServerAndSparesOthers(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, allUpstreams(t, fake.Options{}, `share = "tenant"`))
	g.pairings(func(t *testing.T, e era, server string) {
		ana, bob := g.client(t, e, "ana"), g.client(t, e, "bob")
		cancelled := func() int64 { return gjson.Parse(ana.call(server+"__count", `{"of":"cancelled"}`).text()).Int() }
		before := cancelled()
		endless := func(c *client) string {
			return c.message("7", "tools/call", toolCall(server+"__sleep", `{"ms":20,"steps":100000}`), `"progressToken":1`)
		}
		cancel := func(c *client, hangUp func()) {
			if e == modern {
				hangUp()
			} else {
				c.post(context.Background(), `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`, nil)
			}
		}
		// Bob's call has the same id. It must go on well after Ana's is cancelled.
		bobs, hangUpBob := context.WithCancel(t.Context())
		anaDone, afterwards := false, 0
		r := bob.post(bobs, endless(bob), func(gjson.Result) {
			if !anaDone {
				anas, hangUpAna := context.WithCancel(t.Context())
				equal(t, "answer to a cancelled call", ana.post(anas, endless(ana), func(gjson.Result) { cancel(ana, hangUpAna) }).Raw, "")
				eventually(t, "the server hears of it", func() bool { return cancelled() == before+1 })
				anaDone = true
			}
			if afterwards++; afterwards == 20 {
				equal(t, "cancelled so far", cancelled(), before+1)
				cancel(bob, hangUpBob)
			}
		})
		equal(t, "Bob's call went on", len(r.before) >= 20, true)
		eventually(t, "the second cancellation", func() bool { return cancelled() == before+2 })
	})
}

func TestALegacyClientThatHangsUpDoesNotCancel(t *testing.T) {
	t.Parallel()
	f, server := remote(t, "s", "/mcp", fake.Options{Modern: true})
	g := serve(t, everyone, server)
	c := g.client(t, legacy, "ana")
	ctx, hangUp := context.WithCancel(t.Context())
	c.post(ctx, c.message("", "tools/call", toolCall("s__sleep", `{"ms":50,"steps":6}`), `"progressToken":1`), func(gjson.Result) { hangUp() })
	eventually(t, "the call ends well", func() bool { return len(g.audit("--outcome", "ok")) == 1 })
	equal(t, "cancelled", f.Count("cancelled"), 0)
}

func TestLogsFollowTheClientsLevel(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, allUpstreams(t, fake.Options{}))
	g.pairings(func(t *testing.T, e era, server string) {
		c := g.client(t, e, "ana")
		for _, level := range []string{"debug", "error"} {
			meta := `"io.modelcontextprotocol/logLevel":"` + level + `"`
			if e == legacy {
				meta = ""
				c.do("logging/setLevel", `"level":"`+level+`"`)
			}
			r := c.call(server+"__log", "", meta)
			if equal(t, "messages at "+level, len(r.before), map[string]int{"debug": 2, "error": 1}[level]); len(r.before) > 0 {
				equal(t, "first message", r.before[0].Get("params.data").String(), "said at "+level)
			}
		}
		if e == modern {
			equal(t, "messages with no level", len(c.call(server+"__log", "").before), 0)
		}
	})
}

func TestQuestionsCrossEveryPairing(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, allUpstreams(t, fake.Options{}, "sampling = true", "roots = true"))
	answers := map[string]string{
		"elicitation/create":     answerName,
		"sampling/createMessage": `{"role":"assistant","model":"m","content":{"type":"text","text":"1.10"},"n":9223372036854775807}`,
		"roots/list":             `{"roots":[{"uri":"file:///project"}]}`,
	}
	g.pairings(func(t *testing.T, e era, server string) {
		c := g.client(t, e, "ana", can(canAnswerAll))
		c.answer = func(q gjson.Result) string { return answers[q.Get("method").String()] }
		for method, answer := range answers {
			r := c.call(server+"__ask", `{"times":2,"method":"`+method+`"}`)
			equal(t, method, r.text(), answer+"\n"+answer+"\n")
			lacks(t, r.Raw, "input_required")
		}
		c.answer = func(q gjson.Result) string {
			equal(t, "has elicitationId", q.Get("params.elicitationId").Exists(), e == legacy)
			return `{"action":"accept"}`
		}
		id := map[bool]string{true: `,"elicitationId":"e1"`}[strings.HasPrefix(server, "legacy")]
		contains(t, c.call(server+"__ask", `{"method":"elicitation/create","params":{"mode":"url","message":"Go","url":"https://example.com"`+id+`}}`).text(), "accept")
	})
	equal(t, "records, one for each call however many rounds it took", len(g.audit()), len(eras)*len(upstreams)*4)
}

func TestQuestionsNeedTheConfigAndTheClient(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, allUpstreams(t, fake.Options{}))
	g.pairings(func(t *testing.T, e era, server string) {
		c := g.client(t, e, "ana", can(canAnswerAll))
		c.answer = func(q gjson.Result) string { t.Errorf("asked %s", q.Raw); return "{}" }
		declared := c.call(server+"__echo", "").Get("result.structuredContent.declared").Raw
		contains(t, declared, "elicitation")
		lacks(t, declared, "sampling", "roots")
		contains(t, c.call(server+"__ask", `{"method":"sampling/createMessage"}`).text(), "sampling = true")
		contains(t, c.call(server+"__ask", `{"method":"roots/list"}`).text(), "roots = true")
		if e == modern {
			r := c.do("tools/call", toolCall(server+"__echo", "")+`,"inputResponses":{"x":{"roots":[{"uri":"file:///"}]}}`)
			lacks(t, r.Get("result.structuredContent.params").Raw, "file:///")
		}

		unable := g.client(t, e, "ana")
		unable.answer = c.answer
		contains(t, unable.call(server+"__ask", `{"method":"elicitation/create"}`).Raw, "elicitation capability")
	})
}

func TestAStrayQuestionNeverReachesAnotherUser(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}, `share = "tenant"`))
	for _, e := range eras {
		c := g.client(t, e, "ana", can(canAnswerAll))
		c.answer = func(q gjson.Result) string { t.Errorf("asked %s", q.Raw); return "{}" }
		contains(t, c.call("s__ask", `{"method":"elicitation/create"}`).text(), "no client has a call open")
		c.do("logging/setLevel", `"level":"debug"`)
		equal(t, "logs of a shared process", len(c.call("s__log", "", `"io.modelcontextprotocol/logLevel":"debug"`).before), 0)
	}
}

func TestAParkedCallResumesOnceAndOnlyForItsCaller(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}))
	ana, bob := g.client(t, modern, "ana", can(canAnswerAll)), g.client(t, modern, "bob", can(canAnswerAll))
	const arguments = `{"method":"elicitation/create","n":9007199254740993}`
	parked := ana.do("tools/call", toolCall("s__ask", arguments)).Get("result")
	equal(t, "outcome while parked", g.audit()[0].Get("outcome").String(), "started")
	retry := "," + ana.responses(parked) + `,"requestState":` + parked.Get("requestState").Raw
	for what, r := range map[string]reply{
		"another user":    bob.do("tools/call", toolCall("s__ask", arguments)+retry),
		"another tool":    ana.do("tools/call", toolCall("s__echo", arguments)+retry),
		"other arguments": ana.do("tools/call", toolCall("s__ask", `{"method":"elicitation/create","n":9007199254740992}`)+retry),
		"a forged handle": ana.do("tools/call", toolCall("s__ask", arguments)+`,"requestState":"AAAA"`),
	} {
		equal(t, what, r.code(), -32602)
	}
	contains(t, ana.do("tools/call", toolCall("s__ask", `{"n":9007199254740993, "method":"elicitation/create"}`)+retry).text(), "Ana")
	equal(t, "a second use", ana.do("tools/call", toolCall("s__ask", arguments)+retry).code(), -32602)
	equal(t, "calls at the server", ana.call("s__count", `{"of":"ask"}`).text(), "1")
}

func TestALegacyClientGetsOnlyWhatItsEraAllows(t *testing.T) {
	t.Parallel()
	_, server := remote(t, "s", "/mcp", fake.Options{Modern: true, Extra: []string{
		`{"name":"rows","description":null,"inputSchema":{"type":"object","properties":{"any":true}},"outputSchema":{"type":"array"}}`,
	}})
	g := serve(t, everyone, server)
	for e, want := range map[era][2]string{
		legacy: {`{"name":"s__rows","inputSchema":{"type":"object","properties":{"any":{}}},"execution":{"taskSupport":"optional"}}`, `{"result":[1,2]}`},
		modern: {`{"name":"s__rows","inputSchema":{"type":"object","properties":{"any":true}},"outputSchema":{"anyOf":[{"type":"array"},{"type":"object","required":["gatehouse/result"]}]}}`, `[1,2]`},
	} {
		c := g.client(t, e, "ana")
		equal(t, "definition", c.do("tools/list", "").Get(`result.tools.#(name=="s__rows")`).Raw, want[0])
		equal(t, "structuredContent", c.call("s__raw", `{"members":"\"content\":[],\"structuredContent\":[1,2]"}`).Get("result.structuredContent").Raw, want[1])
	}
	equal(t, "an empty result", g.client(t, legacy, "ana").do("ping", "").Get("result").Raw, "{}")
}

func TestADemandToVisitAPageBecomesAQuestion(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}))
	arguments := `{"line":` + quote(`{"jsonrpc":"2.0","id":$ID,"error":{"code":-32042,"message":"Sign in","data":{"elicitations":[`+
		`{"mode":"url","url":"https://example.com/in","message":"Sign in","elicitationId":"1"}]}}}`) + `}`
	equal(t, "legacy", g.client(t, legacy, "ana").call("s__line", arguments).code(), -32042)
	r := g.client(t, modern, "ana", can(canAnswerAll)).do("tools/call", toolCall("s__line", arguments))
	equal(t, "modern", r.Get("result.inputRequests.*.params.url").String(), "https://example.com/in")
	r = g.client(t, modern, "ana").call("s__line", arguments)
	equal(t, "modern, unable", r.code(), -32021)
	equal(t, "its status", r.status, http.StatusBadRequest)
}
