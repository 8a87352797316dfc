// Package oauthtest is a small, strict authorization server, a resource that
// trusts it, and a browser, for tests on loopback.
package oauthtest

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
)

// Settings are what a test can change about an Issuer.
type Settings struct {
	Metadata  map[string]any   // replaces members of the metadata; nil removes one
	Answer    func(url.Values) // edits an authorization response
	Seconds   int              // the life of an access token; an hour if zero
	NoRefresh bool
	Withhold  bool   // grant only the first scope asked for
	Fault     int    // a status for the token endpoint, or Hangup
	OnToken   func() // runs before each token request is read
}

// Hangup is the Fault that drops the connection.
const Hangup = -1

// Client is a registered client.
type Client struct {
	Method, Secret string
	PublicKey      any
}

// Grant is what a token stands for.
type Grant struct {
	Person, Client, Scope, Resource string
	challenge, redirect             string
}

// Issuer is the authorization server. Its refresh tokens rotate, and to use one twice is invalid_grant.
type Issuer struct {
	URL string

	mu                     sync.Mutex
	settings               Settings
	clients                map[string]Client
	codes, access, refresh map[string]Grant
	requests               map[string][]url.Values
	secrets                []string
}

// NewIssuer starts an issuer that ends with the test.
func NewIssuer(t testing.TB) *Issuer {
	i := &Issuer{
		clients: map[string]Client{}, requests: map[string][]url.Values{},
		codes: map[string]Grant{}, access: map[string]Grant{}, refresh: map[string]Grant{},
	}
	mux := http.NewServeMux()
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /.well-known/oauth-authorization-server": i.metadata, "POST /register": i.register,
		"GET /authorize": i.authorize, "POST /token": i.token, "POST /revoke": i.revoke,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if wait := i.current().OnToken; wait != nil && r.URL.Path == "/token" {
				wait()
			}
			_ = r.ParseForm()
			i.mu.Lock()
			defer i.mu.Unlock()
			kind := cmp.Or(r.Form.Get("grant_type"), r.URL.Path)
			i.requests[kind] = append(i.requests[kind], r.Form)
			handler(w, r)
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	i.URL = server.URL
	return i
}

func (i *Issuer) locked(f func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	f()
}

func (i *Issuer) current() (s Settings) {
	i.locked(func() { s = i.settings })
	return s
}

// Set replaces the settings.
func (i *Issuer) Set(s Settings) { i.locked(func() { i.settings = s }) }

// Admit registers a client beforehand.
func (i *Issuer) Admit(id string, c Client) { i.locked(func() { i.clients[id] = c }) }

// Expire ends every access token.
func (i *Issuer) Expire() { i.locked(func() { clear(i.access) }) }

// Revoke ends every token.
func (i *Issuer) Revoke() { i.locked(func() { clear(i.access); clear(i.refresh) }) }

// ForgetClients ends every registration.
func (i *Issuer) ForgetClients() { i.locked(func() { clear(i.clients) }) }

// Requests returns the parameters of the requests of a grant type, or else to a path.
func (i *Issuer) Requests(kind string) (all []url.Values) {
	i.locked(func() { all = append(all, i.requests[kind]...) })
	return all
}

// Secrets returns every token, code and client secret that was issued.
func (i *Issuer) Secrets() (all []string) {
	i.locked(func() { all = append(all, i.secrets...) })
	return all
}

// Lookup says what a live access token stands for.
func (i *Issuer) Lookup(token string) (g Grant, ok bool) {
	i.locked(func() { g, ok = i.access[token] })
	return g, ok
}

func (i *Issuer) secret() string {
	i.secrets = append(i.secrets, rand.Text())
	return i.secrets[len(i.secrets)-1]
}

func reply(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if err := json.NewEncoder(w).Encode(body); err != nil {
		panic(http.ErrAbortHandler)
	}
}

func (i *Issuer) metadata(w http.ResponseWriter, _ *http.Request) {
	m := map[string]any{
		"issuer": i.URL, "authorization_endpoint": i.URL + "/authorize", "token_endpoint": i.URL + "/token",
		"registration_endpoint": i.URL + "/register", "revocation_endpoint": i.URL + "/revoke",
		"code_challenge_methods_supported": []string{"S256"}, "authorization_response_iss_parameter_supported": true,
	}
	maps.Copy(m, i.settings.Metadata)
	reply(w, http.StatusOK, m)
}
