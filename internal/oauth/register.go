package oauth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// An issuer that has forgotten a client tells only the browser. So a
// registration of some age is made anew once a user has not come back twice.
const (
	maxAbandoned = 2
	minClientAge = 10 * time.Minute
)

// client is the gateway's identity at one issuer.
type client struct {
	ID     string `json:"id"`
	Method string `json:"method"`

	// The rest is only for a client that registered itself. A configured secret stays in the config.
	Registration string    `json:"registration,omitempty"` // its name in the vault
	Secret       string    `json:"secret,omitempty"`
	Made         time.Time `json:"made,omitzero"`
	Expiry       time.Time `json:"expiry,omitzero"`
}

// clientMetadata describes the gateway, for registration (RFC 7591) and as a client ID metadata document.
type clientMetadata struct {
	ID            string   `json:"client_id,omitempty"`
	Name          string   `json:"client_name"`
	Application   string   `json:"application_type"`
	RedirectURIs  []string `json:"redirect_uris"`
	GrantTypes    []string `json:"grant_types"`
	ResponseTypes []string `json:"response_types"`
	Method        string   `json:"token_endpoint_auth_method"`
	Scope         string   `json:"scope,omitempty"`
}

func describeClient(base string) clientMetadata {
	m := clientMetadata{
		Name: "Gatehouse", Application: "web", RedirectURIs: []string{base + callbackPath}, Method: methodNone,
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}
	if loopback(base) {
		m.Application = "native"
	}
	return m
}

// chooseClient prefers the configured client, then a metadata document, then registration.
func (s *Source) chooseClient(ctx context.Context, p *provider, base string, scopes []string) (client, error) {
	in := s.up.SignIn
	onlyDocument := strings.HasPrefix(in.ClientID, "https://") && in.ClientSecret == "" && in.PrivateKey == ""
	switch {
	case onlyDocument && (p.TakesURLs || p.RegisterURL == ""):
		return client{ID: in.ClientID, Method: methodNone}, nil
	case in.ClientID != "" && !onlyDocument:
		return s.configuredClient(p), s.admit(ctx, p.Issuer)
	case p.TakesURLs && strings.HasPrefix(base, "https://") && !loopback(base):
		return client{ID: base + documentPath, Method: methodNone}, nil
	case p.RegisterURL != "":
		return s.registeredClient(ctx, p, base, scopes)
	}
	return client{}, errors.New("the issuer lets no client register itself: register Gatehouse there, and set client_id")
}

// registeredClient returns the client that the tenant's users share at an
// issuer. Some hold a client to the scopes it registered with, so each set has its own.
func (s *Source) registeredClient(ctx context.Context, p *provider, base string, scopes []string) (client, error) {
	name := vaultName("client", p.Issuer, base, strings.Join(slices.Sorted(slices.Values(scopes)), " "))
	release, err := s.broker.turn(ctx, name)
	if err != nil {
		return client{}, err
	}
	defer release()
	known, err := read[client](ctx, s.broker.vault, name)
	if err != nil {
		return client{}, err
	}
	s.mu.Lock()
	doubted := s.abandoned >= maxAbandoned
	s.mu.Unlock()
	now := s.broker.office.now()
	if known != nil && (known.Expiry.IsZero() || known.Expiry.Sub(now) > flowLife) && (!doubted || now.Sub(known.Made) < minClientAge) {
		return *known, nil
	}
	c, err := s.register(ctx, p, base, scopes)
	if err != nil {
		return client{}, fmt.Errorf("register with the issuer: %w", err)
	}
	c.Registration, c.Made = name, now
	return c, write(ctx, s.broker.vault, name, c)
}

func (s *Source) register(ctx context.Context, p *provider, base string, scopes []string) (client, error) {
	m := describeClient(base)
	if m.Scope = strings.Join(scopes, " "); !slices.Contains(p.AuthMethods, methodNone) {
		m.Method = p.secretMethod()
	}
	body, err := json.Marshal(m)
	if err != nil {
		return client{}, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.RegisterURL, bytes.NewReader(body))
	if err != nil {
		return client{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	var got struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
		Method string `json:"token_endpoint_auth_method"`
		Expiry int64  `json:"client_secret_expires_at"`
	}
	if err := s.post(req, &got); err != nil {
		return client{}, err
	}
	c := client{ID: got.ID, Secret: got.Secret, Method: cmp.Or(got.Method, m.Method)}
	if got.Secret == "" {
		c.Method = methodNone
	} else if got.Expiry > 0 && got.Expiry < 1<<36 {
		c.Expiry = time.Unix(got.Expiry, 0)
	}
	if c.ID == "" || c.Method != methodNone && c.Method != methodBasic && c.Method != methodPost {
		return client{}, errors.New("its answer holds no client that Gatehouse can use")
	}
	return c, nil
}

// forget drops a registration that the issuer no longer knows, unless it was replaced already.
func (b *Broker) forget(ctx context.Context, c client) {
	release, err := b.turn(ctx, c.Registration)
	if err != nil {
		return
	}
	defer release()
	if known, _ := read[client](ctx, b.vault, c.Registration); known != nil && known.ID == c.ID {
		_ = b.vault.Delete(ctx, c.Registration) // the next refusal tries again
	}
}
