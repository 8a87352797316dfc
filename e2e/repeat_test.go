package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

// meddle serves with next, but for the requests that first says it has answered.
func meddle(next http.Handler, first func(w http.ResponseWriter, m gjson.Result) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); !first(w, gjson.ParseBytes(body)) {
			next.ServeHTTP(w, r)
		}
	})
}

func TestAnHTTPErrorNeverSendsAWriteTwiceNorCostsTheConnection(t *testing.T) {
	t.Parallel()
	for _, o := range []fake.Options{{}, {Modern: true}} {
		f := fake.New(o)
		var sends atomic.Int64
		web := listen(t, meddle(f, func(w http.ResponseWriter, m gjson.Result) bool {
			status := m.Get("params.arguments.status")
			if status.Exists() {
				sends.Add(1)
				w.WriteHeader(int(status.Int()))
				_, _ = io.WriteString(w, strings.ReplaceAll(m.Get("params.arguments.body").String(), "$ID", m.Get("id").Raw))
			}
			return status.Exists()
		}))
		c := serve(t, everyone, serverBlock("s", `url = "`+web.URL+`/mcp"`)).client(t, modern, "ana")
		c.call("s__set", `{"value":"kept"}`)
		handshakes := f.Count("initialize") + f.Count("server/discover")
		for _, test := range []struct {
			status     int
			body, want string
		}{
			{400, `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32603,"message":"saved, but the session stayed open"}}`, "saved, but"},
			{404, `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32602,"message":"order not found"}}`, "order not found"},
			{400, "Header too long", "HTTP 400"},
			{401, "", "credentials"},
			{413, "", "too_large"},
			{502, "<html>", "outcome_unknown"},
			{200, "<html>", "outcome_unknown"},
		} {
			contains(t, c.call("s__echo", fmt.Sprintf(`{"status":%d,"body":%s}`, test.status, quote(test.body))).Raw, test.want)
			equal(t, "sends", sends.Swap(0), 1)
		}
		equal(t, "state", c.call("s__get", "").text(), "kept")
		equal(t, "handshakes", f.Count("initialize")+f.Count("server/discover"), handshakes)
	}
}

func TestTheStdioBridgeRepeatsNoCallOverAServersError(t *testing.T) {
	t.Parallel()
	f, server := remote(t, "s", "/mcp", fake.Options{})
	g := serve(t, everyone, server)
	for i, e := range eras {
		line := quote(`{"jsonrpc":"2.0","id":$ID,"error":{"code":-32020,"message":"partly done"}}`)
		contains(t, g.bridge(t, e, "ana").do("tools/call", toolCall("s__line", `{"line":`+line+`}`)).Raw, "partly done")
		equal(t, "sends", f.Count("line"), i+1)
	}
}

func TestAServerThatComesBackWithSessionsIsNoLongerShared(t *testing.T) {
	t.Parallel()
	var current atomic.Pointer[fake.Server]
	current.Store(fake.New(fake.Options{Modern: true}))
	web := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) }))
	g := serve(t, everyone, serverBlock("s", `url = "`+web.URL+`/mcp"`))
	ana, bob := g.client(t, modern, "ana"), g.client(t, modern, "bob")
	current.Store(fake.New(fake.Options{}))
	eventually(t, "the new server answers", func() bool { return ana.call("s__set", `{"value":"Ana's"}`).text() == "set" })
	equal(t, "Bob's state", bob.call("s__get", "").text(), "")
	equal(t, "Ana's state", ana.call("s__get", "").text(), "Ana's")
}

func TestARefusedSecondTryDoesNotHideThatTheFirstWentOut(t *testing.T) {
	t.Parallel()
	f := fake.New(fake.Options{Modern: true})
	web := listen(t, meddle(f, func(w http.ResponseWriter, m gjson.Result) bool {
		refuse := m.Get("method").String() == "tools/call" && f.Count("drop") > 0
		if refuse {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return refuse
	}))
	g := serve(t, everyone, serverBlock("s", `url = "`+web.URL+`/mcp"`, `tool "drop" { idempotent = true }`))
	r := g.client(t, modern, "ana").call("s__drop", "")
	equal(t, "denial", r.denial(), "unavailable")
	lacks(t, r.text(), "Nothing was done")
}
