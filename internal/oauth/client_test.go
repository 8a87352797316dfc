package oauth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"strings"
	"testing"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/oauth/oauthtest"
)

func TestEveryWayOfBeingAClient(t *testing.T) {
	const secret, document = "s3cret: +%/", "https://app.example/client.json"
	type way struct {
		in     config.SignIn
		client oauthtest.Client
	}
	ways := map[string]way{
		"basic":             {config.SignIn{ClientID: "a:b", ClientSecret: secret}, oauthtest.Client{Method: methodBasic, Secret: secret}},
		"post":              {config.SignIn{ClientID: "c", ClientSecret: secret}, oauthtest.Client{Method: methodPost, Secret: secret}},
		"public":            {config.SignIn{ClientID: "c"}, oauthtest.Client{Method: methodNone}},
		"document":          {config.SignIn{ClientID: document}, oauthtest.Client{Method: methodNone}},
		"registered post":   {client: oauthtest.Client{Method: methodPost}},
		"registered public": {client: oauthtest.Client{Method: methodNone}},
	}
	ec, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	_, ed, _ := ed25519.GenerateKey(rand.Reader)
	rs, _ := rsa.GenerateKey(rand.Reader, 2048)
	for name, key := range map[string]crypto.Signer{"ECDSA": ec, "Ed25519": ed, "RSA": rs} {
		der, _ := x509.MarshalPKCS8PrivateKey(key)
		text := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
		ways[name] = way{config.SignIn{ClientID: "c", PrivateKey: text}, oauthtest.Client{Method: methodJWT, PublicKey: key.Public()}}
	}
	for name, w := range ways {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, w.in)
			r.issuer.Admit(w.in.ClientID, w.client)
			r.issuer.Set(oauthtest.Settings{Metadata: map[string]any{
				"token_endpoint_auth_methods_supported": []string{w.client.Method}, "client_id_metadata_document_supported": true,
			}})
			r.connect("ana")
			r.restart()
			r.issuer.Expire()
			r.is("call", r.call("ana"), "ana")
			r.is("registered", r.count("/register") == 1, w.in.ClientID == "")
		})
	}
}

func TestAGatewayUnderHTTPSIsItsOwnMetadataDocument(t *testing.T) {
	r := newRig(t, config.SignIn{})
	r.issuer.Set(oauthtest.Settings{Metadata: map[string]any{"client_id_metadata_document_supported": true}})
	local, b := r.office.BaseURL(), oauthtest.NewBrowser("ana")
	link := r.source("ana").Link()
	r.office.BaseURL = func() string { return "https://gate.example" }
	b.StopAt = "/authorize"
	p := b.Submit(link, "acme/ana", "")
	r.is("client", strings.Contains(p.Header.Get("Location"), "client_id="+url.QueryEscape("https://gate.example"+documentPath)), true)
	r.is("cookie", strings.HasPrefix(p.Header.Get("Set-Cookie"), "__Host-"), true)
	r.is("referrer", p.Header.Get("Referrer-Policy"), "no-referrer")
	r.shows(b.Open(local+documentPath, ""), 200, `"client_id":"https://gate.example/connect/client.json"`)
}

func TestAConfiguredSecretGoesToNoOtherIssuer(t *testing.T) {
	r := newRig(t, config.SignIn{ClientID: "c", ClientSecret: "the secret", Grant: config.GrantClientCredentials})
	other, client := oauthtest.NewIssuer(t), oauthtest.Client{Method: methodBasic, Secret: "the secret"}
	r.issuer.Admit("c", client)
	other.Admit("c", client)
	r.is("call", r.call(""), "c")

	r.resource.Set(oauthtest.Demands{Issuer: other})
	r.is("call once the server names another issuer", r.call(""), "fault")
	r.repoint(other)
	r.restart()
	r.is("call to a repointed server", r.call(""), "fault")
	r.up.SignIn.Issuer = r.issuer.URL
	r.is("call with the first issuer configured", r.call(""), "fault")
	r.is("secrets sent", len(other.Requests("client_credentials")), 0)
	r.up.SignIn.Issuer = other.URL
	r.is("call with the new issuer configured", r.call(""), "c")
}

func TestClientCredentials(t *testing.T) {
	r := newRig(t, config.SignIn{ClientID: "c", ClientSecret: "the secret", Grant: config.GrantClientCredentials})
	r.issuer.Admit("c", oauthtest.Client{Method: methodBasic, Secret: "the secret"})
	r.is("call", r.call(""), "c")
	r.pass(2 * time.Hour)
	r.is("call after expiry", r.call(""), "c")
	r.resource.Set(oauthtest.Demands{Issuer: r.issuer, Scope: "write"})
	r.is("call that needs more", r.call(""), "c")
	r.is("tokens", r.count("client_credentials"), 3)
	r.up.SignIn.Scopes = []string{"read"}
	r.is("call that needs more than is configured", r.call(""), "refused")
}

func TestAWrongConfiguredSecretSignsNobodyOut(t *testing.T) {
	r := newRig(t, config.SignIn{ClientID: "c", ClientSecret: "the old secret"})
	r.issuer.Admit("c", oauthtest.Client{Method: methodBasic, Secret: "the old secret"})
	r.connect("ana")
	r.issuer.Admit("c", oauthtest.Client{Method: methodBasic, Secret: "the new secret"})
	r.issuer.Expire()
	r.is("call", r.call("ana"), "fault")
	r.up.SignIn.ClientSecret = "the new secret"
	r.is("call with the new secret", r.call("ana"), "ana")
}

func TestARegistrationFromWhichNobodyReturnsIsMadeAnew(t *testing.T) {
	r := connected(t)
	r.issuer.ForgetClients()
	r.pass(minClientAge)
	for range maxAbandoned {
		r.shows(r.visit("bob"), 400, "unknown client")
	}
	r.connect("bob")
}

func TestScopes(t *testing.T) {
	r := newRig(t, config.SignIn{Personal: true})
	asked := func(user string) string {
		r.connect(user)
		all := r.issuer.Requests("/authorize")
		return all[len(all)-1].Get("scope")
	}
	listed := map[string]any{"scopes_supported": []string{"a", "b"}}
	r.resource.Set(oauthtest.Demands{Issuer: r.issuer})
	r.is("with none named", asked("u1"), "")
	r.resource.Set(oauthtest.Demands{Issuer: r.issuer, Metadata: listed})
	r.is("from the metadata", asked("u2"), "a b")
	r.resource.Set(oauthtest.Demands{Issuer: r.issuer, Metadata: listed, Scope: "read"})
	r.is("from the challenge", asked("ana"), "read")

	r.resource.Set(oauthtest.Demands{Issuer: r.issuer, Scope: "write"})
	r.issuer.Set(oauthtest.Settings{Withhold: true})
	for range 2 {
		r.is("call that needs more", r.call("ana"), "connect")
		r.is("stepped up", asked("ana"), "read write")
	}
	r.is("call once the scope was withheld twice", r.call("ana"), "refused")

	r.issuer.Set(oauthtest.Settings{Metadata: map[string]any{"scopes_supported": []string{offlineAccess}}})
	r.up.SignIn.Scopes = []string{"mine"}
	r.is("configured", asked("u3"), "mine offline_access")
}
