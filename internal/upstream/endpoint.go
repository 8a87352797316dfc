package upstream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
	"gatehouse/internal/upstream/catalog"
	"gatehouse/internal/upstream/client"
)

// endpoint is one URL or command, with a connection for each owner who uses it.
type endpoint struct {
	pool        *Pool
	name        string // the server's
	version     string
	key         string // SERVER, with @VERSION and #NUMBER where those are needed
	url         string
	remote      bool
	perFolder   bool // it uses workspace
	configured  config.Connection
	fingerprint string
	service     atomic.Pointer[service]
	overlay     atomic.Pointer[catalog.Overlay]
	logs        *logRing
	stateless   atomic.Bool
	down        atomic.Bool // calls should go elsewhere
	circuits    sync.Map    // user → *circuit

	life       context.Context
	end        context.CancelFunc
	settled    chan struct{} // closed once it has been listed, or has failed to be
	settleOnce sync.Once
	relist     chan struct{}

	mu         sync.Mutex
	connection config.Connection // as configured, less the attempts that are known to fail
	slots      map[owner]*slot
	crashed    map[owner]*slot  // the latest process of each owner, if it ended by itself
	base       *catalog.Catalog // what a fresh connection lists; nil if none ever did
	current    bool             // base was listed under these settings
	sample     string           // the folder to list it in, once an empty one has not done
	transport  string
	failure    error
	tried      chan struct{} // closed, and replaced, after each attempt to list it
	doubted    time.Time
}

// newEndpoint starts from what its predecessor, or an earlier run, last listed.
func (p *Pool) newEndpoint(sv *service, v *version, key string, c config.Connection, fingerprint string, predecessor *endpoint) *endpoint {
	s := &endpoint{
		pool: p, name: sv.Name, version: v.Name, key: key, url: c.URL, remote: c.URL != "", perFolder: c.UsesWorkspace(),
		configured: c, connection: c, fingerprint: fingerprint, logs: sv.logs, slots: map[owner]*slot{}, crashed: map[owner]*slot{},
		settled: make(chan struct{}), tried: make(chan struct{}), relist: make(chan struct{}, 1),
	}
	s.life, s.end = context.WithCancel(p.life)
	saved, known := p.remembered[key]
	switch {
	case predecessor != nil:
		s.base = predecessor.listedFor(nil)
	case known && len(saved.Body) > 0:
		var err error
		if s.base, err = catalog.Decode(s.name, saved.Body); err != nil {
			slog.Warn("a remembered catalog is unreadable", "server", key, "error", err)
		}
	}
	if saved.Fingerprint == fingerprint {
		s.current = s.base != nil
		s.settle()
	}
	return s
}

// owner is whose state a connection holds. The zero owner is the gateway's own
// connection, which lists the server and serves whoever shares it.
type owner struct{ user, instance, workspace string }

func fingerprint(c config.Connection, cfg *config.Config, missingSecret string) string {
	parts := []any{c, cfg.Limits.Result, cfg.Limits.Depth, cfg.Limits.Tools, missingSecret}
	if c.UsesWorkspace() {
		parts = append(parts, cfg.Workspaces)
	}
	sum := sha256.Sum256(mcp.Marshal(parts))
	return hex.EncodeToString(sum[:])
}

func (s *endpoint) ownerOf(c *call.Caller) (o owner) {
	if c == nil || s.stateless.Load() {
		return o
	}
	if s.configured.Share != config.ShareTenant {
		o.user = c.User
	}
	if s.configured.Share == config.ShareInstance {
		o.instance = c.Instance
	}
	if s.perFolder {
		o.workspace = cmp.Or(c.Workspace, "none")
	}
	return o
}

// catalogFor returns what is published to the caller, or nil if the server was never listed.
func (s *endpoint) catalogFor(c *call.Caller) *catalog.Catalog {
	if listed := s.listedFor(c); listed != nil {
		return listed.Under(s.overlay.Load())
	}
	return nil
}

// listedFor returns what the caller's own connection lists, if there is one:
// a stateful server may list things that it made for that user alone.
func (s *endpoint) listedFor(c *call.Caller) *catalog.Catalog {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sl := s.slots[s.ownerOf(c)]; sl != nil && sl.catalog != nil {
		return sl.catalog
	}
	return s.base
}

func (s *endpoint) withStartTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := s.service.Load().StartTimeout
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within start_timeout (%s)", timeout))
}

func (s *endpoint) settle() { s.settleOnce.Do(func() { close(s.settled) }) }

func (s *endpoint) isSettled() bool { return isClosed(s.settled) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// retire lets each connection finish its calls and then end.
func (s *endpoint) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end()
	s.settle()
	for _, sl := range s.slots {
		sl.retire()
	}
}

func (s *endpoint) noteAttempt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle()
	close(s.tried)
	s.tried = make(chan struct{})
}

// doubtEvery bounds how often calls to names that a server did not list make it list again.
const doubtEvery = time.Minute

// doubt is for a call that the catalog cannot answer for. The server may have
// been fixed or upgraded, so it is listed again. If nothing is known of it, the
// call should wait for the channel that is returned.
func (s *endpoint) doubt(c *call.Caller) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.takeSample(c)
	if !s.isSettled() {
		return s.settled
	}
	if s.base == nil {
		s.listAgain()
		return s.tried
	}
	if time.Since(s.doubted) > doubtEvery {
		s.doubted = time.Now()
		s.listAgain()
	}
	return nil
}

// takeSample gives a server that could not be listed in an empty folder the
// caller's to try, and reports whether it did. It needs s.mu.
func (s *endpoint) takeSample(c *call.Caller) bool {
	if !s.perFolder || s.current || s.failure == nil {
		return false
	}
	folder, err := checkWorkspace(c.Workspace, s.pool.current.Load().config.Workspaces)
	if err != nil || folder == s.sample {
		return false
	}
	s.sample = folder
	s.listAgain()
	return true
}

// listAgain needs s.mu.
func (s *endpoint) listAgain() {
	if sl := s.slots[owner{}]; sl != nil && sl.catalog != nil {
		signal(sl.changed)
	} else {
		signal(s.relist)
	}
}

// keepListed keeps the base catalog true. A remote server stays connected for
// that. A local one is started only when what it lists is unknown or in doubt.
func (s *endpoint) keepListed() {
	remote := s.remote
	s.mu.Lock()
	due := remote || !s.current
	s.mu.Unlock()
	for failures := 0; s.life.Err() == nil; {
		var again <-chan time.Time
		if due {
			if err := s.listOnce(remote); err == nil {
				failures = 0
			} else if failures++; failures == 1 && s.life.Err() == nil {
				s.rememberFailure()
			}
			s.noteAttempt()
			switch {
			case remote:
				again = time.After(client.Backoff(max(failures-1, 0)))
			case failures > 0:
				// Each try costs a process, so a broken command is tried ever more rarely.
				again = time.After(time.Second << min(failures-1, 8))
			}
		}
		select {
		case <-s.life.Done():
		case <-again:
		case <-s.relist:
		}
		due = true
	}
}

// listOnce holds the gateway's own connection until it has listed, or for as
// long as it lasts.
func (s *endpoint) listOnce(stay bool) error {
	sl, err := s.lease(s.life, nil)
	if err != nil {
		return err
	}
	defer sl.release(nil)
	select {
	case <-sl.listed:
	case <-s.life.Done():
		return nil
	}
	s.noteAttempt()
	s.mu.Lock()
	err = sl.listErr
	if len(sl.users) == 0 && (!stay || err != nil) && sl.leases == 1 {
		sl.retire()
	}
	s.mu.Unlock()
	if stay && err == nil {
		<-sl.retired
	}
	return err
}

// rememberFailure notes that the server was tried, so that no later start waits for it.
func (s *endpoint) rememberFailure() {
	if s.listedFor(nil) == nil {
		s.remember(nil)
	}
}

func (s *endpoint) remember(c *catalog.Catalog) {
	saved := sql.Catalog{Server: s.key, Fingerprint: s.fingerprint, Body: []byte{}}
	if c != nil {
		saved.Body = c.Encode()
	}
	if err := s.pool.store.PutCatalog(context.WithoutCancel(s.life), saved); err != nil {
		slog.Warn("could not remember a catalog", "server", s.name, "error", err)
	}
}

// unlisted answers a call to a server whose tools were never listed.
func (s *endpoint) unlisted(c *call.Call) *call.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	return unavailable(c, cmp.Or[error](s.failure, errStarting))
}
