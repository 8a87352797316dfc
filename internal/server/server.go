// Package server puts the gateway together, and runs it from start to drain.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gatehouse/internal/api"
	"gatehouse/internal/audit"
	"gatehouse/internal/auth"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/datadir"
	"gatehouse/internal/front"
	"gatehouse/internal/stage/approval"
	"gatehouse/internal/stage/policy"
	"gatehouse/internal/store/sql"
	"gatehouse/internal/upstream"
)

// Options say which config to run, and override parts of it.
type Options struct {
	Config  string
	Listen  string
	DataDir string
}

// Server is a running gateway.
type Server struct {
	// Dir is the data folder.
	Dir datadir.Dir

	opts      Options
	snapshot  atomic.Pointer[snapshot]
	source    config.Source // what the snapshot was made from
	reloading sync.Mutex
	judged    reading // the latest config to be applied or refused
	refused   atomic.Pointer[error]

	masks    call.Masks
	history  *policy.History
	desk     *approval.Desk
	keys     *auth.Keys
	audit    *audit.Log
	pool     *upstream.Pool
	endpoint *front.Endpoint
	http     *http.Server
	listener net.Listener

	draining atomic.Bool
	closing  chan struct{}           // closed when draining begins
	abort    context.CancelCauseFunc // ends every call and stream
	closers  []func() error
}

// Start opens the data folder and starts to serve.
func Start(ctx context.Context, opts Options) (_ *Server, err error) {
	tuneRuntime()
	s := &Server{opts: opts, closing: make(chan struct{})}
	if s.source, err = config.Read(opts.Config); err != nil {
		return nil, err
	}
	cfg, err := s.load(s.source)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	s.Dir, s.judged = datadir.Dir(cfg.DataDir), reading{Source: s.source}
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	s.reloading.Lock()
	defer s.reloading.Unlock()
	return s, s.apply(ctx, cfg)
}

func (s *Server) open(ctx context.Context) error {
	unlock, err := s.Dir.Lock()
	if err != nil {
		return err
	}
	s.onClose(func() error { unlock(); return nil })
	records, err := sql.OpenRecords(ctx, s.Dir.Path("gatehouse.db"))
	if err != nil {
		return err
	}
	s.onClose(records.Close)
	store := records.Tenant(config.DefaultTenant)
	if s.keys, err = auth.Open(ctx, store); err != nil {
		return err
	}
	if s.audit, err = audit.Open(ctx, string(s.Dir), &s.masks); err != nil {
		return err
	}
	s.onClose(s.audit.Close)

	var life context.Context
	life, s.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	s.endpoint = &front.Endpoint{Life: life, Config: s.Config, Audit: s.audit}
	if s.pool, err = upstream.Open(ctx, store, &s.masks, s.endpoint.Observe); err != nil {
		return err
	}
	s.onClose(func() error { s.pool.Close(); return nil })
	if s.history, err = policy.OpenHistory(ctx, store); err != nil {
		return err
	}
	s.desk = &approval.Desk{Store: store, Audit: s.audit, Masks: &s.masks, Config: s.Config, As: s.as, Life: life, Closing: s.closing}
	go s.desk.Tidy()
	s.endpoint.Pool, s.endpoint.Path = s.pool, s.path()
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

// api builds the API when it is first used, which keeps its reflection out of the start.
func (s *Server) api() http.Handler {
	gateway := &api.Gateway{
		Config: s.Config, ConfigError: s.configError, As: s.as, KeyRevoked: s.endpoint.Recheck,
		Refresh: s.refresh, Started: time.Now().UTC(),
		Path: s.endpoint.Path, Pool: s.pool, Keys: s.keys, Audit: s.audit, Desk: s.desk, World: s.history,
	}
	handler := sync.OnceValue(func() http.Handler { return api.New(gateway) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })
}

func (s *Server) onClose(f func() error) { s.closers = append(s.closers, f) }

func (s *Server) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// readyWithin is how long after a start /readyz holds out for servers that were never tried.
const readyWithin = 10 * time.Second

func (s *Server) ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	switch {
	case s.draining.Load():
		return errors.New("shutting down")
	case s.audit.Probe() != nil:
		return errors.New("the audit journal cannot be written")
	case !s.pool.WaitListed(ctx, readyWithin, func(string) bool { return true }):
		return errors.New("listing new servers")
	}
	return nil
}

var errShutdown = errors.New("the gateway shut down")

// Shutdown lets calls finish, for as long as the config allows or until hurry
// ends, then cancels the rest and closes everything.
func (s *Server) Shutdown(hurry context.Context) error {
	s.reloading.Lock()
	s.draining.Store(true)
	close(s.closing)
	s.reloading.Unlock()
	s.endpoint.Drain()
	ctx, cancel := context.WithTimeout(hurry, s.Config().Drain)
	defer cancel()
	if !s.waitForCalls(ctx) {
		slog.Warn("cancelling the calls that have not finished", "calls", s.audit.Unfinished())
	}
	s.abort(errShutdown)

	// Cancelled calls still write their records and their answers.
	ctx, cancel = context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	s.waitForCalls(ctx)
	s.closeHTTP(ctx)
	if err := s.close(); err != nil {
		return fmt.Errorf("shut down: %w", err)
	}
	return nil
}

func (s *Server) waitForCalls(ctx context.Context) bool {
	for s.audit.Unfinished() > 0 {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(5 * time.Millisecond):
		}
	}
	return true
}

func (s *Server) closeHTTP(ctx context.Context) {
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
}
