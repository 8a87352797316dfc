package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/datadir"
)

// pollEvery is how often the config is read. Reading it works where file
// notifications do not: behind symlinks, on network mounts, and before it exists.
const (
	pollEvery = 200 * time.Millisecond
	stableFor = 150 * time.Millisecond
)

func (s *Server) load(src config.Source) (*config.Config, error) {
	if s.secrets != nil && src.Secrets == nil {
		src.Secrets = s.secrets.All()
	}
	cfg, err := config.Load(src)
	if err != nil {
		return nil, err
	}
	cfg.Listen, cfg.DataDir = cmp.Or(s.opts.Listen, cfg.Listen), cmp.Or(s.opts.DataDir, cfg.DataDir)
	return cfg, nil
}

// apply makes cfg the running config. After an error the old one still runs.
func (s *Server) apply(ctx context.Context, src config.Source, cfg *config.Config) error {
	if cfg.DataDir != string(s.Dir) {
		return fmt.Errorf("data_dir changed from %s, which takes a restart", s.Dir)
	}
	var listener net.Listener
	if s.listener == nil || cfg.Listen != s.Config().Listen {
		var err error
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", cfg.Listen); err != nil {
			return fmt.Errorf("%w; set listen in the config, or --listen, to a free address", err)
		}
	}
	adminKey, err := s.ensureAdminKey(ctx, cfg)
	if err == nil && listener != nil {
		err = s.Dir.Write(datadir.URL, urlOf(listener))
	}
	if err != nil {
		if listener != nil {
			_ = listener.Close()
		}
		return err
	}
	for _, warning := range cfg.Warnings {
		slog.Warn(warning)
	}
	for _, tenant := range cfg.All() {
		if err := failures(tenant); err != nil {
			slog.Warn("tests in the config fail:\n" + err.Error())
		}
	}
	s.root.Store(&root{cfg, urlOf(cmp.Or(listener, s.listener)), cfg.Hidden(src), []string{adminKey, s.masterKey}})
	s.keys.Configure(cfg)
	s.tokens.Configure(cfg.Issuers)
	if err := s.reconfigureTenants(); err != nil {
		return err
	}
	if listener != nil {
		s.serve(listener)
	}
	return nil
}

// reconfigureTenants starts with the operator's own, from which the others borrow, and closes those that are gone.
func (s *Server) reconfigureTenants() error {
	_, wasOpen := s.tenants.Load(config.DefaultTenant)
	operator, err := s.tenant(config.DefaultTenant)
	if err == nil && wasOpen {
		err = operator.reconfigure()
	}
	for t := range s.openTenants {
		if t != operator && t.reconfigure() != nil {
			s.tenants.Delete(t.name)
			s.leaving.Go(func() {
				if err := t.close(errNoTenant); err != nil {
					slog.Warn("could not close a tenant cleanly", "tenant", t.name, "error", err)
				}
			})
		}
	}
	return err
}

// serve moves to a listener. Connections to the old one go on.
func (s *Server) serve(listener net.Listener) {
	if s.listener != nil {
		_ = s.listener.Close()
	}
	s.listener = listener
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		slog.Warn("listening beyond loopback in plain HTTP: put TLS in front, or keys cross the network readable", "address", listener.Addr())
	}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			slog.Error("stopped listening", "error", err)
		}
	}()
}

// URL returns where the gateway can be reached from this machine.
func (s *Server) URL() string {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	return urlOf(s.listener)
}

func urlOf(l net.Listener) string {
	addr := *l.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + addr.String()
}

// ConfigPath returns where the config is, or would be.
func (s *Server) ConfigPath() string {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	return s.source.Path
}

// ConfigError implements api.Operator.
func (s *Server) ConfigError() error {
	if err := s.refused.Load(); err != nil {
		return *err
	}
	return nil
}

// reading is one look at the config on disk.
type reading struct {
	config.Source
	failure string
}

func (s *Server) read() reading {
	src, err := config.Read(s.opts.Config)
	if err == nil && len(src.Files) == 0 && len(s.source.Files) > 0 {
		err = fmt.Errorf("%s is gone", src.Path)
	}
	if err != nil {
		return reading{failure: err.Error()}
	}
	return reading{Source: src}
}

func (r reading) equal(other reading) bool {
	return r.failure == other.failure && r.Path == other.Path && r.Equal(other.Source)
}

// Watch applies changes to the config until ctx ends. A signal on now applies
// it even if its text is the same, and lists every server again.
func (s *Server) Watch(ctx context.Context, now <-chan os.Signal) {
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			s.Refresh(ctx)
		case <-now:
			s.reloading.Lock()
			s.judged = reading{}
			s.reloading.Unlock()
			for t := range s.openTenants {
				t.pool.Relist()
			}
			s.Refresh(ctx)
		}
	}
}

// Refresh applies the config if it has changed. It must read the same twice,
// so that a file that is half saved does not run.
func (s *Server) Refresh(ctx context.Context) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	r := s.read()
	if r.equal(s.judged) || s.draining.Load() {
		return
	}
	if time.Sleep(stableFor); r.equal(s.read()) {
		s.judged = r
		s.reload(context.WithoutCancel(ctx), r)
	}
}

func (s *Server) reload(ctx context.Context, r reading) {
	err := errors.New(r.failure)
	if r.failure == "" {
		var cfg *config.Config
		if cfg, err = s.load(r.Source); err == nil {
			err = s.apply(ctx, r.Source, cfg)
		}
	}
	if err != nil {
		s.refused.Store(&err)
		slog.Error("the changed config is refused, and the running one stays:\n" + err.Error())
		return
	}
	s.source = r.Source
	s.refused.Store(nil)
	slog.Info("config reloaded", "servers", len(s.Config().Servers), "users", len(s.Config().Users))
}

// withSecrets loads the running config with other secrets, and returns what applies it. It needs s.reloading.
func (s *Server) withSecrets(ctx context.Context, secrets map[string]string) (apply func() error, _ error) {
	if s.draining.Load() {
		return nil, errShutdown
	}
	src := s.source
	src.Secrets = secrets
	cfg, err := s.load(src)
	return func() error {
		s.judged = reading{} // one that was refused may load now
		return s.apply(ctx, s.source, cfg)
	}, err
}
