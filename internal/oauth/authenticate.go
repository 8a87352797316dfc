package oauth

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// The ways in which a client proves itself to a token endpoint.
const (
	methodNone  = "none"
	methodBasic = "client_secret_basic"
	methodPost  = "client_secret_post"
	methodJWT   = "private_key_jwt"
)

// secretMethod returns how the issuer takes a secret. RFC 8414 makes Basic the default.
func (p *provider) secretMethod() string {
	switch {
	case slices.Contains(p.AuthMethods, methodBasic):
	case slices.Contains(p.AuthMethods, methodPost):
		return methodPost
	case slices.Contains(p.AuthMethods, methodNone):
		return methodNone
	}
	return methodBasic
}

func (s *Source) configuredClient(p *provider) client {
	c := client{ID: s.up.SignIn.ClientID, Method: methodNone}
	if s.up.SignIn.PrivateKey != "" {
		c.Method = methodJWT
	} else if s.up.SignIn.ClientSecret != "" {
		c.Method = p.secretMethod()
	}
	return c
}

// admit checks that the configured client belongs to an issuer: the configured
// one, or else the first that was seen. Otherwise a server could collect the
// client's secret by naming an issuer of its own.
func (s *Source) admit(ctx context.Context, issuer string) error {
	configured := s.up.SignIn.Issuer
	if configured != "" && configured != issuer {
		return fmt.Errorf("the client belongs to the issuer %q, not to %.200q", configured, issuer)
	}
	name := vaultName("issuer", s.server, s.clientID)
	release, err := s.broker.turn(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	switch first, err := read[string](ctx, s.broker.vault, name); {
	case err != nil, first != nil && *first == issuer:
		return err
	case first != nil && configured == "":
		return fmt.Errorf("the client belongs to the issuer %.200q, not to %.200q: if it has moved, set issuer", *first, issuer)
	}
	return write(ctx, s.broker.vault, name, issuer)
}

// request builds a form for an endpoint of the grant's issuer, with the client's
// proof. No secret or assertion leaves by another way.
func (s *Source) request(ctx context.Context, g *grant, endpoint string, form url.Values) (*http.Request, error) {
	c := g.Client
	if c.Registration == "" && c.Method != methodNone {
		if err := s.admit(ctx, g.Issuer); err != nil {
			return nil, err
		}
		c.Secret = s.up.SignIn.ClientSecret
	}
	s.broker.mask(c.Secret)
	if c.Method != methodBasic {
		form.Set("client_id", c.ID)
	}
	switch c.Method {
	case methodPost:
		form.Set("client_secret", c.Secret)
	case methodJWT:
		assertion, err := assert(s.up.SignIn.PrivateKey, c.ID, g.Issuer, s.broker.office.now())
		if err != nil {
			return nil, err
		}
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	if req.Header.Set("Content-Type", "application/x-www-form-urlencoded"); c.Method == methodBasic {
		req.SetBasicAuth(url.QueryEscape(c.ID), url.QueryEscape(c.Secret))
	}
	return req, nil
}

// assert signs a client assertion (RFC 7523). Its audience is the issuer, which
// was checked, and not the token endpoint, which one issuer can claim of another.
func assert(privateKey, clientID, issuer string, now time.Time) (string, error) {
	key := signingKey(privateKey)
	if key.Algorithm == "" {
		return "", errors.New("private_key must be an unencrypted RSA, ECDSA or Ed25519 key in PEM")
	}
	signer, err := jose.NewSigner(key, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", fmt.Errorf("use private_key: %w", err)
	}
	return jwt.Signed(signer).Claims(jwt.Claims{
		Issuer: clientID, Subject: clientID, Audience: jwt.Audience{issuer}, ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(2 * time.Minute)),
	}).Serialize()
}

// signingKey returns the first key of a PEM text, or one without an algorithm.
func signingKey(text string) jose.SigningKey {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
		if err != nil {
			key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
		}
		if err != nil {
			key, err = x509.ParseECPrivateKey(block.Bytes)
		}
		if err != nil {
			continue
		}
		switch k := key.(type) {
		case *rsa.PrivateKey:
			return jose.SigningKey{Algorithm: jose.RS256, Key: k}
		case ed25519.PrivateKey:
			return jose.SigningKey{Algorithm: jose.EdDSA, Key: k}
		case *ecdsa.PrivateKey:
			bySize := map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}
			return jose.SigningKey{Algorithm: bySize[k.Params().BitSize], Key: k}
		}
	}
	return jose.SigningKey{}
}
