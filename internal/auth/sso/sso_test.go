package sso

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

const issuerURL = "https://issuer.test"

// issuer has one key at a time. It answers in memory, so that time can be faked.
type issuer struct {
	t        *testing.T
	verifier Verifier

	mu           sync.Mutex
	key          jose.JSONWebKey
	keysURL      string
	down, silent bool
	fetches      int
	serial       int
}

func withIssuer(t *testing.T, test func(*issuer)) {
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{t: t, key: newKey("first"), keysURL: issuerURL + "/keys"}
		i.verifier.Configure([]*config.Issuer{{URL: issuerURL, Audiences: []string{"gateway"}, Tenant: config.DefaultTenant, UserClaim: "sub"}})
		client.Transport = i
		test(i)
		time.Sleep(time.Minute) // for a fetch that nobody waits for
		synctest.Wait()
		client.Transport = nil
	})
}

func newKey(id string) jose.JSONWebKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return jose.JSONWebKey{Key: key, KeyID: id}
}

func (i *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	w := httptest.NewRecorder()
	switch {
	case i.silent:
		i.mu.Unlock()
		<-r.Context().Done()
		i.mu.Lock()
		return nil, r.Context().Err()
	case i.down:
		w.WriteHeader(http.StatusBadGateway)
	case r.URL.Path == "/keys":
		i.fetches++
		_, _ = fmt.Fprintf(w, `{"keys":[{"kty":"of the future"},%s]}`, mcp.Marshal(i.key.Public()))
	default:
		_, _ = fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":%q}`, issuerURL, i.keysURL)
	}
	return w.Result(), nil
}

func (i *issuer) change(f func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	f()
}

// sign returns a token that has not been seen before, and is good for an hour.
func (i *issuer) sign(key jose.JSONWebKey) string {
	i.serial++
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, nil)
	if err != nil {
		i.t.Fatal(err)
	}
	signed, _ := signer.Sign(fmt.Appendf(nil, `{"iss":%q,"aud":"gateway","sub":"li","exp":%d,"jti":"%d"}`, issuerURL, time.Now().Add(time.Hour).Unix(), i.serial))
	text, _ := signed.CompactSerialize()
	return text
}

func (i *issuer) expect(what, token string, want error) {
	i.t.Helper()
	if _, err := i.verifier.Verify(i.t.Context(), token, sha256.Sum256([]byte(token))); !errors.Is(err, want) {
		i.t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func TestATokenIsRememberedUntilItExpires(t *testing.T) {
	withIssuer(t, func(i *issuer) {
		token := i.sign(i.key)
		i.expect("new", token, nil)
		time.Sleep(time.Hour - time.Second)
		i.expect("in its last second", token, nil)
		time.Sleep(time.Second)
		i.expect("after it", token, ErrExpired)
		if i.fetches != 1 {
			i.t.Errorf("the keys were fetched %d times", i.fetches)
		}
	})
}

func TestAWithdrawnKeyIsNotTrustedAfterAQuietSpell(t *testing.T) {
	withIssuer(t, func(i *issuer) {
		old := i.key
		i.expect("before", i.sign(old), nil)
		i.change(func() { i.key = newKey("second") })
		time.Sleep(keysGoodFor + time.Second)
		i.expect("the first token after", i.sign(old), errSignature)
	})
}

func TestANewKeyIsFoundWhateverItsID(t *testing.T) {
	withIssuer(t, func(i *issuer) {
		for _, id := range []string{"first", "second", "second", "", ""} {
			i.change(func() { i.key = newKey(id) })
			i.expect("the id "+id, i.sign(i.key), nil)
		}
	})
}

func TestKeysOutlastAnOutage(t *testing.T) {
	withIssuer(t, func(i *issuer) {
		old := i.key
		i.expect("before", i.sign(old), nil)
		i.change(func() { i.silent = true })
		time.Sleep(24 * time.Hour)
		start := time.Now()
		i.expect("a known key", i.sign(old), nil)
		if waited := time.Since(start); waited > staleWait {
			i.t.Errorf("it waited %v", waited)
		}
		i.expect("an unknown key", i.sign(newKey("second")), ErrUnreachable)

		i.change(func() { i.silent, i.key = false, newKey("second") })
		i.expect("the token that prompts a fetch", i.sign(old), nil)
		time.Sleep(2 * refetchPause)
		i.expect("a key withdrawn meanwhile", i.sign(old), errSignature)
	})
}

func TestTheIssuerMayStartAfterTheGateway(t *testing.T) {
	withIssuer(t, func(i *issuer) {
		token := i.sign(i.key)
		i.change(func() { i.down = true })
		i.expect("down", token, ErrUnreachable)
		i.change(func() { i.down = false })
		i.expect("up", token, nil)
	})
}

func TestForgedTokensDoNotFloodTheIssuer(t *testing.T) {
	withIssuer(t, func(i *issuer) {
		var all sync.WaitGroup
		for n := range 50 {
			token := i.sign(newKey(fmt.Sprint(n)))
			all.Go(func() { i.expect("forged", token, errSignature) })
			time.Sleep(refetchPause / 10)
		}
		if all.Wait(); i.fetches > 6 {
			i.t.Errorf("%d fetches in five pauses", i.fetches)
		}
	})
}

func TestAnHTTPSIssuerCannotPointAtPlainHTTP(t *testing.T) {
	withIssuer(t, func(i *issuer) {
		i.keysURL = "http://localhost/keys"
		i.expect("keys over http", i.sign(i.key), ErrUnreachable)
	})
}
