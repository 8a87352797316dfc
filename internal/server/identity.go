package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/auth"
	"gatehouse/internal/auth/sso"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/datadir"
	"gatehouse/internal/mcp"
)

var errNoUser = errors.New("the key's user is not in the config")

// identify returns a new Caller for a key or a token, which alone says what
// its tenant is. With an error, the Caller still says what is known of it.
func (s *Server) identify(secret string, hash auth.Hash) (*call.Caller, error) {
	key, err := s.keys.Check(hash)
	if errors.Is(err, auth.ErrUnknown) && sso.Looks(secret) && s.Config().Issuers != nil {
		return s.identifyToken(secret, hash)
	}
	var t *tenant
	var c *call.Caller
	if err == nil {
		t, err = s.tenant(key.Tenant)
	}
	switch {
	case err != nil:
	case key.Minted != nil:
		c, err = t.derive(hash, func(s *snapshot) (*call.Caller, error) { return s.minted(key) })
	default:
		if c = t.as(key.User); c == nil {
			err = errNoUser
		}
	}
	if err != nil {
		c = &call.Caller{Tenant: cmp.Or(key.Tenant, config.DefaultTenant), User: key.User}
	}
	c.KeyID = key.ID
	return c, err
}

func (s *Server) identifyToken(secret string, hash auth.Hash) (*call.Caller, error) {
	token, err := s.tokens.Verify(s.life, secret, hash)
	if err != nil {
		return &call.Caller{Tenant: config.DefaultTenant}, err
	}
	var c *call.Caller
	t, err := s.tenant(token.Tenant)
	if errors.Is(err, errNoTenant) {
		return &call.Caller{Tenant: config.DefaultTenant}, fmt.Errorf("%w: %w", sso.ErrNoPlace, err)
	} else if err == nil {
		c, err = t.derive(hash, func(s *snapshot) (*call.Caller, error) { return s.signedIn(token) })
	}
	if err != nil {
		c = &call.Caller{Tenant: token.Tenant, User: token.User}
	}
	c.KeyID = "oidc"
	return c, err
}

// maxDerived bounds the callers that a snapshot keeps. They are quick to make again.
const maxDerived = 50_000

// derive returns a copy of the caller that build makes, once for each snapshot.
func (t *tenant) derive(hash auth.Hash, build func(*snapshot) (*call.Caller, error)) (*call.Caller, error) {
	s := t.snapshot.Load()
	if known, ok := s.derived.Load(hash); ok {
		return new(*known.(*call.Caller)), nil
	}
	c, err := build(s)
	if err != nil {
		return nil, err
	}
	if c.Masks = &t.masks; s.derivedCount.Add(1)%maxDerived == 0 {
		s.derived.Clear()
	}
	s.derived.Store(hash, c)
	return new(*c), nil
}

func over(own, more map[string]any) map[string]any {
	all := map[string]any{}
	maps.Copy(all, own)
	maps.Copy(all, more)
	return all
}

func (s *snapshot) minted(key auth.Key) (*call.Caller, error) {
	known := s.config.User(key.User)
	if known == nil {
		return nil, errNoUser
	}
	var m auth.Minted
	if err := json.Unmarshal(key.Minted, &m); err != nil {
		return nil, err
	}
	attributes, err := mcp.Decode(m.Attributes)
	more, _ := attributes.(map[string]any)
	c := s.rules.Narrowed(&config.User{Name: known.Name, Roles: known.Roles, Attributes: over(known.Attributes, more)}, m.Roles)
	c.Minted = true
	return &c, err
}

func (s *snapshot) signedIn(token *sso.Token) (*call.Caller, error) {
	u := config.User{Name: token.User, Roles: token.Roles, Attributes: token.Attributes}
	known := s.config.User(u.Name)
	if known != nil {
		if !known.SSO { // or whoever could choose that name at the issuer would have that user's state and results
			return nil, fmt.Errorf("%w: the user of that name has no sso = true", sso.ErrNoPlace)
		}
		u.Admin, u.Mints, u.Roles, u.Attributes = known.Admin, known.Mints, slices.Concat(known.Roles, u.Roles), over(u.Attributes, known.Attributes)
	}
	c := s.rules.Caller(&u)
	c.Guest = known == nil
	return &c, nil
}

// ensureAdminKey leaves a working admin key in the data folder. It issues one
// at the first start, and again if that one was revoked or its user is no
// longer an admin. The key that it replaces is revoked.
func (s *Server) ensureAdminKey(ctx context.Context, cfg *config.Config) (secret string, _ error) {
	secret, _ = s.Dir.Read(datadir.AdminKey) // an unreadable key is replaced like a wrong one
	old, err := s.keys.Check(auth.HashOf(secret))
	if u := cfg.User(old.User); err == nil && old.Tenant == config.DefaultTenant && u != nil && u.Admin {
		return secret, nil
	}
	admin, ring := cfg.FirstAdmin().Name, s.keys.Of(config.DefaultTenant)
	if _, secret, err = ring.Create(ctx, auth.Key{User: admin, Name: datadir.AdminKey}); err != nil {
		return "", fmt.Errorf("issue admin key: %w", err)
	}
	if err := s.Dir.Write(datadir.AdminKey, secret); err != nil {
		return "", err
	}
	if old.Name == datadir.AdminKey && old.Tenant == config.DefaultTenant {
		slog.Info("replaced the admin key", "user", admin, "file", s.Dir.Path(datadir.AdminKey))
		_, err = ring.Revoke(ctx, old.ID)
	}
	return secret, err
}
