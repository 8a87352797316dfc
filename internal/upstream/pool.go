// Package upstream keeps the connections to the servers, knows what each
// offers, and is the end of the call path.
package upstream

import (
	"context"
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
)

// Pool is one tenant's servers.
type Pool struct {
	store   *sql.Tenant
	observe func(Event)
	builtin builtins
	masks   *call.Masks
	pins    pins
	uses    uses
	links   links
	opened  time.Time

	current    atomic.Pointer[serverSet]
	remembered map[string]sql.Catalog // until the first Configure
	processes  atomic.Int64

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
}

type serverSet struct {
	limits config.Limits
	byName map[string]*server
	sorted []*server
}

// Event is news for clients that keep a stream open.
type Event struct {
	Server string

	// User and Instance, where set, limit the event to that user or window.
	User, Instance string

	// Method is a notification to pass on. It is empty if lists may have
	// changed, and it is for each client's view to show whether they did.
	Method string
	Params mcp.Object
}

// Open makes a pool with no servers. Observe must not block.
func Open(ctx context.Context, store *sql.Tenant, masks *call.Masks, observe func(Event)) (*Pool, error) {
	p := &Pool{store: store, masks: masks, observe: observe, opened: time.Now(), remembered: map[string]sql.Catalog{}}
	catalogs, err := store.Catalogs(ctx)
	if err != nil {
		return nil, fmt.Errorf("load catalogs: %w", err)
	}
	for _, c := range catalogs {
		p.remembered[c.Server] = c
	}
	if err := p.uses.load(ctx, store); err != nil {
		return nil, fmt.Errorf("load server uses: %w", err)
	}
	if err := p.pins.load(ctx, store); err != nil {
		return nil, fmt.Errorf("load pins: %w", err)
	}
	p.builtin = newBuiltins(p.statusTool())
	p.life, p.end = context.WithCancel(context.WithoutCancel(ctx))
	p.current.Store(&serverSet{})
	return p, nil
}

// Configure switches to a new config. A server whose connection settings are
// the same keeps its processes and sessions. Any other finishes its calls first.
// It must not be called concurrently.
func (p *Pool) Configure(cfg *config.Config) {
	old := p.current.Load()
	next := &serverSet{limits: cfg.Limits, byName: map[string]*server{}}
	for _, settings := range cfg.Servers {
		s := old.byName[settings.Name]
		if id := fingerprint(settings, cfg.Limits); s == nil || s.fingerprint != id {
			s = p.newServer(settings, id, s)
		}
		s.settings.Store(settings)
		s.cover(s.listedFor(nil))
		next.byName[s.name], next.sorted = s, append(next.sorted, s)
	}
	p.current.Store(next)
	p.remembered = nil
	for _, s := range next.sorted {
		if old.byName[s.name] != s {
			p.workers.Go(s.keepListed)
		}
	}
	for _, s := range old.sorted {
		if next.byName[s.name] != s {
			s.retire()
		}
	}
}

// newServer starts from what its predecessor, or an earlier run, last listed.
func (p *Pool) newServer(settings *config.Server, fingerprint string, predecessor *server) *server {
	s := &server{
		pool: p, name: settings.Name, fingerprint: fingerprint, connection: settings.Connection, logs: &logRing{masks: p.masks},
		slots: map[owner]*slot{}, settled: make(chan struct{}), tried: make(chan struct{}), relist: make(chan struct{}, 1),
	}
	s.life, s.end = context.WithCancel(p.life)
	saved, known := p.remembered[s.name]
	switch {
	case predecessor != nil:
		s.base, s.logs = predecessor.listedFor(nil), predecessor.logs
	case known && len(saved.Body) > 0:
		var err error
		if s.base, err = catalog.Decode(s.name, saved.Body); err != nil {
			slog.Warn("a remembered catalog is unreadable", "server", s.name, "error", err)
		}
	}
	if saved.Fingerprint == fingerprint {
		s.current = s.base != nil
		s.settle()
	}
	return s
}

// FirstListing is how long after the gateway's start a list may wait for a
// server that has never been tried before. Clients that ignore list_changed
// would otherwise keep the empty list of a first start.
const FirstListing = 3 * time.Second

// WaitListed waits for those of the chosen servers that have never been tried,
// but no later than within after the gateway started. It reports false if ctx
// ended first.
func (p *Pool) WaitListed(ctx context.Context, within time.Duration, only func(server string) bool) bool {
	if time.Since(p.opened) >= within {
		return true
	}
	limit := time.After(time.Until(p.opened.Add(within)))
	for _, s := range p.current.Load().sorted {
		if !only(s.name) || s.isSettled() {
			continue
		}
		select {
		case <-s.settled:
		case <-limit:
			return true
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// Relist lists every server again, in the background.
func (p *Pool) Relist() {
	for _, s := range p.current.Load().sorted {
		s.mu.Lock()
		s.listAgain()
		s.mu.Unlock()
	}
}

// EndInstance stops what was started for a client window that has closed.
func (p *Pool) EndInstance(c *call.Caller) {
	for _, s := range p.current.Load().sorted {
		s.mu.Lock()
		if sl := s.slots[owner{c.User, c.Instance}]; sl != nil && c.Instance != "" {
			sl.retire()
		}
		s.mu.Unlock()
	}
}

// Close ends every connection and process.
func (p *Pool) Close() {
	p.end()
	for _, s := range p.current.Load().sorted {
		s.retire()
	}
	p.workers.Wait()
}
