package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

func limit(name string, settings ...string) string {
	return fmt.Sprintf("limit %q {\n%s\n}\n", name, strings.Join(settings, "\n"))
}

// together makes n calls at once, and counts their denials.
func together(n int, call func(i int) reply) map[string]int {
	var mu sync.Mutex
	var calls sync.WaitGroup
	denials := map[string]int{}
	for i := range n {
		calls.Go(func() {
			denial := call(i).denial()
			mu.Lock()
			defer mu.Unlock()
			denials[denial]++
		})
	}
	calls.Wait()
	return denials
}

// gated is a server whose calls with the argument "hold" wait until one is sent on the channel, or it is closed.
func gated(t *testing.T, settings ...string) (f *fake.Server, block string, holding *atomic.Int64, gate chan struct{}) {
	f, holding, gate = fake.New(fake.Options{Modern: true}), new(atomic.Int64), make(chan struct{})
	return f, serverBlock("s", "url = "+urlOf(t, meddle(f, func(_ http.ResponseWriter, m gjson.Result) bool {
		if m.Get("params.arguments.hold").Exists() {
			holding.Add(1)
			select {
			case <-gate:
			case <-t.Context().Done():
			}
		}
		return false
	})), settings...), holding, gate
}

func TestALimitOfNAdmitsExactlyN(t *testing.T) {
	t.Parallel()
	f, block, holding, gate := gated(t)
	g := serve(t, everyone, block,
		limit("rate", `tools = "s__echo"`, `calls = 20`, `every = "30m"`), limit("looser", `tools = "s__echo"`, `calls = 21`, `every = "30m"`),
		limit("quota", `tools = "s__get"`, `per = "tenant"`, `calls = 20`, `every = "month"`),
		limit("slots", `tools = "s__set"`, `concurrent = 20`))
	users := []*client{g.client(t, modern, "ana"), g.client(t, legacy, "bob")}
	equal(t, "for each user", fmt.Sprint(together(400, func(i int) reply { return users[i%2].call("s__echo", "") })), "map[:40 rate_limited:360]")
	equal(t, "for all", fmt.Sprint(together(200, func(i int) reply { return users[i%2].call("s__get", "") })), "map[:20 quota_exceeded:180]")
	equal(t, "at the server", f.Count("echo")+f.Count("get"), 60)
	refusal := users[0].call("s__echo", "")
	contains(t, refusal.text(), `"rate" allows 20 calls`, "Try again in")
	wait := refusal.Get("result._meta.gatehouse/denial.retry_after").Int()
	equal(t, fmt.Sprint(wait, " s is about the period"), wait > 1700 && wait <= 1830, true)

	var refused atomic.Int64
	go func() {
		eventually(t, "every call's being held or refused", func() bool { return holding.Load()+refused.Load() == 200 })
		close(gate)
	}()
	equal(t, "at a time", fmt.Sprint(together(200, func(int) reply {
		defer refused.Add(1)
		return users[0].call("s__set", `{"hold":1}`)
	})), "map[:20 rate_limited:180]")
	equal(t, "once they have ended", users[0].call("s__set", "").denial(), "")
}

func TestALongQuotaSurvivesARestartAndACrash(t *testing.T) {
	t.Parallel()
	f, block := remote(t, "s", "/mcp", fake.Options{Modern: true})
	g := serve(t, everyone, block, limit("weekly", `calls = 300`, `every = "7d"`))
	spend := func(n int) {
		c := g.client(t, modern, "ana")
		together(n, func(int) reply { return c.call("s__echo", "") })
	}
	spend(101)
	g.stop()
	g.start()
	spend(101)
	g.kill()
	g.start()
	spend(200)
	equal(t, fmt.Sprint(f.Count("echo"), " is the quota, less at most a hundredth"), f.Count("echo") >= 297 && f.Count("echo") <= 300, true)
	equal(t, "another user", g.client(t, modern, "bob").call("s__echo", "").denial(), "")
}

func TestErrorsAndTokensAreLimitedToo(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}), local("other", fake.Options{}),
		limit("errors", `tools = "s__raw"`, `errors = 2`, `every = "10m"`, `suspend = true`),
		limit("tokens", `tools = "*__greet"`, `per = ["user", "server"]`, `tokens = 1000`, `every = "day"`))
	ana := g.client(t, modern, "ana")
	for _, want := range []string{"", "", "quota_exceeded"} {
		equal(t, "700 words", ana.call("s__greet", `{"name":"`+strings.Repeat("hello ", 700)+`"}`).denial(), want)
	}
	equal(t, "another server", ana.call("other__greet", "").denial(), "")

	const failure = `"content":[],"isError":true`
	for i, members := range []string{`"content":[]`, failure, `"content":[]`, failure} {
		equal(t, fmt.Sprint("call ", i), ana.call("s__raw", answering(members)).denial(), "")
	}
	contains(t, ana.call("s__raw", answering(failure)).Raw, "circuit_open", "gatehouse breaker reset ana")
	g.kill()
	g.start()
	ana = g.client(t, modern, "ana")
	equal(t, "any tool of a suspended user", ana.call("other__echo", "").denial(), "circuit_open")
	equal(t, "another user", g.client(t, modern, "bob").call("other__echo", "").denial(), "")
	g.run("breaker", "reset", "ana")
	equal(t, "after the reset", ana.call("s__raw", answering(failure)).denial(), "")
}

func TestAFloodDoesNotStarveAnotherUser(t *testing.T) {
	t.Parallel()
	_, block, holding, gate := gated(t)
	g := serve(t, everyone, block,
		limit("slots", `tools = "s__set"`, `per = "server"`, `concurrent = 3`), limit("rate", `tools = "s__echo"`, `per = "tenant"`, `calls = 4`, `every = "500ms"`))
	ana, bob := g.client(t, modern, "ana"), g.client(t, modern, "bob")
	var stop atomic.Bool
	var flood sync.WaitGroup
	for i := range 8 {
		flood.Go(func() {
			for !stop.Load() {
				ana.call([]string{"s__set", "s__echo"}[i%2], []string{`{"hold":1}`, ""}[i%2])
			}
		})
	}
	defer func() { stop.Store(true); close(gate); flood.Wait() }()
	eventually(t, "the flood's taking every slot", func() bool { return holding.Load() == 3 })
	done := make(chan reply, 1)
	go func() { done <- bob.call("s__set", "") }()
	eventually(t, "Bob's call", func() bool { gate <- struct{}{}; return len(done) > 0 })
	equal(t, "Bob's turn", (<-done).denial(), "")
	eventually(t, "Bob's share of the rate", func() bool { return bob.call("s__echo", "").denial() == "" })
}

func TestLockedCallsLoseNoUpdate(t *testing.T) {
	t.Parallel()
	_, locked := remote(t, "locked", "/mcp", fake.Options{Modern: true}, `tool "add" { lock = args.key }`)
	_, open := remote(t, "open", "/mcp", fake.Options{Modern: true})
	g := serve(t, everyone, locked, open)
	users := []*client{g.client(t, modern, "ana"), g.client(t, legacy, "bob")}
	updates := func(server string, calls int) (n int) {
		equal(t, "answers", fmt.Sprint(together(calls, func(i int) reply {
			key := []string{`%d`, `"%d"`}[i/10%2] // a server may read both alike
			return users[i/20%2].call(server+"__add", fmt.Sprintf(`{"key":`+key+`,"text":"x","ms":2}`, i%10))
		})[""]), fmt.Sprint(calls))
		for key := range 10 {
			n += len(users[0].call(server+"__add", fmt.Sprintf(`{"key":%d}`, key)).text())
		}
		return n
	}
	equal(t, "updates that were kept", updates("locked", 1000), 1000)
	eventually(t, "a lost update without the lock", func() bool { before := updates("open", 0); return updates("open", 300) < before+300 })
	equal(t, "with no key", users[0].call("locked__add", "").denial(), "invalid_arguments")
}

func TestALockIsSharedByToolsAndKeptAfterAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	_, block, holding, gate := gated(t, `tool "*" { lock = args.path }`, `tool "name" { lock = false }`, `tool "drop" { timeout = "1s" }`, `tool "get" { timeout = "100ms" }`)
	g := serve(t, everyone, block)
	c := g.client(t, modern, "ana")
	go c.post(context.Background(), c.message("", "tools/call", toolCall("s__set", `{"path":"a","hold":1}`), ""), nil)
	eventually(t, "the first call", func() bool { return holding.Load() == 1 })
	equal(t, "another tool", c.call("s__get", `{"path":"a"}`).denial(), "locked")
	equal(t, "another key", c.call("s__echo", `{"path":"b"}`).denial(), "")
	equal(t, "a tool that opts out", c.call("s__name", "").denial(), "")
	close(gate)

	equal(t, "a lost answer", c.call("s__drop", `{"path":"c"}`).denial(), "outcome_unknown")
	contains(t, c.call("s__get", `{"path":"c"}`).Raw, `"locked"`, "may still be running", "retry_after")
	equal(t, "a call that outwaits the lease", c.call("s__echo", `{"path":"c"}`).denial(), "")
	equal(t, "expiries", gjson.Get(g.run("status", "s", "--json"), "expired_locks").Int(), 1)
	contains(t, g.output.String(), "lease expired")
}

func TestTheCache(t *testing.T) {
	t.Parallel()
	f, block, holding, gate := gated(t, "tool \"*\" {\nrisk = \"read\"\ncache = \"1h\"\n}", `tool "set" { risk = "write" }`, `tool "name" { cache = "1ms" }`)
	g := serve(t, everyone, block)
	ana, bob := g.client(t, modern, "ana", can(canAnswerAll)), g.client(t, legacy, "bob")
	go func() {
		eventually(t, "the first read", func() bool { return holding.Load() == 1 })
		close(gate)
	}()
	together(50, func(int) reply { return ana.call("s__get", `{"hold":1,"n":1}`) })
	contains(t, ana.call("s__get", `{"n":1, "hold":1}`).Raw, "gatehouse/cached")
	equal(t, "reads for 51 calls", f.Count("get"), 1)
	equal(t, "their records", len(g.audit("--tool", "s__get", "--outcome", "ok")), 51)
	bob.call("s__get", `{"hold":1,"n":1}`)
	equal(t, "reads, with another user's", f.Count("get"), 2)
	bob.call("s__set", `{"value":"new"}`)
	equal(t, "after a write", ana.call("s__get", `{"hold":1,"n":1}`).text(), "new")
	eventually(t, "expiry", func() bool { ana.call("s__name", ""); return f.Count("name") > 1 })

	for range 2 {
		ana.call("s__raw", answering(`"content":[],"isError":true`))
		lacks(t, ana.call("s__ask", `{"method":"elicitation/create"}`).Raw, "gatehouse/cached")
	}
	equal(t, "an error is asked for again", f.Count("raw"), 2)

	arguments := answering(`"content":[],"structuredContent":{"a":1,"b":2}`)
	ana.call("s__raw", arguments)
	g.reload(everyone, block, "guard \"s__raw\" { fields = [\"$.a\"] }\nguard \"s__get\" {\ncheck { condition = false }\n}")
	hit := ana.call("s__raw", arguments)
	equal(t, "a hit under today's rules", hit.Get("result.structuredContent").Raw+fmt.Sprint(f.Count("raw")), `{"a":1}3`)
	equal(t, "a hit that is no longer allowed", ana.call("s__get", `{"hold":1,"n":1}`).denial(), "forbidden")
}
