package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"gatehouse/internal/api"
	"gatehouse/internal/audit"
	"gatehouse/internal/auth"
	"gatehouse/internal/config"
	"gatehouse/internal/front"
	"gatehouse/internal/store/blob"
	"gatehouse/internal/store/sql"
)

// open builds what all tenants share.
func (s *Server) open(ctx context.Context) error {
	s.life, s.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := s.openStores(ctx); err != nil {
		return err
	}
	s.closers = append(s.closers, s.closeTenants)
	s.office.BaseURL, s.office.Identify = s.publicURL, s.identifyInBrowser
	// It is built when it is first used, which keeps its reflection out of the start.
	handler := sync.OnceValue(func() http.Handler { return api.New(s.Gateway) })
	s.http = &http.Server{
		Handler: &front.Door{
			Config: s.Config, Identify: s.identify, Ready: s.ready, Audit: s.audit, MCP: s.endpointOf, Connect: &s.office,
			API: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) }),
		},
		BaseContext: func(net.Listener) context.Context { return s.life },
		ErrorLog:    slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		// These end once a request is read, so they do not bound a call.
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, IdleTimeout: 10 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	return nil
}

func (s *Server) openStores(ctx context.Context) error {
	unlock, err := s.Dir.Lock()
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { unlock(); return nil })
	if s.records, err = sql.OpenRecords(ctx, s.Dir.Path("gatehouse.db")); err != nil {
		return err
	}
	s.closers = append(s.closers, s.records.Close)
	if s.keys, err = auth.Open(ctx, s.records); err != nil {
		return err
	}
	if s.masterKey, err = auth.MasterKey(s.Dir); err != nil {
		return err
	}
	if s.secrets, err = auth.OpenSecrets(ctx, s.records.Tenant(config.DefaultTenant), config.DefaultTenant, s.masterKey); err != nil {
		return err
	}
	if s.blobs, err = blob.Open(s.Dir.Path("blobs")); err != nil {
		return err
	}
	s.closers = append(s.closers, s.blobs.Close)
	if s.audit, err = audit.Open(ctx, string(s.Dir)); err == nil {
		s.closers = append(s.closers, s.audit.Close)
	}
	return err
}

// closeTenants closes them all at once, since each may wait for processes to end.
func (s *Server) closeTenants() (err error) {
	var mu sync.Mutex
	for t := range s.openTenants {
		s.leaving.Go(func() {
			failure := t.close(errShutdown)
			mu.Lock()
			defer mu.Unlock()
			err = errors.Join(err, failure)
		})
	}
	s.leaving.Wait()
	return err
}

func (s *Server) endpointOf(name string) (*front.Endpoint, error) {
	t, err := s.tenant(name)
	if err != nil {
		return nil, err
	}
	return t.endpoint, nil
}

// Gateway implements api.Operator.
func (s *Server) Gateway(name string) (*api.Gateway, error) {
	t, err := s.tenant(name)
	if err != nil {
		return nil, err
	}
	return t.api, nil
}

// Broken implements api.Operator.
func (s *Server) Broken() (names []string) {
	for t := range s.openTenants {
		if t.Broken() != nil {
			names = append(names, t.name)
		}
	}
	slices.Sort(names)
	return names
}

// Started implements api.Operator.
func (s *Server) Started() time.Time { return s.started }

// publicURL is where a browser finds the gateway.
func (s *Server) publicURL() string {
	root := s.root.Load()
	return cmp.Or(root.config.PublicURL, root.url)
}

func (s *Server) identifyInBrowser(_ context.Context, key string) (tenant, user string, admin bool, _ error) {
	c, err := s.identify(key, auth.HashOf(key))
	if err == nil && c.Minted {
		err = errors.New("a minted key cannot connect its user's accounts")
	}
	return c.Tenant, c.User, c.Admin, err
}
