package oauthtest

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

func (i *Issuer) register(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Method       string   `json:"token_endpoint_auth_method"`
		RedirectURIs []string `json:"redirect_uris"`
	}
	if json.NewDecoder(r.Body).Decode(&asked) != nil || len(asked.RedirectURIs) == 0 {
		reply(w, http.StatusBadRequest, map[string]any{"error": "invalid_client_metadata"})
		return
	}
	id, c := rand.Text(), Client{Method: asked.Method}
	if c.Method != "none" {
		c.Secret = i.secret()
	}
	i.clients[id] = c
	reply(w, http.StatusCreated, map[string]any{"client_id": id, "client_secret": c.Secret, "token_endpoint_auth_method": c.Method})
}

// authorize consents at once, for the person whom the Browser names.
func (i *Issuer) authorize(w http.ResponseWriter, r *http.Request) {
	q := r.Form
	if _, known := i.clients[q.Get("client_id")]; !known || q.Get("response_type") != "code" || q.Get("code_challenge_method") != "S256" {
		http.Error(w, "unknown client, or not a code flow with PKCE", http.StatusBadRequest)
		return
	}
	g := Grant{r.Header.Get(personHeader), q.Get("client_id"), q.Get("scope"), q.Get("resource"), q.Get("code_challenge"), q.Get("redirect_uri")}
	if i.settings.Withhold {
		g.Scope, _, _ = strings.Cut(g.Scope, " ")
	}
	answer := url.Values{"code": {i.secret()}, "state": {q.Get("state")}, "iss": {i.URL}}
	if i.codes[answer.Get("code")] = g; i.settings.Answer != nil {
		i.settings.Answer(answer)
	}
	http.Redirect(w, r, g.redirect+"?"+answer.Encode(), http.StatusFound)
}

// authenticate returns the client that sent a request by its registered method, or nothing.
func (i *Issuer) authenticate(r *http.Request) string {
	id, got := r.Form.Get("client_id"), Client{Method: "none"}
	if user, password, ok := r.BasicAuth(); ok {
		got.Method = "client_secret_basic"
		id, _ = url.QueryUnescape(user)
		got.Secret, _ = url.QueryUnescape(password)
	} else if got.Secret = r.Form.Get("client_secret"); got.Secret != "" {
		got.Method = "client_secret_post"
	} else if token, err := jwt.ParseSigned(r.Form.Get("client_assertion"), []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.EdDSA}); err == nil {
		var claims jwt.Claims
		if token.Claims(i.clients[id].PublicKey, &claims) == nil && claims.Validate(jwt.Expected{Issuer: id, Subject: id, AnyAudience: []string{i.URL}}) == nil {
			got.Method = "private_key_jwt"
		}
	}
	if c := i.clients[id]; c.Method != got.Method || c.Secret != got.Secret {
		return ""
	}
	return id
}

func (i *Issuer) token(w http.ResponseWriter, r *http.Request) {
	// Like careless real servers, it quotes the request in its errors.
	refuse := func(status int, code string) {
		reply(w, status, map[string]any{"error": code, "error_description": r.Form.Encode()})
	}
	q, client := r.Form, i.authenticate(r)
	switch {
	case i.settings.Fault == Hangup:
		panic(http.ErrAbortHandler)
	case i.settings.Fault != 0:
		refuse(i.settings.Fault, "invalid_grant")
		return
	case client == "":
		refuse(http.StatusUnauthorized, "invalid_client")
		return
	}
	var g Grant
	switch q.Get("grant_type") {
	case "authorization_code":
		digest := sha256.Sum256([]byte(q.Get("code_verifier")))
		if c := i.codes[q.Get("code")]; c.challenge == base64.RawURLEncoding.EncodeToString(digest[:]) && c.redirect == q.Get("redirect_uri") {
			g = c
		}
		delete(i.codes, q.Get("code"))
	case "refresh_token":
		g = i.refresh[q.Get("refresh_token")]
		delete(i.refresh, q.Get("refresh_token"))
	case "client_credentials":
		g = Grant{Person: client, Client: client, Scope: q.Get("scope"), Resource: q.Get("resource")}
	}
	if g.Client != client || g.Resource != q.Get("resource") {
		refuse(http.StatusBadRequest, "invalid_grant")
		return
	}
	access := i.secret()
	i.access[access] = g
	answer := map[string]any{"access_token": access, "token_type": "bearer", "scope": g.Scope, "expires_in": cmp.Or(i.settings.Seconds, 3600)}
	if !i.settings.NoRefresh && q.Get("grant_type") != "client_credentials" {
		refresh := i.secret()
		i.refresh[refresh], answer["refresh_token"] = g, refresh
	}
	reply(w, http.StatusOK, answer)
}

func (i *Issuer) revoke(_ http.ResponseWriter, r *http.Request) {
	if i.authenticate(r) != "" {
		delete(i.refresh, r.Form.Get("token"))
		delete(i.access, r.Form.Get("token"))
	}
}
