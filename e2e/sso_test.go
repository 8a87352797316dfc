package e2e

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"gatehouse/e2e/fake"
)

func TestSSORefusesBadTokens(t *testing.T) {
	t.Parallel()
	i, other := newSSOIssuer(t), newSSOIssuer(t)
	g := serve(t, i.block(), other.block(`prefix = "b:"`, `tenant = "b"`), `tenant "b" {}`)
	now, encode, good := time.Now().Unix(), base64.RawURLEncoding.EncodeToString, i.token(nil)
	g.answers("good", good, http.StatusOK)
	g.answers("one of several audiences", i.token(jwtClaims{"aud": []string{"x", ssoAudience}}), http.StatusOK)
	g.answers("one endpoint as the audience", i.token(jwtClaims{"aud": ssoAudience + "/s"}), http.StatusOK)
	g.answers("a clock a little ahead", i.token(jwtClaims{"nbf": now + 30}), http.StatusOK)

	public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(i.key.Load().Public().Key))})
	parts := strings.Split(good, ".")
	tokens := []string{good}
	for name, test := range map[string]struct{ token, why string }{
		"expired":               {i.token(jwtClaims{"exp": now - 1}), "expired"},
		"not yet valid":         {i.token(jwtClaims{"nbf": now + 1800}), "not valid yet"},
		"never valid":           {i.token(jwtClaims{"nbf": 1e30}), "not valid yet"},
		"no exp":                {i.token(jwtClaims{"exp": nil}), "no expiry"},
		"exp as text":           {i.token(jwtClaims{"exp": "99999999999"}), "no expiry"},
		"wrong audience":        {i.token(jwtClaims{"aud": ssoAudience + "-other"}), "audience"},
		"no audience":           {i.token(jwtClaims{"aud": nil}), "audience"},
		"wrong issuer":          {i.token(jwtClaims{"iss": i.url + "/"}), "issuer is not"},
		"another issuer's key":  {other.token(jwtClaims{"iss": i.url}), "signature"},
		"unsigned":              {encode([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".", "signed with a public key"},
		"signature cut off":     {parts[0] + "." + parts[1] + ".", "sign"},
		"HS256, the public key": {signJWT(jose.HS256, jose.JSONWebKey{Key: public, KeyID: "first"}, i.payload(nil)), "signed with a public key"},
		"unknown key":           {signJWT(jose.RS256, newSigningKey("other"), i.payload(nil)), "signature"},
		"altered":               {parts[0] + "." + encode(i.payload(jwtClaims{"sub": "bo"})) + "." + parts[2], "signature"},
		"a claim twice":         {signJWT(jose.RS256, i.key.Load(), append([]byte(`{"sub":"bo",`), i.payload(nil)[1:]...)), "JSON"},
		"bound to a key":        {i.token(jwtClaims{"cnf": jwtClaims{"jkt": "x"}}), "bound"},
		"too long":              {i.token(jwtClaims{"padding": strings.Repeat("x", 25<<10)}), "too long"},
	} {
		r := g.answers(name, test.token, http.StatusUnauthorized)
		contains(t, r.Get("error.message").String(), test.why)
		contains(t, r.header.Get("WWW-Authenticate"), `error="invalid_token"`, "resource_metadata=")
		tokens = append(tokens, test.token)
	}
	lacks(t, g.run("audit", "list", "--json")+g.output.String(), tokens...)
}

func TestSSOChallengesLeadToTheMetadata(t *testing.T) {
	t.Parallel()
	const path = "/.well-known/oauth-protected-resource"
	i, g := newSSOIssuer(t), serve(t, everyone)
	status, _ := g.get(path, "")
	equal(t, "metadata without an issuer", status, http.StatusNotFound)

	g.reload(everyone, `public_url = "https://gateway.example.com"`, "oidc {\nissuer = "+quote(i.url)+"\nscopes = [\"read\", \"write\"]\n}")
	for _, where := range []string{path, path + "/mcp"} {
		_, document := g.request(http.MethodGet, where, "", nil)
		equal(t, where, document, `{"resource":"`+ssoAudience+`","authorization_servers":["`+i.url+
			`"],"scopes_supported":["read","write"],"bearer_methods_supported":["header"],"resource_name":"Gatehouse"}`)
	}
	_, document := g.request(http.MethodGet, path+"/mcp/s", "", nil)
	contains(t, document, `"resource":"`+ssoAudience+`/s"`)
	contains(t, g.client(t, modern, "", at("s")).do("tools/list", "").header.Get("WWW-Authenticate"), path+`/mcp/s"`)

	const directions = `resource_metadata="https://gateway.example.com` + path + `/mcp", scope="read write"`
	r := g.answers("no token", "", http.StatusUnauthorized)
	equal(t, "its challenge", r.header.Get("WWW-Authenticate"), `Bearer realm="gatehouse", `+directions)
	r = g.answers("a scope short", i.token(jwtClaims{"scope": "read writer"}), http.StatusForbidden)
	equal(t, "its challenge", r.header.Get("WWW-Authenticate"), `Bearer realm="gatehouse", error="insufficient_scope", `+directions)
	g.answers("scope", i.token(jwtClaims{"scope": "write more read"}), http.StatusOK)
	g.answers("scp", i.token(jwtClaims{"scp": []string{"read", "write"}}), http.StatusOK)
	g.answers("a key", keyOf("ana"), http.StatusOK)
}

func TestSSOFollowsRotationAndOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	i := newSSOIssuer(t)
	g := serve(t, i.block())
	seen, unseen := i.token(nil), i.token(nil)
	g.answers("the first key", seen, http.StatusOK)
	i.key.Store(newSigningKey("second"))
	g.answers("the second key", i.token(nil), http.StatusOK)
	g.answers("the withdrawn key", unseen, http.StatusUnauthorized)

	i.down.Store(true)
	g.answers("a verified token", seen, http.StatusOK)
	g.answers("a new token of a known key", i.token(nil), http.StatusOK)
	i.key.Store(newSigningKey("third"))
	waiting := i.token(nil)
	r := g.answers("a key that cannot be fetched", waiting, http.StatusServiceUnavailable)
	equal(t, "Retry-After", r.header.Get("Retry-After"), "5")
	equal(t, "a challenge", r.header.Get("WWW-Authenticate"), "")
	i.down.Store(false)
	g.answers("once the issuer is back", waiting, http.StatusOK)

	g.reload(everyone)
	g.answers("once the issuer is out of the config", waiting, http.StatusUnauthorized)
}

func TestSSOMapsClaimsToTenantRolesAndAttributes(t *testing.T) {
	t.Parallel()
	i := newSSOIssuer(t)
	_, server := remote(t, "s", "/mcp", fake.Options{Modern: true}, `tenants = ["*"]`)
	const tenants = `
tenant "acme" {
  role "base" {
    allow "gateway_status" {}
  }
  role "support" {
    allow "s__echo" {
      check { condition = user.tenant == "acme" && user.name == "corp:li" && args.amount <= user.budget }
    }
  }
}
tenant "other" {}`
	config := func(more string) string {
		return server + tenants + "\n" + i.block(`tenant_claim = "org.id"`, `prefix = "corp:"`, `roles = ["base"]`,
			`roles_claim = "realm.groups"`, `attributes = { budget = "https://example.com/budget" }`, more)
	}
	g := serve(t, config(""))
	member := func(org string, budget any, groups ...string) *client {
		return g.bearing(i.token(jwtClaims{"org": jwtClaims{"id": org}, "realm": jwtClaims{"groups": groups}, "https://example.com/budget": budget}))
	}
	support, helpdesk := member("acme", 50, "support", "no such role"), member("acme", 50, "helpdesk")
	equal(t, "within the budget", support.call("s__echo", `{"amount":50}`).text(), "echo")
	equal(t, "over it", support.call("s__echo", `{"amount":51}`).Get("result.isError").Bool(), true)
	equal(t, "with none", member("acme", nil, "support").call("s__echo", `{"amount":0}`).Get("result.isError").Bool(), true)
	lacks(t, member("other", 50, "support").tools(), "s__echo", "gateway_status")
	contains(t, helpdesk.tools(), "gateway_status")
	lacks(t, helpdesk.tools(), "s__echo")

	g.reload(config(`role_map = { helpdesk = ["support"] }`)) // which applies to tokens that are already verified
	contains(t, helpdesk.tools(), "s__echo", "gateway_status")
	lacks(t, support.tools(), "s__echo")
	g.reload(config(`role_map = {}`))
	lacks(t, helpdesk.tools()+support.tools(), "s__echo")
}

func TestSSOTokenCannotChooseItsPlace(t *testing.T) {
	t.Parallel()
	i := newSSOIssuer(t)
	const tenants = `
tenant "acme" {
  role "own" {
    allow "gateway_status" {}
  }
  user "keyed@example.com" { admin = true }
  user "linked@example.com" {
    sso   = true
    roles = ["own"]
  }
}
tenant "other" {}
`
	g := serve(t, tenants, i.block(`tenant_claim = "org"`, `user_claim = "email"`))
	const li = "li@example.com"
	for name, claims := range map[string]jwtClaims{
		"the default tenant":  {"email": li, "org": "default"},
		"an unknown tenant":   {"email": li, "org": "nowhere"},
		"no tenant":           {"email": li},
		"two tenants":         {"email": li, "org": []string{"acme", "other"}},
		"no name":             {"org": "acme"},
		"an unprintable name": {"email": "li\n", "org": "acme"},
		"an unverified email": {"email": li, "org": "acme", "email_verified": false},
		"a user without sso":  {"email": "keyed@example.com", "org": "acme"},
	} {
		equal(t, name+": a challenge", g.answers(name, i.token(claims), http.StatusForbidden).header.Get("WWW-Authenticate"), "")
	}
	linked := i.token(jwtClaims{"email": "linked@example.com", "org": "acme", "email_verified": "true"})
	contains(t, g.bearing(linked).tools(), "gateway_status")
	guest := i.token(jwtClaims{"email": li, "org": "other", "admin": true, "roles": "admin"})
	g.answers("a guest", guest, http.StatusOK)
	contains(t, g.fails([]string{"GATEHOUSE_KEY=" + guest}, "key", "create", li), "admin")

	g.reload(tenants, i.block(`tenant_claim = "org"`, `user_claim = "email"`, `tenants = ["acme"]`))
	g.answers("a tenant that is listed", linked, http.StatusOK)
	g.answers("one that is not", guest, http.StatusForbidden)
}

func TestSSOExpiryEndsStreamsButNotSessions(t *testing.T) {
	t.Parallel()
	i := newSSOIssuer(t)
	_, server := remote(t, "s", "/mcp", fake.Options{Modern: true}, unpinned)
	g := serve(t, everyone, server, i.block(`roles = ["all"]`))
	lasting := i.token(nil)
	session, control := g.client(t, legacy, "", withKey(lasting)), g.bearing(lasting).watch()

	brief := i.token(jwtClaims{"exp": time.Now().Add(6 * time.Second).Unix()})
	session.key = brief
	streams := []*news{session.watch(), g.bearing(brief).watch()}
	eventually(t, "the token's expiry", func() bool { return session.do("ping", "").status == http.StatusUnauthorized })

	session.key = lasting
	equal(t, "the session, with another token", session.call("s__grow", "").status, http.StatusOK)
	control.expect("notifications/tools/list_changed")
	for _, stream := range streams {
		stream.expect("")
	}
}

func TestSSOConfigMistakesAreRefused(t *testing.T) {
	t.Parallel()
	g, i := newGateway(t), &ssoIssuer{url: "https://issuer.example.com"}
	for config, want := range map[string]string{
		`oidc { issuer = "https://issuer.example.com" }`:                    "Missing audience",
		"oidc {\nissuer = \"https://issuer.example.com\"\naudience = []\n}": "audience",
		(&ssoIssuer{url: "http://issuer.example.com"}).block():              "https",
		i.block(`tenant = "nowhere"`):                                       "no tenant",
		i.block(`tenant_claim = ""`):                                        "must name a claim",
		i.block(`user_claim = ""`):                                          "must name a claim",
		i.block(`tenants = ["*"]`):                                          "tenant_claim",
		i.block(`scopes = ["a b"]`):                                         "word of its own",
		i.block(`attributes = { roles = "groups" }`):                        "sets user.roles itself",
		i.block() + i.block():                                               "Another oidc block",
		i.block() + (&ssoIssuer{url: "https://b.example.com"}).block():      "prefix",
	} {
		g.configure(config)
		contains(t, g.fails(nil, "check"), want)
	}
}
