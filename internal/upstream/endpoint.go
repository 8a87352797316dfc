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
	"gatehouse/internal/upstream/catalog"
)

// endpoint is one URL or command, with a connection for each owner who uses it.
type endpoint struct {
	pool        *Pool
	name        string // the server's
	version     string
	key         string // SERVER, with @VERSION and #NUMBER where those are needed
	url         string
	remote      bool
	perFolder   bool             // it uses workspace
	personal    bool             // each user signs in, and so has a listing of their own
	way         *way             // if it is remote
	connect     *catalog.Catalog // if it takes signing in
	configured  config.Connection
	fingerprint string
	service     atomic.Pointer[service]
	overlay     atomic.Pointer[catalog.Overlay]
	logs        *logRing
	stateless   atomic.Bool
	down        atomic.Bool // calls should go elsewhere
	redials     atomic.Int64
	circuits    sync.Map // user → *circuit

	life       context.Context
	end        context.CancelFunc
	settled    chan struct{} // closed once it has been listed, or has failed to be
	settleOnce sync.Once
	relist     chan struct{}

	mu         sync.Mutex
	connection config.Connection // as configured, less the attempts that are known to fail
	slots      map[owner]*slot
	crashed    map[owner]*slot         // the latest process of each owner, if it ended by itself
	base       *catalog.Catalog        // what a fresh connection lists; nil if none ever did
	current    bool                    // base was listed under these settings
	known      map[string]acquaintance // if it is personal, by user
	sample     string                  // the folder to list it in, once an empty one has not done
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
	if s.remote {
		s.way = newWay(c)
	}
	if c.SignIn != nil {
		s.connect, s.personal = connectCatalog(s.name), c.SignIn.Personal && c.OpenAPI == ""
	}
	if s.personal {
		s.known, s.current = map[string]acquaintance{}, true
		s.settle()
		return s
	}
	// What is lent has been listed for the operator already.
	if lent, stateless := p.lender.lent(sv, key, fingerprint); lent != nil {
		s.stateless.Store(stateless) // or the first caller would get a connection of their own
		s.base, s.current = lent.Borrowed(), true
		s.settle()
		return s
	}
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

// lent returns what the operator's endpoint with these settings lists, or nil,
// and whether it is stateless. The pool may be nil.
func (p *Pool) lent(sv *service, key, fingerprint string) (_ *catalog.Catalog, stateless bool) {
	if !sv.Lent || p.current.Load().byName[sv.Name] == nil {
		return nil, false
	}
	for s := range p.current.Load().byName[sv.Name].endpoints {
		s.mu.Lock()
		base, same := s.base, s.current && s.key == key && s.fingerprint == fingerprint
		s.mu.Unlock()
		if same {
			return base, s.stateless.Load()
		}
	}
	return nil, false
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
	if s.personal || s.connect != nil && c != nil && c.Admin {
		return s.connect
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
	if s.personal && c != nil {
		return s.known[c.User].catalog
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
