package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gatehouse/internal/oauth/oauthtest"
)

func TestOAuthTokensAreSealedMaskedAndKept(t *testing.T) {
	t.Parallel()
	g, a, ana := serveAccount(t)
	echo := ana.call("s__echo", "").Raw
	contains(t, echo, `"Authorization"`)
	lacks(t, echo+g.run("status", "s")+g.run("audit", "list", "--json"), a.issuer.Secrets()...)
	g.stop()
	lacks(t, g.everythingKept(), a.issuer.Secrets()...)

	g.start()
	ana = g.client(t, modern, "ana")
	equal(t, "account after a restart", ana.call("s__name", "").text(), "ana")
	echo = ana.call("s__echo", "").Raw
	lacks(t, echo, a.issuer.Secrets()...)
	a.issuer.Expire()
	equal(t, "account after a refresh", ana.call("s__name", "").text(), "ana")
	equal(t, "sign-ins", len(a.issuer.Requests("/authorize")), 1)
}

func TestOAuthTokenGotDuringACallIsMaskedInItsResult(t *testing.T) {
	t.Parallel()
	_, a, ana := serveAccount(t)
	a.issuer.Expire()
	echo := ana.call("s__echo", "").Raw
	contains(t, echo, `"Authorization"`)
	lacks(t, echo, a.issuer.Secrets()...)
}

func TestOAuthRepointedServerCollectsNoToken(t *testing.T) {
	t.Parallel()
	g, a, ana := serveAccount(t)
	link := g.client(t, modern, "bob").linkFrom("s__connect")
	other := newAccount(t, a.issuer, modern)
	g.reload(everyone, other.block(anyLoopbackPort))
	ana.linkFrom("s__name")
	pageShows(t, oauthtest.NewBrowser("bob").Submit(link, keyOf("bob"), ""), http.StatusConflict, "settings changed")
	equal(t, "tokens collected", len(other.Seen()), 0)
	equal(t, "refreshes", len(a.issuer.Requests("refresh_token")), 0)
	ana.signIn("ana@other")
	equal(t, "account", ana.call("s__name", "").text(), "ana@other")
}

func TestOAuthCallsShareOneRefresh(t *testing.T) {
	t.Parallel()
	_, a, ana := serveAccount(t)
	a.issuer.Expire()
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() { equal(t, "account", ana.call("s__name", "").text(), "ana") })
	}
	calls.Wait()
	equal(t, "refreshes", len(a.issuer.Requests("refresh_token")), 1)
}

func TestOAuthFaultSignsNobodyOut(t *testing.T) {
	t.Parallel()
	_, a, ana := serveAccount(t)
	for _, fault := range []int{oauthtest.Hangup, http.StatusServiceUnavailable} {
		a.issuer.Set(oauthtest.Settings{Fault: fault})
		a.issuer.Expire()
		r := ana.call("s__name", "")
		equal(t, "the call failed", r.Get("result.isError").Bool(), true)
		lacks(t, r.Raw, append(a.issuer.Secrets(), "authorization_required", "outcome_unknown")...)
		a.issuer.Set(oauthtest.Settings{})
		eventually(t, "a call after the fault", func() bool { return ana.call("s__name", "").text() == "ana" })
	}
	equal(t, "sign-ins", len(a.issuer.Requests("/authorize")), 1)
}

func TestOAuthRevocationSignsTheUserOut(t *testing.T) {
	t.Parallel()
	_, a, ana := serveAccount(t)
	a.issuer.Revoke()
	ana.linkFrom("s__name")
	eventually(t, "the tools are withdrawn", func() bool { return !strings.Contains(ana.tools(), "s__name") })
}

func TestOAuthDiscoveryGoesThroughEgress(t *testing.T) {
	t.Parallel()
	var reached atomic.Int64
	unlisted := listen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) })).URL
	a := newAccount(t, oauthtest.NewIssuer(t), modern)
	a.Set(oauthtest.Demands{Issuer: a.issuer, MetadataURL: unlisted + "/about"})
	g := serve(t, everyone, a.block(fmt.Sprintf("network = [%q]", strings.TrimPrefix(a.issuer.URL, "http://"))))
	ana := g.client(t, modern, "ana")
	refused := func() {
		t.Helper()
		pageShows(t, oauthtest.NewBrowser("ana").Submit(ana.linkFrom("s__connect"), keyOf("ana"), ""), http.StatusBadGateway, "reach "+unlisted)
	}
	refused()
	a.Set(oauthtest.Demands{Issuer: a.issuer, Metadata: map[string]any{"authorization_servers": []string{unlisted}}})
	refused()
	a.Set(oauthtest.Demands{Issuer: a.issuer})
	for _, endpoint := range []string{"registration_endpoint", "token_endpoint"} {
		a.issuer.Set(oauthtest.Settings{Metadata: map[string]any{endpoint: unlisted}})
		refused()
	}
	equal(t, "requests to the unlisted port", reached.Load(), 0)
	a.issuer.Set(oauthtest.Settings{})
	ana.signIn("ana")
}
