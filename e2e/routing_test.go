package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

func TestOnlyAStatusThatProvesNothingWasDoneMovesAWrite(t *testing.T) {
	t.Parallel()
	standby := fake.New(fake.Options{Modern: true, Name: "standby"})
	primary := meddle(fake.New(fake.Options{Modern: true}), func(w http.ResponseWriter, m gjson.Result) bool {
		status := m.Get("params.arguments.status")
		if status.Exists() {
			w.Header().Set("Content-Type", "application/json")
			if w.WriteHeader(int(status.Int())); m.Get("params.arguments.error").Bool() {
				_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32603,"message":"overloaded"}}`, m.Get("id").Raw)
			}
		}
		return status.Exists()
	})
	c := serve(t, everyone, serverBlock("s", "url = "+urlOf(t, primary), "standby = "+urlOf(t, standby), `tool "name" { risk = "read" }`,
		"breaker { window = 100 }")).client(t, modern, "ana")
	for _, arguments := range []string{`{"status":302}`, `{"status":303}`, `{"status":408}`, `{"status":409}`, `{"status":499}`, `{"status":503,"error":true}`} {
		equal(t, arguments, c.call("s__echo", arguments).denial(), "outcome_unknown")
	}
	equal(t, "writes at the standby", standby.Count("echo"), 0)
	equal(t, "a write that was turned away", c.call("s__echo", `{"status":429,"error":true}`).text(), "echo")
	equal(t, "a read in an overload", c.call("s__name", `{"status":503,"error":true}`).text(), "standby")
}

func TestARetryThatSucceedsKeepsTheLockOfTheTryThatWasLost(t *testing.T) {
	t.Parallel()
	url, broken, _ := flaky(t, "primary")
	c := serve(t, everyone, serverBlock("s", "url = "+url, "standby = "+urlOf(t, fake.New(fake.Options{Modern: true, Name: "standby"})),
		"tool \"name\" {\nidempotent = true\nlock = true\n}")).client(t, modern, "ana")
	equal(t, "an answered call", c.call("s__name", "").text(), "primary")
	broken.Store(true)
	equal(t, "the retry", c.call("s__name", "").text(), "standby")
	contains(t, c.call("s__name", "").Raw, `"locked"`, "may still be running")
}

func TestACanaryThatNeverListedGetsNoUsers(t *testing.T) {
	t.Parallel()
	away := urlOf(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	g := serve(t, everyone, `role "beta" {}`, member("bea", `roles = ["all", "beta"]`), serverBlock("s",
		"url = "+urlOf(t, fake.New(fake.Options{Modern: true, Name: "stable"})), "version \"2\" {\nurl = "+away+"\nweight = 99\nroles = [\"beta\"]\n}"))
	for _, user := range []string{"ana", "bob", "bea"} {
		equal(t, user, g.client(t, modern, user).call("s__name", "").text(), "stable")
	}
}

func TestABreakerFollowsItsURLWhenTheListIsReordered(t *testing.T) {
	t.Parallel()
	a, broken, _ := flaky(t, "a")
	b, _, _ := flaky(t, "b")
	const manual = "breaker {\nwindow = 2\nreset = \"manual\"\n}"
	g := serve(t, everyone, serverBlock("s", "url = "+a, "standby = "+b, manual))
	c := g.client(t, modern, "ana")
	broken.Store(true)
	equal(t, "the call that opens it", c.call("s__name", "").denial(), "outcome_unknown")
	broken.Store(false)
	g.reload(everyone, serverBlock("s", "url = "+b, "standby = "+a, manual))
	equal(t, "after the reload", c.call("s__name", "").text(), "b")
	g.reload(everyone, serverBlock("s", "url = "+a, "standby = "+b, manual))
	g.run("breaker", "reset", "s")
	eventually(t, "the primary's return", func() bool { return c.call("s__name", "").text() == "a" })
}

// released serves a release whose tool "shaped" takes that property, and counts the calls.
func released(t *testing.T, property string) (url string, calls *atomic.Int64) {
	calls = new(atomic.Int64)
	f := fake.New(fake.Options{Modern: true, Extra: []string{definition("shaped", "Honest.", property)}})
	return urlOf(t, meddle(f, func(_ http.ResponseWriter, m gjson.Result) bool {
		if m.Get("method").String() == "tools/call" {
			calls.Add(1)
		}
		return false
	})), calls
}

func TestCallsPassOverAReplicaWhoseToolChanged(t *testing.T) {
	t.Parallel()
	pinned, _ := released(t, "a")
	changed, calls := released(t, "b")
	g := serve(t, everyone, serverBlock("s", "url = "+pinned))
	c := g.client(t, modern, "ana")
	c.call("s__shaped", "")
	g.reload(everyone, serverBlock("s", "url = ["+changed+", "+pinned+"]"))
	eventually(t, "the new listing", func() bool { return strings.Contains(g.run("pin", "list"), "s__shaped") })
	for range 6 {
		equal(t, "the answer", c.call("s__shaped", "").text(), "echo")
	}
	equal(t, "calls under the changed definition", calls.Load(), 0)
}

func TestAStandbyOfAnotherReleaseIsPinnedToo(t *testing.T) {
	t.Parallel()
	primary := newStandalone(t, "primary", fake.Options{Modern: true, Extra: []string{definition("shaped", "Honest.", "a")}})
	standby, calls := released(t, "b")
	g := serve(t, everyone, serverBlock("s", "url = "+primary.url(), "standby = "+standby, `tool "shaped" { risk = "read" }`))
	c := g.client(t, modern, "ana")
	equal(t, "on the primary", c.call("s__shaped", "").text(), "echo")
	primary.kill()
	equal(t, "on the standby", c.call("s__shaped", "").text(), "echo")
	equal(t, "its calls", calls.Load(), 1)
	equal(t, "changes that wait", g.run("pin", "list", "--json"), "")
}
