package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"gatehouse/internal/api"
	"gatehouse/internal/audit"
	"gatehouse/internal/auth"
	"gatehouse/internal/breaker"
	"gatehouse/internal/code/tool"
	"gatehouse/internal/config"
	"gatehouse/internal/front"
	"gatehouse/internal/stage/approval"
	"gatehouse/internal/stage/cache"
	"gatehouse/internal/stage/discovery"
	"gatehouse/internal/stage/limit"
	"gatehouse/internal/stage/offload"
	"gatehouse/internal/stage/policy"
	"gatehouse/internal/store/blob"
	"gatehouse/internal/store/sql"
	"gatehouse/internal/upstream"
)

// open builds the gateway's parts. They are closed in the opposite order.
func (s *Server) open(ctx context.Context) error {
	var life context.Context
	life, s.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	store, err := s.openStores(ctx)
	if err != nil {
		return err
	}
	s.endpoint = &front.Endpoint{Life: life, Config: s.Config, Audit: s.audit}
	s.pool, err = upstream.Open(ctx, upstream.Options{
		Tenant: config.DefaultTenant, Store: store, Masks: &s.masks, Board: s.board, Audit: s.audit, Observe: s.endpoint.Observe,
	})
	if err != nil {
		return err
	}
	s.onClose(func() error { s.pool.Close(); return nil })
	if err := s.openStages(life, store); err != nil {
		return err
	}
	s.endpoint.Pool, s.endpoint.Path = s.pool, s.path()
	s.code.Path, s.code.Blocked = s.endpoint.Path, s.audit.Blocked
	s.onClose(s.code.Close)
	s.pool.Provide(append((&discovery.Finder{Pool: s.pool}).Tools(),
		s.pool.StatusTool(),
		upstream.Builtin{Definition: tool.Definition, Handler: s.code.Handle},
		upstream.Builtin{Definition: offload.Definition, Handler: s.results.Read},
	)...)
	go s.endpoint.Tidy()
	s.http = &http.Server{
		Handler:     &front.Door{Config: s.Config, Identify: s.identify, Ready: s.ready, Audit: s.audit, MCP: s.endpoint, API: s.api()},
		BaseContext: func(net.Listener) context.Context { return life },
		ErrorLog:    slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		// These end once a request is read, so they do not bound a call.
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, IdleTimeout: 10 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	return nil
}

func (s *Server) openStores(ctx context.Context) (*sql.Tenant, error) {
	unlock, err := s.Dir.Lock()
	if err != nil {
		return nil, err
	}
	s.onClose(func() error { unlock(); return nil })
	records, err := sql.OpenRecords(ctx, s.Dir.Path("gatehouse.db"))
	if err != nil {
		return nil, err
	}
	s.onClose(records.Close)
	store := records.Tenant(config.DefaultTenant)
	if s.keys, err = auth.Open(ctx, store); err != nil {
		return nil, err
	}
	if s.masterKey, err = auth.MasterKey(s.Dir); err != nil {
		return nil, err
	}
	if s.secrets, err = auth.OpenSecrets(ctx, store, config.DefaultTenant, s.masterKey); err != nil {
		return nil, err
	}
	if s.audit, err = audit.Open(ctx, string(s.Dir), &s.masks); err != nil {
		return nil, err
	}
	s.onClose(s.audit.Close)
	s.board, err = breaker.Open(ctx, store, config.DefaultTenant, s.audit)
	return store, err
}

func (s *Server) openStages(life context.Context, store *sql.Tenant) (err error) {
	if s.history, err = policy.OpenHistory(life, store); err != nil {
		return err
	}
	if s.limiter, err = limit.Open(life, store, s.board, s.Config); err != nil {
		return err
	}
	s.onClose(s.limiter.Close)
	blobs, err := blob.Open(s.Dir.Path("blobs"))
	if err != nil {
		return err
	}
	s.onClose(blobs.Close)
	s.results, err = offload.Open(blobs.Tenant(config.DefaultTenant), func() offload.Settings {
		r := s.Config().Results
		return offload.Settings{Threshold: r.Threshold, TTL: r.TTL, Quota: int64(r.Quota)}
	})
	if err != nil {
		return err
	}
	s.results.Wanted, s.cache = s.pool.CanRead, cache.New(s.Config)
	s.desk = &approval.Desk{Store: store, Audit: s.audit, Masks: &s.masks, Config: s.Config, As: s.as, Life: life, Closing: s.closing}
	go s.desk.Tidy()
	go s.limiter.Tidy(life)
	go s.results.Tidy(life)
	return nil
}

// api builds the API when it is first used, which keeps its reflection out of the start.
func (s *Server) api() http.Handler {
	gateway := &api.Gateway{
		Config: s.Config, ConfigError: s.configError, As: s.as, Recheck: s.endpoint.Recheck,
		Refresh: s.refresh, PutSecret: s.putSecret, Started: time.Now().UTC(),
		Path: s.endpoint.Path, Pool: s.pool, Keys: s.keys, Secrets: s.secrets, Audit: s.audit,
		Desk: s.desk, World: s.history, Board: s.board, Limiter: s.limiter, Locks: &s.locks,
	}
	handler := sync.OnceValue(func() http.Handler { return api.New(gateway) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })
}
