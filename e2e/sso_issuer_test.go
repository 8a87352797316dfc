package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const ssoAudience = "https://gateway.example.com/mcp"

// ssoIssuer publishes one key, and signs whatever a test asks it to.
type ssoIssuer struct {
	url  string
	key  atomic.Pointer[jose.JSONWebKey]
	down atomic.Bool
}

func newSigningKey(id string) *jose.JSONWebKey {
	return &jose.JSONWebKey{Key: must(rsa.GenerateKey(rand.Reader, 2048)), KeyID: id}
}

func newSSOIssuer(t *testing.T) *ssoIssuer {
	i := new(ssoIssuer)
	i.key.Store(newSigningKey("first"))
	i.url = listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case i.down.Load():
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/.well-known/openid-configuration":
			_, _ = fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s/keys"}`, r.Host)
		case r.URL.Path == "/keys":
			_, _ = fmt.Fprintf(w, `{"keys":[%s]}`, must(i.key.Load().Public().MarshalJSON()))
		default:
			http.NotFound(w, r)
		}
	})).URL
	return i
}

func (i *ssoIssuer) block(settings ...string) string {
	return fmt.Sprintf("oidc {\nissuer = %q\naudience = %q\n%s\n}\n", i.url, ssoAudience, strings.Join(settings, "\n"))
}

type jwtClaims map[string]any

// payload is the claims of a good token for li, with changes. A nil takes a claim out.
func (i *ssoIssuer) payload(changes jwtClaims) []byte {
	all := jwtClaims{"iss": i.url, "aud": ssoAudience, "sub": "li", "exp": time.Now().Add(time.Hour).Unix(), "jti": rand.Text()}
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return must(json.Marshal(all))
}

func (i *ssoIssuer) token(changes jwtClaims) string {
	return signJWT(jose.RS256, i.key.Load(), i.payload(changes))
}

func signJWT(algorithm jose.SignatureAlgorithm, key any, payload []byte) string {
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil))
	return must(must(signer.Sign(payload)).CompactSerialize())
}

// bearing returns a client that sends the token.
func (g *gateway) bearing(token string) *client { return g.client(g.t, modern, "", withKey(token)) }

// answers checks the status that a request with the token gets.
func (g *gateway) answers(what, token string, status int) reply {
	g.t.Helper()
	r := g.bearing(token).do("tools/list", "")
	equal(g.t, what+": "+r.Get("error.message").String(), r.status, status)
	return r
}
