package oauth

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/oauth/oauthtest"
)

func TestALinkWorksOnlyForItsUserAndOnlyOnce(t *testing.T) {
	r := newRig(t, config.SignIn{Personal: true})
	link, b := r.source("ana").Link(), oauthtest.NewBrowser("ana")
	r.shows(b.Open(link, ""), 200, "Your Gatehouse key")
	for _, key := range []string{"acme/bob", "acme/root", "other/ana", "nonsense"} {
		r.shows(b.Submit(link, key, ""), 403, "not the Gatehouse key")
		r.shows(b.Open(link, key), 403, "not the Gatehouse key")
	}
	r.is("visits to the issuer", r.count("/authorize")+r.count("/register"), 0)
	r.shows(b.Open(link, "acme/ana"), 200, "Connected")
	r.shows(b.Open(link, "acme/ana"), 404, "expired")
	r.is("ana", r.call("ana"), "ana")
	r.is("bob", r.call("bob"), "connect")
	r.connect("bob")
	r.is("bob", r.call("bob"), "bob")
	r.is("registrations", r.count("/register"), 1)

	r.is("error", r.source("ana").Disconnect(t.Context()), nil)
	r.is("revocations", r.count("/revoke"), 1)
	r.is("ana, disconnected", r.call("ana"), "connect")
	r.is("bob", r.call("bob"), "bob")
}

func TestAServiceIdentityIsConnectedByAnAdmin(t *testing.T) {
	r := newRig(t, config.SignIn{})
	link, b := r.source("").Link(), oauthtest.NewBrowser("robot")
	r.shows(b.Submit(link, "acme/ana", ""), 403, "not the Gatehouse key")
	r.shows(b.Submit(link, "other/root", ""), 403, "not the Gatehouse key")
	r.shows(b.Submit(link, "acme/root", ""), 200, "Connected")
	r.is("call", r.call(""), "robot")
}

func TestLinksAndFlowsExpireAndAreBounded(t *testing.T) {
	r := newRig(t, config.SignIn{Personal: true})
	b, first := oauthtest.NewBrowser("ana"), r.source("ana").Link()
	r.is("the link, asked again", r.source("ana").Link(), first)
	for range 10 {
		r.pass(11 * time.Minute)
		r.source("ana").Link()
	}
	r.is("links", len(r.office.links.byID), maxLinks)
	r.shows(b.Open(first, ""), 404, "expired")

	b.StopAt = callbackPath
	link, callback := r.source("ana").Link(), ""
	for range 10 {
		callback = b.Submit(link, "acme/ana", "").Header.Get("Location")
	}
	r.is("flows", len(r.office.flows.byID), maxFlows)
	r.pass(linkLife)
	r.shows(b.Open(callback, ""), 400, "expired")
	r.shows(b.Open(link, ""), 404, "expired")
}

func TestOnlyTheBrowserThatBeganAFlowFinishesIt(t *testing.T) {
	r := newRig(t, config.SignIn{Personal: true})
	eve := oauthtest.NewBrowser("eve")
	eve.StopAt = "/authorize"
	address := eve.Submit(r.source("eve").Link(), "acme/eve", "").Header.Get("Location")
	r.shows(oauthtest.NewBrowser("ana").Open(address, ""), 403, "another browser")
	r.shows(eve.Open(address, ""), 400, "expired")
	r.is("codes redeemed", r.count("authorization_code"), 0)
}

func TestWithoutAKeyNothingIsConnectedUntilTheUserConfirms(t *testing.T) {
	r := newRig(t, config.SignIn{Personal: true})
	ctx, ana := t.Context(), r.source("ana")
	newCode := func() string { return oauthtest.NewBrowser("ana").Submit(ana.Link(), "", "").Code() }

	code := newCode()
	for range maxTries {
		r.is("a wrong code", ana.Confirm(ctx, "AAAA"), ErrWrongCode)
	}
	r.is("after too many tries", ana.Confirm(ctx, code), ErrWrongCode)
	code = newCode()
	r.pass(codeLife)
	r.is("too late", ana.Confirm(ctx, code), ErrWrongCode)

	code = newCode()
	r.is("as another user", r.source("bob").Confirm(ctx, code), ErrWrongCode)
	r.is("call before", r.call("ana"), "connect")
	r.is("the right code", ana.Confirm(ctx, " "+strings.ToLower(code)+"\n"), nil)
	r.is("twice", ana.Confirm(ctx, code), ErrWrongCode)
	r.is("call", r.call("ana"), "ana")
}

func TestARepointedServerCollectsNothing(t *testing.T) {
	r := connected(t)
	b := oauthtest.NewBrowser("bob")
	code := b.Submit(r.source("bob").Link(), "", "").Code()
	b.StopAt = callbackPath
	bob, link := r.source("bob"), r.source("bob").Link()
	callback := b.Submit(link, "acme/bob", "").Header.Get("Location")

	other := oauthtest.NewIssuer(t)
	r.repoint(other)
	r.shows(b.Open(callback, ""), 409, "settings changed")
	r.shows(b.Open(link, ""), 409, "settings changed")
	r.is("an old code", bob.Confirm(t.Context(), code), errRepointed)
	r.pass(2 * time.Hour)
	r.is("call", r.call("ana"), "connect")
	r.is("tokens collected", len(r.resource.Seen())+len(other.Requests("refresh_token")), 0)
}

func TestPersonalKeys(t *testing.T) {
	r := newRig(t, config.SignIn{Personal: true, KeyHeader: "X-Key", KeyPrefix: "Token ", KeyHint: "<script>settings"})
	ctx, ana, b := t.Context(), r.source("ana"), oauthtest.NewBrowser("ana")
	form := b.Open(ana.Link(), "acme/ana")
	r.shows(form, 200, "<script>settings")
	r.is("markup from the config", strings.Contains(form.Text, "<script>"), false)
	r.is("caching", form.Header.Get("Cache-Control"), "no-store")
	r.is("framing", form.Header.Get("X-Frame-Options"), "DENY")

	r.shows(b.Submit(ana.Link(), "acme/bob", "key-of-bob"), 403, "not the Gatehouse key")
	for _, bad := range []string{"", "short", "two lines\r\nX-Admin: 1", strings.Repeat("k", 9000)} {
		r.shows(b.Submit(ana.Link(), "acme/ana", bad), 400, "not accepted")
		r.is("error", ana.SetKey(ctx, bad), ErrBadKey)
	}
	code := b.Submit(ana.Link(), "", " key-of-ana ").Code()
	r.is("connected before the code", ana.Connected(ctx), false)
	r.is("error", ana.Confirm(ctx, code), nil)
	r.restart()
	name, value, _ := r.source("ana").Header(ctx)
	r.is("header", name+": "+value, "X-Key: Token key-of-ana")
	r.is("a 403", r.source("ana").Rejected(ctx, value, http.StatusForbidden, nil), ErrNotAboutAuth)
	r.is("a 401", r.source("ana").Rejected(ctx, value, http.StatusUnauthorized, nil).Error(), "the server refused the API key")
	r.is("connected after a 401", r.source("ana").Connected(ctx), false)
	r.pass(doubtLife)
	r.is("still kept", r.source("ana").Connected(ctx), true)

	r.vault.full.Store(true)
	r.is("stored on a full disk", r.source("bob").SetKey(ctx, "key-of-bob") == nil, false)
	r.is("bob", r.source("bob").Connected(ctx), false)
}

func TestAwaitEndsWithTheUsersNextConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broker, up := new(Office).Broker("acme", new(memoryVault), Hooks{}), Upstream{SignIn: config.SignIn{KeyHeader: "X-Key"}}
		ctx, cancel := context.WithCancel(t.Context())
		ana, bob := make(chan error), make(chan error)
		go func() { ana <- broker.For(up, "ana").Await(ctx) }()
		go func() { bob <- broker.For(up, "bob").Await(ctx) }()
		synctest.Wait()
		if err := broker.For(up, "ana").SetKey(ctx, "key-of-ana"); err != nil || <-ana != nil {
			t.Errorf("ana was not woken: %v", err)
		}
		if cancel(); <-bob == nil {
			t.Error("bob was woken")
		}
	})
}

func TestAnAnswerMustComeFromTheIssuerThatWasAsked(t *testing.T) {
	for name, edit := range map[string]func(url.Values){
		"missing":    func(a url.Values) { a.Del("iss") },
		"normalized": func(a url.Values) { a.Set("iss", a.Get("iss")+"/") },
		"twice":      func(a url.Values) { a.Add("iss", "https://other.example") },
		"an error":   func(a url.Values) { a.Set("iss", "https://other.example"); a.Set("error", "access_denied") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, config.SignIn{Personal: true})
			r.issuer.Set(oauthtest.Settings{Answer: edit})
			r.shows(r.visit("ana"), 502, "does not come from the issuer")
			r.is("codes redeemed", r.count("authorization_code"), 0)
		})
	}
}
