// Package sso accepts the access tokens of OIDC issuers, as an OAuth resource server.
package sso

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

// Token is what a verified token says, in the config's terms.
type Token struct {
	Tenant     string
	User       string
	Roles      []string // not all of which need exist
	Attributes map[string]any
	Expires    time.Time
}

// Verifier checks tokens, and remembers the good ones until they expire. Its zero value accepts none.
type Verifier struct {
	mu       sync.RWMutex
	issuers  []*config.Issuer
	keys     map[string]*keySet
	verified map[[sha256.Size]byte]*Token
}

const (
	maxVerified = 100_000
	maxToken    = 32 << 10
	clockSkew   = time.Minute // for a token that is not valid yet; none for one that has expired
)

// Configure sets the issuers. If they have changed, every token is checked again.
func (v *Verifier) Configure(issuers []*config.Issuer) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if reflect.DeepEqual(issuers, v.issuers) {
		return
	}
	keys := map[string]*keySet{}
	for _, i := range issuers {
		if keys[i.URL] = v.keys[i.URL]; keys[i.URL] == nil {
			keys[i.URL] = &keySet{issuer: i.URL}
		}
	}
	v.issuers, v.keys, v.verified = issuers, keys, map[[sha256.Size]byte]*Token{}
}

// Why a token is not accepted, beside its being invalid.
var (
	ErrExpired = errors.New("the token has expired")
	ErrScope   = errors.New("the token lacks a scope that the gateway needs")
	ErrNoPlace = errors.New("the token is valid, but names no user of this gateway")
)

// Looks reports whether a bearer value has the form of a JWT.
func Looks(text string) bool { return strings.HasPrefix(text, "ey") && strings.Count(text, ".") == 2 }

// No symmetric algorithm, and not "none".
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// Verify returns what a token with the given hash says. The Token is shared, and the same each time.
func (v *Verifier) Verify(ctx context.Context, text string, hash [sha256.Size]byte) (*Token, error) {
	v.mu.RLock()
	t, issuers, keys, verified := v.verified[hash], v.issuers, v.keys, v.verified
	v.mu.RUnlock()
	if t == nil {
		var err error
		if t, err = verify(ctx, text, issuers, keys); err != nil {
			return nil, err
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		if len(verified)%4096 == 4095 {
			maps.DeleteFunc(verified, func(_ [sha256.Size]byte, t *Token) bool {
				return len(verified) > maxVerified || time.Now().After(t.Expires)
			})
		}
		verified[hash] = t // after a Configure meanwhile, this map is no longer the one in use
	}
	if !time.Now().Before(t.Expires) {
		return nil, ErrExpired
	}
	return t, nil
}

func verify(ctx context.Context, text string, issuers []*config.Issuer, keys map[string]*keySet) (*Token, error) {
	if len(text) > maxToken {
		return nil, errors.New("the token is too long")
	}
	signed, err := jose.ParseSignedCompact(text, algorithms)
	if err != nil {
		return nil, errors.New("the token is not a JWT that is signed with a public key")
	}
	payload := signed.UnsafePayloadWithoutVerification()
	if err := mcp.CheckArguments(payload, 32); err != nil {
		return nil, errors.New("the token's claims are not valid JSON")
	}
	claims, header := mcp.AsObject(bytes.TrimSpace(payload)), signed.Signatures[0].Header
	i := slices.IndexFunc(issuers, func(i *config.Issuer) bool { return i.URL == claims.Text("iss") })
	if i < 0 {
		return nil, errors.New("the token's issuer is not one of this gateway's")
	}
	if err := checkClaims(claims, issuers[i]); err != nil { // first, so that no key is fetched for a token that could not pass
		return nil, err
	}
	if err := keys[issuers[i].URL].check(ctx, func(key jose.JSONWebKey) bool {
		if header.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			return false
		}
		_, err := signed.Verify(key)
		return err == nil
	}); err != nil {
		return nil, err
	}
	return interpret(claims, issuers[i])
}

func checkClaims(claims mcp.Object, issuer *config.Issuer) error {
	now := time.Now()
	switch {
	case claims.Get("exp").Kind() != '0':
		return errors.New("the token has no expiry")
	case !now.Before(date(claims.Get("exp"))):
		return ErrExpired
	case claims.Has("nbf") && (claims.Get("nbf").Kind() != '0' || date(claims.Get("nbf")).After(now.Add(clockSkew))):
		return errors.New("the token is not valid yet")
	case !slices.ContainsFunc(texts(claims.Get("aud")), issuer.Accepts):
		return errors.New("the token's audience is not this gateway")
	case claims.Has("cnf"):
		return errors.New("the token is bound to a key, whose proof the gateway does not check")
	}
	return nil
}

func interpret(claims mcp.Object, issuer *config.Issuer) (*Token, error) {
	scopes := strings.Fields(strings.Join(slices.Concat(texts(claims.Get("scope")), texts(claims.Get("scp"))), " "))
	if slices.ContainsFunc(issuer.Scopes, func(scope string) bool { return !slices.Contains(scopes, scope) }) {
		return nil, ErrScope
	}
	t := &Token{Tenant: issuer.Tenant, User: mcp.Unquote(claim(claims, issuer.UserClaim)), Expires: date(claims.Get("exp"))}
	if issuer.TenantClaim != "" {
		t.Tenant = mcp.Unquote(claim(claims, issuer.TenantClaim))
	}
	switch {
	case t.User == "" || !config.WellFormedUser(issuer.Prefix+t.User):
		return nil, fmt.Errorf("%w: its claim %s is not a name", ErrNoPlace, issuer.UserClaim)
	case issuer.UserClaim == "email" && claims.Has("email_verified") && !claims.Bool("email_verified") && claims.Text("email_verified") != "true":
		return nil, fmt.Errorf("%w: its email is not verified", ErrNoPlace)
	case !issuer.Reaches(t.Tenant):
		return nil, fmt.Errorf("%w: its claim %s names no tenant that its issuer may", ErrNoPlace, issuer.TenantClaim)
	}
	t.User, t.Roles, t.Attributes = issuer.Prefix+t.User, slices.Clone(issuer.Roles), map[string]any{}
	for _, value := range texts(claim(claims, issuer.RolesClaim)) {
		if issuer.RoleMap == nil {
			t.Roles = append(t.Roles, value)
		}
		t.Roles = append(t.Roles, issuer.RoleMap[value]...)
	}
	for name, path := range issuer.Attributes {
		if value, err := mcp.Decode(claim(claims, path)); err == nil && value != nil {
			t.Attributes[name] = value
		}
	}
	return t, nil
}

// claim returns the claim of that name, or failing that follows its dots: realm_access.roles.
func claim(claims mcp.Object, path string) mcp.Raw {
	outer, rest, nested := strings.Cut(path, ".")
	if v := claims.Get(path); v != nil || !nested {
		return v
	}
	return claim(claims.Object(outer), rest)
}

// date reads seconds since 1970. A number too large for an integer must not wrap into the past.
func date(v mcp.Raw) time.Time {
	seconds, _ := strconv.ParseFloat(string(v), 64)
	return time.Unix(int64(min(max(seconds, 0), 1<<40)), 0)
}

// texts reads a string or an array of them.
func texts(v mcp.Raw) (all []string) {
	for _, element := range append(mcp.AsArray(v), v) {
		if element.Kind() == '"' {
			all = append(all, mcp.Unquote(element))
		}
	}
	return all
}
