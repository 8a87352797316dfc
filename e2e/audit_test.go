package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

func TestARecordSaysWhatHappened(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}, `tool "greet" { risk = "read" }`))
	const trace = "0af7651916cd43dd8448eb211c80319c"
	c := g.client(t, legacy, "ana")
	arguments := `{"name":"` + strings.Repeat("世", 5000) + `"}`
	result := c.call("s__greet", arguments, `"traceparent":"00-`+trace+`-00f067aa0ba902b7-01"`).Get("result").Raw
	c.call("s__raw", `{"members":"\"isError\":true"}`)
	c.do("resources/read", `"uri":"fake://s/files/missing"`)
	g.client(t, modern, "bob").do("prompts/get", `"name":"s__greet"`)

	found := g.audit("--trace", trace)
	equal(t, "records of the trace", len(found), 1)
	r := gjson.Parse(g.run("audit", "show", "--json", found[0].Get("id").String()))
	for field, want := range map[string]string{
		"user": "ana", "key_id": "config", "tool": "s__greet", "server": "s", "method": "tools/call", "risk": "read", "outcome": "ok",
		"rule": `role "all": allow "*" (gatehouse.hcl:3)`, "arguments_bytes": fmt.Sprint(len(arguments)),
		"result_bytes": fmt.Sprint(len(result)), "result_sha256": sha256Hex(result),
		"arguments": arguments[:1023] + "…", "result": result[:255] + "…",
	} {
		equal(t, field, r.Get(field).String(), want)
	}
	equal(t, "has a duration", r.Get("duration_ms").Float() > 0, true)
	contains(t, g.run("audit", "show", r.Get("id").String()), sha256Hex(result), trace)

	var summary []string
	for _, r := range g.audit() {
		summary = append(summary, r.Get("user").String()+" "+r.Get("method").String()+" "+r.Get("outcome").String())
		equal(t, "found by its trace", g.audit("--trace", r.Get("trace_id").String())[0].Raw, r.Raw)
	}
	equal(t, "the log", strings.Join(summary, "; "), "bob prompts/get ok; ana resources/read error; ana tools/call tool_error; ana tools/call ok")
	equal(t, "by user", len(g.audit("--user", "bob")), 1)
	equal(t, "by outcome and user", len(g.audit("--outcome", "ok", "--user", "ana")), 1)
	equal(t, "limited", len(g.audit("--limit", "3")), 3)
	equal(t, "recent", len(g.audit("--since", "1h")), 4)
	equal(t, "from the future", len(g.audit("--since", "2200-01-01")), 0)
	contains(t, g.fails(nil, "audit", "list", "--outcome", "forbiden"), "forbidden")
	contains(t, g.fails(nil, "audit", "list", "--tool", "s__*"), "not a pattern")
	contains(t, g.fails(nil, "audit", "show", "nothing"), "no audit record")

	before := g.run("audit", "list", "--json")
	g.stop()
	if err := os.Remove(g.dataPath("audit-index.db")); err != nil {
		t.Fatal(err)
	}
	g.start()
	equal(t, "after the index is rebuilt", g.run("audit", "list", "--json"), before)
}

func TestRepeatedRefusalsAreCounted(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone)
	eve := g.client(t, modern, "eve")
	for i := range 1000 {
		eve.call(fmt.Sprint("made_up_", i%2*i), "")
	}
	g.client(t, modern, "bob").call("his_first", "")
	records, total := g.audit("--user", "eve"), int64(0)
	for _, r := range records {
		total += max(1, r.Get("count").Int())
	}
	equal(t, "refusals accounted for", total, 1000)
	equal(t, "far fewer records", len(records) < 450, true)
	equal(t, "another user's refusal", len(g.audit("--tool", "his_first")), 1)
}

// crashUnderLoad kills the gateway once it has answered so many calls, starts it
// again, and checks the log against what clients and servers saw.
func crashUnderLoad(t *testing.T, g *gateway, writes *fake.Server, round int, answers int64) {
	t.Helper()
	var seen sync.Map
	var answered atomic.Int64
	var load sync.WaitGroup
	for worker := range 12 {
		c := g.client(t, eras[worker%2], "ana")
		tool := []string{"web__greet", "web__set", "local__greet", "local__set"}[worker/2%4]
		load.Go(func() {
			for i := 0; ; i++ {
				arguments := fmt.Sprintf(`{"name":"%d-%d-%d"}`, round, worker, i)
				r := c.post(t.Context(), c.message("", "tools/call", toolCall(tool, arguments), ""), nil)
				if r.err != nil {
					return
				}
				equal(t, "status", r.status, http.StatusOK)
				seen.Store(arguments, true)
				answered.Add(1)
			}
		})
	}
	eventually(t, "load", func() bool { return answered.Load() >= answers })
	g.kill()
	load.Wait()
	g.start()

	outcomes, recordedWrites := map[string]string{}, 0
	for _, r := range g.audit() {
		arguments := r.Get("arguments").String()
		equal(t, "an earlier record of "+arguments, outcomes[arguments], "")
		if outcomes[arguments] = r.Get("outcome").String(); r.Get("tool").String() == "web__set" {
			recordedWrites++
		}
	}
	for arguments := range seen.Range {
		equal(t, "the record of "+arguments.(string), outcomes[arguments.(string)], "ok")
	}
	if sent := writes.Count("set"); recordedWrites < sent {
		t.Errorf("the server ran %d writes, and the log has %d", sent, recordedWrites)
	}
	equal(t, "calls still shown as running", len(g.audit("--outcome", "started")), 0)
}

func crashableGateway(t *testing.T) (*gateway, *fake.Server) {
	const read = `tool "greet" { risk = "read" }`
	f, web := remote(t, "web", "/mcp", fake.Options{Modern: true}, read)
	return serve(t, everyone, web, local("local", fake.Options{}, read)), f
}

func TestEveryAnsweredCallSurvivesKill9(t *testing.T) {
	t.Parallel()
	g, f := crashableGateway(t)
	crashUnderLoad(t, g, f, 0, 1000)
}

func TestAWriteCutOffByACrashHasAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	g, f := crashableGateway(t)
	c := g.client(t, modern, "ana")
	go c.post(t.Context(), c.message("", "tools/call", toolCall("web__sleep", `{"ms":600000}`), ""), nil)
	eventually(t, "the call arrives", func() bool { return f.Count("sleep") == 1 })
	g.kill()
	g.start()
	equal(t, "outcome", g.audit("--tool", "web__sleep")[0].Get("outcome").String(), "outcome_unknown")
}

func TestWithoutAJournalNothingIsForwarded(t *testing.T) {
	t.Parallel()
	g, f := crashableGateway(t)
	// The journal starts its file with the first record, and cannot if its folder is away.
	if err := os.Rename(g.dataPath("audit"), g.dataPath("away")); err != nil {
		t.Fatal(err)
	}
	c := g.client(t, modern, "ana")
	for _, tool := range []string{"web__set", "web__greet"} {
		r := c.call(tool, "")
		equal(t, tool, r.denial(), "unavailable")
		contains(t, r.text(), "audit log")
	}
	equal(t, "calls at the server", f.Count("tools/call"), 0)
	status, _ := g.get("/readyz", "")
	equal(t, "readyz", status, http.StatusServiceUnavailable)
	contains(t, g.run("status"), "audit journal cannot be written")

	if err := os.Rename(g.dataPath("away"), g.dataPath("audit")); err != nil {
		t.Fatal(err)
	}
	equal(t, "with no restart", c.call("web__set", "").text(), "set")
	status, _ = g.get("/readyz", "")
	equal(t, "readyz", status, http.StatusOK)
}
