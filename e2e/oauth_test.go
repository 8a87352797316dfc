package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
	"gatehouse/internal/oauth/oauthtest"
)

func TestOAuthGivesEachUserTheirOwnToken(t *testing.T) {
	t.Parallel()
	for _, upstream := range eras {
		for _, e := range eras {
			t.Run(string(e)+" client/"+string(upstream), func(t *testing.T) {
				g := serve(t, everyone, newAccount(t, oauthtest.NewIssuer(t), upstream).block(anyLoopbackPort))
				ana, bob := g.client(t, e, "ana"), g.client(t, e, "bob")
				link := ana.linkFrom("s__connect")
				pageShows(t, oauthtest.NewBrowser("bob").Submit(link, keyOf("bob"), ""), http.StatusForbidden, "not the Gatehouse key")
				contains(t, ana.tools(), "s__connect")
				lacks(t, ana.tools(), "s__name")

				pageShows(t, oauthtest.NewBrowser("ana@corp").Open(link, keyOf("ana")), http.StatusOK, "Connected to s")
				contains(t, ana.tools(), "s__name")
				equal(t, "ana's account", ana.call("s__name", "").text(), "ana@corp")
				lacks(t, bob.tools(), "s__name")
				bob.linkFrom("s__name")

				bob.signIn("bob@corp")
				equal(t, "bob's account", bob.call("s__name", "").text(), "bob@corp")
				equal(t, "ana's account", ana.call("s__name", "").text(), "ana@corp")
				lacks(t, g.client(t, e, "eve").call("s__connect", "").Raw, "/connect/")
			})
		}
	}
}

func TestOAuthWithoutAKeyTakesACode(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, newAccount(t, oauthtest.NewIssuer(t), modern).block(anyLoopbackPort))
	ana, bob := g.client(t, modern, "ana"), g.client(t, modern, "bob")
	code := `{"code":` + quote(oauthtest.NewBrowser("ana").Submit(ana.linkFrom("s__connect"), "", "").Code()) + `}`
	equal(t, "bob's try failed", bob.call("s__connect", code).Get("result.isError").Bool(), true)
	equal(t, "a wrong code failed", ana.call("s__connect", `{"code":"AAAA-AAAA"}`).Get("result.isError").Bool(), true)
	lacks(t, ana.tools()+bob.tools(), "s__name")
	equal(t, "the right code failed", ana.call("s__connect", code).Get("result.isError").Bool(), false)
	equal(t, "account", ana.call("s__name", "").text(), "ana")
}

func TestOAuthAsksByURLElicitation(t *testing.T) {
	t.Parallel()
	for _, e := range eras {
		t.Run(string(e), func(t *testing.T) {
			a := newAccount(t, oauthtest.NewIssuer(t), modern)
			g := serve(t, everyone, a.block(anyLoopbackPort))
			ana, asked := g.client(t, e, "ana", can(canAnswerAll)), 0
			ana.answer = func(question gjson.Result) string {
				asked++
				equal(t, "mode", question.Get("params.mode").String(), "url")
				if e == legacy {
					equal(t, "has an id", question.Get("params.elicitationId").Exists(), true)
				}
				pageShows(t, oauthtest.NewBrowser("ana").Submit(question.Get("params.url").String(), keyOf("ana"), ""), http.StatusOK, "Connected")
				return `{"action":"accept"}`
			}
			equal(t, "connecting failed", ana.call("s__connect", "").Get("result.isError").Bool(), false)
			equal(t, "account", ana.call("s__name", "").text(), "ana")

			a.Set(oauthtest.Demands{Issuer: a.issuer, Scope: "write"})
			equal(t, "a call that needs another scope", ana.call("s__name", "").text(), "ana")
			a.issuer.Revoke()
			equal(t, "a call after a revocation", ana.call("s__name", "").text(), "ana")
			equal(t, "questions", asked, 3)

			bob := g.client(t, e, "bob", can(canAnswerAll))
			bob.answer = func(gjson.Result) string { return `{"action":"decline"}` }
			equal(t, "declined", bob.call("s__connect", "").denial(), "authorization_required")
		})
	}
}

func TestOAuthServiceIdentity(t *testing.T) {
	t.Parallel()
	t.Run("connected by an admin", func(t *testing.T) {
		admin := "user \"ida\" {\nadmin = true\nroles = [\"all\"]\nkey = " + quote(keyOf("ida")) + "\n}"
		g := serve(t, everyone, admin, newAccount(t, oauthtest.NewIssuer(t), modern).block(anyLoopbackPort, `per = "service"`))
		ana, ida := g.client(t, modern, "ana"), g.client(t, modern, "ida")
		link := ida.linkFrom("s__connect")
		pageShows(t, oauthtest.NewBrowser("ana").Submit(link, keyOf("ana"), ""), http.StatusForbidden, "not the Gatehouse key")
		code := oauthtest.NewBrowser("ana").Submit(link, "", "").Code()
		equal(t, "a code from someone who is no admin failed", ana.call("s__connect", `{"code":`+quote(code)+`}`).Get("result.isError").Bool(), true)
		ida.signIn("robot")
		eventually(t, "the tools appear", func() bool { return strings.Contains(ana.tools(), "s__name") })
		equal(t, "ana's call", ana.call("s__name", "").text(), "robot")
		equal(t, "bob's call", g.client(t, legacy, "bob").call("s__name", "").text(), "robot")
	})
	t.Run("by client credentials", func(t *testing.T) {
		const secret = "the-client's-secret-0123"
		a := newAccount(t, oauthtest.NewIssuer(t), legacy)
		a.issuer.Admit("robot", oauthtest.Client{Method: "client_secret_basic", Secret: secret})
		g := serve(t, everyone, a.block(`per = "service"`, `grant = "client_credentials"`, `client_id = "robot"`, "client_secret = "+quote(secret), "issuer = "+quote(a.issuer.URL)))
		for _, user := range []string{"ana", "bob"} {
			equal(t, user+"'s call", g.client(t, modern, user).call("s__name", "").text(), "robot")
		}
		equal(t, "tokens", len(a.issuer.Requests("client_credentials")), 1)
		lacks(t, g.everythingKept(), append(a.issuer.Secrets(), secret)...)
	})
}

func TestPersonalKeysAreEachUsersOwn(t *testing.T) {
	t.Parallel()
	const anas, bobs = "upstream-key-of-ana", "upstream-key-of-bob"
	servers := map[string]http.Handler{
		"Bearer " + anas: fake.New(fake.Options{Name: "ana", Modern: true}),
		"Bearer " + bobs: fake.New(fake.Options{Name: "bob", Modern: true}),
	}
	upstream := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if server := servers[r.Header.Get("Authorization")]; server != nil {
			server.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	g := serve(t, everyone, `drain = "1ms"`, serverBlock("s", "url = "+quote(upstream.URL+"/mcp"), "personal_key {}"))
	ana, bob, browser := g.client(t, modern, "ana"), g.client(t, legacy, "bob"), oauthtest.NewBrowser("")
	link := ana.linkFrom("s__connect")
	pageShows(t, browser.Submit(link, keyOf("bob"), bobs), http.StatusForbidden, "not the Gatehouse key")
	pageShows(t, browser.Submit(link, keyOf("ana"), anas), http.StatusOK, "Connected")
	equal(t, "ana's account", ana.call("s__name", "").text(), "ana")

	pageShows(t, browser.Submit(bob.linkFrom("s__connect"), keyOf("bob"), "a-mistyped-key"), http.StatusOK, "Connected")
	pageShows(t, browser.Submit(bob.linkFrom("s__name"), keyOf("bob"), bobs), http.StatusOK, "Connected")
	equal(t, "bob's account", bob.call("s__name", "").text(), "bob")
	echo := ana.call("s__echo", "").Raw
	contains(t, echo, `"Authorization"`)
	g.stop()
	lacks(t, echo+g.everythingKept(), anas, bobs)
}
