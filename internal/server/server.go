// Package server puts the gateway together, and runs it from start to drain.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"gatehouse/internal/audit"
	"gatehouse/internal/auth"
	"gatehouse/internal/auth/sso"
	"gatehouse/internal/config"
	"gatehouse/internal/datadir"
	"gatehouse/internal/oauth"
	"gatehouse/internal/store/blob"
	"gatehouse/internal/store/sql"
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
	started   time.Time
	root      atomic.Pointer[root]
	source    config.Source // what the root was made from
	reloading sync.Mutex
	judged    reading // the latest config to be applied or refused
	refused   atomic.Pointer[error]

	masterKey string
	records   *sql.Records
	blobs     *blob.Store
	secrets   *auth.Secrets // the operator's
	keys      *auth.Keys
	tokens    sso.Verifier
	office    oauth.Office
	audit     *audit.Log
	http      *http.Server
	listener  net.Listener

	tenants sync.Map       // name → *tenant
	leaving sync.WaitGroup // tenants that are being closed

	life     context.Context
	draining atomic.Bool
	closing  chan struct{}           // closed when draining begins
	abort    context.CancelCauseFunc // ends every call and stream
	closers  closers
}

// root is the operator's config, and what follows from it for every tenant.
type root struct {
	config *config.Config
	url    string   // of the listener
	hidden []string // from sandboxes
	keys   []string // the gateway's own, which are masked for everyone
}

// Config returns the operator's config.
func (s *Server) Config() *config.Config { return s.root.Load().config }

// Start opens the data folder and starts to serve.
func Start(ctx context.Context, opts Options) (_ *Server, err error) {
	tuneRuntime()
	s := &Server{opts: opts, started: time.Now().UTC(), closing: make(chan struct{})}
	if s.source, err = config.Read(opts.Config); err != nil {
		return nil, err
	}
	cfg, err := s.load(s.source) // to find the data folder, where the secrets are
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.closers.close())
		}
	}()
	s.Dir, s.judged = datadir.Dir(cfg.DataDir), reading{Source: s.source}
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

// readyWithin is how long after a start /readyz holds out for servers that were never tried.
const readyWithin = 10 * time.Second

func (s *Server) ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	operator, err := s.tenant(config.DefaultTenant)
	switch {
	case err != nil:
		return err
	case s.draining.Load():
		return errors.New("shutting down")
	case s.audit.Probe() != nil:
		return errors.New("the audit journal cannot be written")
	case !operator.pool.WaitListed(ctx, readyWithin, func(string) bool { return true }):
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
	for t := range s.openTenants {
		t.endpoint.Drain()
	}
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
	if err := s.closers.close(); err != nil {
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
