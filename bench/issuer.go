package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// issuer is an OIDC issuer on loopback, which signs with ES256.
type issuer struct {
	*httptest.Server
	signer jose.Signer
}

func startIssuer() (*issuer, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	key := jose.JSONWebKey{Key: private, KeyID: "bench", Algorithm: string(jose.ES256), Use: "sig"}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, new(jose.SignerOptions).WithType("at+jwt"))
	if err != nil {
		return nil, err
	}
	public, err := json.Marshal(key.Public())
	if err != nil {
		return nil, err
	}
	// One document serves as both the metadata and the key set.
	return &issuer{signer: signer, Server: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s/keys","keys":[%s]}`, r.Host, public)
	}))}, nil
}

func (i *issuer) config() string {
	return fmt.Sprintf("oidc {\n  issuer = %q\n  audience = \"gatehouse\"\n  tenant_claim = \"org\"\n}\n", i.URL)
}

// token returns an access token with the claims that issuers usually add.
func (i *issuer) token(tenant, user string) (string, error) {
	now := time.Now()
	signed, err := i.signer.Sign(fmt.Appendf(nil,
		`{"iss":%q,"aud":"gatehouse","org":%q,"sub":%q,"email":"%[3]s@%[2]s.example.com","client_id":"bench","scope":"openid email mcp","jti":%[4]q,"iat":%d,"exp":%d}`,
		i.URL, tenant, user, rand.Text(), now.Unix(), now.Add(24*time.Hour).Unix()))
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}
