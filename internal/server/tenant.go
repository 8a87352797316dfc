package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gatehouse/internal/api"
	"gatehouse/internal/auth"
	"gatehouse/internal/breaker"
	"gatehouse/internal/call"
	"gatehouse/internal/code/tool"
	"gatehouse/internal/config"
	"gatehouse/internal/front"
	"gatehouse/internal/stage/approval"
	"gatehouse/internal/stage/cache"
	"gatehouse/internal/stage/discovery"
	"gatehouse/internal/stage/limit"
	"gatehouse/internal/stage/lock"
	"gatehouse/internal/stage/offload"
	"gatehouse/internal/stage/policy"
	"gatehouse/internal/store/sql"
	"gatehouse/internal/upstream"
)

// tenant is a whole gateway for one tenant: its own servers, stages, sessions
// and view of the store. Tenants share no table of handles, so none can hold another's.
type tenant struct {
	name   string
	server *Server
	opened func() error // a tenant is opened by its first request

	applying sync.Mutex    // held, before changing, for the whole of a new document
	changing sync.Mutex    // held to change its config
	document *sql.Document // written under both
	snapshot atomic.Pointer[snapshot]

	store    *sql.Tenant
	masks    call.Masks
	secrets  *auth.Secrets
	board    *breaker.Board
	history  *policy.History
	desk     *approval.Desk
	limiter  *limit.Limiter
	locks    lock.Table
	cache    *cache.Cache
	results  *offload.Results
	code     tool.Tool
	pool     *upstream.Pool
	endpoint *front.Endpoint
	api      *api.Gateway

	end     context.CancelCauseFunc
	closers closers
}

// closers are run in the opposite order.
type closers []func() error

func (c closers) close() (err error) {
	for _, closer := range slices.Backward(c) {
		err = errors.Join(err, closer())
	}
	return err
}

var errNoTenant = errors.New("its tenant is not in the config")

// tenant returns a tenant, which it opens if need be.
func (s *Server) tenant(name string) (*tenant, error) {
	known, ok := s.tenants.Load(name)
	if !ok {
		if s.Config().Of(name) == nil {
			return nil, errNoTenant
		}
		t := &tenant{name: name, server: s}
		t.opened = sync.OnceValue(t.open)
		known, _ = s.tenants.LoadOrStore(name, t)
	}
	t := known.(*tenant)
	if err := t.opened(); err != nil {
		s.tenants.CompareAndDelete(name, t) // so that the next request tries again
		return nil, err
	}
	return t, nil
}

// openTenants yields those that are open, and waits for any that is being opened.
func (s *Server) openTenants(yield func(*tenant) bool) {
	for _, known := range s.tenants.Range {
		if t := known.(*tenant); t.opened() == nil && !yield(t) {
			return
		}
	}
}

func (t *tenant) open() (err error) {
	var life context.Context
	life, t.end = context.WithCancelCause(t.server.life)
	defer func() {
		if err != nil {
			slog.Error("could not open a tenant", "tenant", t.name, "error", err)
			t.end(err)
			err = errors.Join(fmt.Errorf("%w: %w", front.ErrUnavailable, err), t.closers.close())
		}
	}()
	t.snapshot.Store(&snapshot{config: &config.Config{Tenant: t.name, Settings: t.server.Config().Settings}}) // with no users yet
	for _, step := range []func(context.Context) error{t.openStore, t.openPool, t.openStages} {
		if err := step(life); err != nil {
			return err
		}
	}
	t.connect()
	go t.tidy(life)
	return t.reconfigure()
}

func (t *tenant) openStore(ctx context.Context) (err error) {
	s := t.server
	if t.store, t.secrets = s.records.Tenant(t.name), s.secrets; t.name != config.DefaultTenant {
		if t.secrets, err = auth.OpenSecrets(ctx, t.store, t.name, s.masterKey); err != nil {
			return err
		}
	}
	if t.document, err = t.store.Document(ctx, 0); err != nil {
		return err
	}
	t.board, err = breaker.Open(ctx, t.store, t.name, s.audit)
	return err
}

func (t *tenant) openPool(life context.Context) (err error) {
	s := t.server
	t.endpoint = &front.Endpoint{Life: life, Config: t.config, Audit: s.audit, Closing: s.closing}
	options := upstream.Options{
		Tenant: t.name, Store: t.store, Masks: &t.masks, Board: t.board, Audit: s.audit, Observe: t.endpoint.Observe,
		Room: t.room, Office: &s.office, Vault: t.secrets.Vault(t.store),
	}
	if t.name != config.DefaultTenant {
		operator, err := s.tenant(config.DefaultTenant)
		if err != nil {
			return err
		}
		options.Lender = operator.pool
	}
	if t.pool, err = upstream.Open(life, options); err == nil {
		t.closers = append(t.closers, func() error { t.pool.Close(); return nil })
	}
	return err
}

func (t *tenant) openStages(life context.Context) (err error) {
	s := t.server
	if t.history, err = policy.OpenHistory(life, t.store); err != nil {
		return err
	}
	if t.limiter, err = limit.Open(life, t.store, t.board, t.config); err != nil {
		return err
	}
	t.closers = append(t.closers, t.limiter.Close, t.code.Close)
	t.results, err = offload.Open(s.blobs.Tenant(t.name), func() offload.Settings {
		r := t.config().Results
		return offload.Settings{Threshold: r.Threshold, TTL: r.TTL, Quota: int64(r.Quota)}
	})
	if err != nil {
		return err
	}
	t.results.Wanted, t.results.Room, t.cache = t.pool.CanRead, t.room, cache.New(t.config)
	t.desk = &approval.Desk{Store: t.store, Audit: s.audit, Masks: &t.masks, Config: t.config, As: t.as, Room: t.room, Life: life, Closing: s.closing}
	return nil
}

// connect joins the parts that need each other.
func (t *tenant) connect() {
	s, path := t.server, t.path()
	t.endpoint.Pool, t.endpoint.Path = t.pool, path
	t.code.Path, t.code.Blocked = path, s.audit.Blocked
	t.pool.Provide(append((&discovery.Finder{Pool: t.pool}).Tools(),
		t.pool.StatusTool(),
		upstream.Builtin{Definition: tool.Definition, Handler: t.code.Handle},
		upstream.Builtin{Definition: offload.Definition, Handler: t.results.Read},
	)...)
	t.api = &api.Gateway{
		Operator: s, Documents: t, Config: t.config, As: t.as, Recheck: t.endpoint.Recheck, PutSecret: t.putSecret, Room: t.room,
		Path: path, Pool: t.pool, Keys: s.keys.Of(t.name), Secrets: t.secrets, Audit: s.audit,
		Desk: t.desk, World: t.history, Board: t.board, Limiter: t.limiter, Locks: &t.locks,
	}
}

// room fails if the tenant may not store so many more bytes.
func (t *tenant) room(ctx context.Context, bytes int) error {
	ceiling := t.config().Ceiling
	if ceiling == nil {
		return nil
	}
	stored, err := t.store.StoredBytes(ctx)
	if stored += t.results.StoredBytes(); err == nil && stored+int64(bytes) > int64(ceiling.Storage) {
		return fmt.Errorf("%w: it has %d of its %d bytes in use", call.ErrStorage, stored, ceiling.Storage)
	}
	return err
}

// tidy frees what has expired. Nothing relies on it for being refused.
func (t *tenant) tidy(life context.Context) {
	for tick := time.Tick(time.Minute); ; {
		select {
		case <-tick:
		case <-life.Done():
			return
		}
		t.endpoint.Tidy()
		t.limiter.Tidy(life)
		t.results.Tidy()
		if err := errors.Join(t.store.ForgetApprovals(life), t.api.Keys.ForgetMinted(life)); err != nil && life.Err() == nil {
			slog.Warn("could not remove what has expired", "tenant", t.name, "error", err)
		}
	}
}

func (t *tenant) close(why error) error {
	t.end(why)
	return t.closers.close()
}
