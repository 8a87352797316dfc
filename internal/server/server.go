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

	"gatehouse/internal/audit"
	"gatehouse/internal/auth"
	"gatehouse/internal/breaker"
	"gatehouse/internal/call"
	"gatehouse/internal/code/tool"
	"gatehouse/internal/config"
	"gatehouse/internal/datadir"
	"gatehouse/internal/front"
	"gatehouse/internal/stage/approval"
	"gatehouse/internal/stage/cache"
	"gatehouse/internal/stage/limit"
	"gatehouse/internal/stage/lock"
	"gatehouse/internal/stage/offload"
	"gatehouse/internal/stage/policy"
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

	masks     call.Masks
	history   *policy.History
	desk      *approval.Desk
	masterKey string
	secrets   *auth.Secrets
	board     *breaker.Board
	limiter   *limit.Limiter
	locks     lock.Table
	cache     *cache.Cache
	results   *offload.Results
	code      tool.Tool
	keys      *auth.Keys
	audit     *audit.Log
	pool      *upstream.Pool
	endpoint  *front.Endpoint
	http      *http.Server
	listener  net.Listener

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
	cfg, err := s.load(s.source) // to find the data folder, where the secrets are
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	s.Dir, s.judged = datadir.Dir(cfg.DataDir), reading{Source: s.source}
	s.snapshot.Store(&snapshot{config: cfg}) // with no users, until it is applied
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	if cfg, err = s.load(s.source); err != nil {
		return nil, err
	}
	s.reloading.Lock()
	defer s.reloading.Unlock()
	return s, s.apply(ctx, s.source, cfg)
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
