package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"gatehouse/internal/auth"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/datadir"
	"gatehouse/internal/stage/policy"
)

// snapshot is a config, compiled. It is swapped whole and never changed.
type snapshot struct {
	config  *config.Config
	callers map[string]call.Caller
}

func compile(cfg *config.Config) *snapshot { return &snapshot{cfg, policy.Compile(cfg)} }

// Config returns the running config.
func (s *Server) Config() *config.Config { return s.snapshot.Load().config }

func (s *Server) as(user string) *call.Caller {
	if c, ok := s.snapshot.Load().callers[user]; ok {
		return &c
	}
	return nil
}

var errNoUser = errors.New("the key's user is not in the config")

func (s *Server) identify(hash auth.Hash) (*call.Caller, error) {
	key, err := s.keys.Check(hash)
	c := s.as(key.User)
	if err == nil && c == nil {
		err = errNoUser
	}
	if err != nil {
		c = &call.Caller{Tenant: config.DefaultTenant, User: key.User}
	}
	c.KeyID = key.ID
	return c, err
}

// ensureAdminKey leaves a working admin key in the data folder. It issues one
// at the first start, and again if that one was revoked or its user is no
// longer an admin. The key that it replaces is revoked.
func (s *Server) ensureAdminKey(ctx context.Context, cfg *config.Config) error {
	secret, _ := s.Dir.Read(datadir.AdminKey) // an unreadable key is replaced like a wrong one
	old, err := s.keys.Check(auth.HashOf(secret))
	if u := cfg.User(old.User); err == nil && u != nil && u.Admin {
		return nil
	}
	admin := cfg.FirstAdmin().Name
	if _, secret, err = s.keys.Create(ctx, admin, datadir.AdminKey, time.Time{}); err != nil {
		return fmt.Errorf("issue admin key: %w", err)
	}
	if err := s.Dir.Write(datadir.AdminKey, secret); err != nil {
		return err
	}
	if old.Name == datadir.AdminKey {
		slog.Info("replaced the admin key", "user", admin, "file", s.Dir.Path(datadir.AdminKey))
		_, err = s.keys.Revoke(ctx, old.ID)
	}
	return err
}
