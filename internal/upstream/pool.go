// Package upstream keeps the connections to the servers, knows what each
// offers, and is the end of the call path.
package upstream

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"gatehouse/internal/audit"
	"gatehouse/internal/breaker"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/oauth"
	"gatehouse/internal/store/sql"
)

// Pool is one tenant's servers.
type Pool struct {
	tenant    string
	store     *sql.Tenant
	room      func(context.Context, int) error
	masks     *call.Masks
	board     *breaker.Board
	audit     *audit.Log
	observe   func(Event)
	builtin   builtins
	broker    *oauth.Broker
	lender    *Pool
	borrowers sync.Map // *Pool → nil
	pins      pins
	uses      uses
	links     links
	opened    time.Time

	current    atomic.Pointer[serviceSet]
	remembered map[string]sql.Catalog // until the first Configure
	processes  atomic.Int64

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
}

// Options are what a Pool works with.
type Options struct {
	Tenant  string
	Store   *sql.Tenant
	Masks   *call.Masks
	Board   *breaker.Board
	Audit   *audit.Log
	Observe func(Event) // must not block
	Office  *oauth.Office
	Vault   oauth.Vault
	Room    func(ctx context.Context, bytes int) error // fails if the tenant may not store that much more
	Lender  *Pool                                      // the operator's, for any other tenant
}

type serviceSet struct {
	config *config.Config
	host   Host
	byName map[string]*service
	sorted []*service
}

// endpoints yields those of every service.
func (set *serviceSet) endpoints(yield func(*endpoint) bool) {
	for _, sv := range set.sorted {
		for s := range sv.endpoints {
			if !yield(s) {
				return
			}
		}
	}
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

// Open makes a pool with no servers.
func Open(ctx context.Context, o Options) (*Pool, error) {
	store := o.Store
	p := &Pool{
		tenant: o.Tenant, store: store, room: o.Room, masks: o.Masks, board: o.Board, audit: o.Audit, observe: o.Observe,
		opened: time.Now(), remembered: map[string]sql.Catalog{},
	}
	p.broker = o.Office.Broker(o.Tenant, o.Vault, oauth.Hooks{Changed: p.signedIn, Holding: o.Masks.Hold, Current: p.currentUpstream})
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
	p.life, p.end = context.WithCancel(context.WithoutCancel(ctx))
	p.current.Store(&serviceSet{})
	if p.lender = o.Lender; p.lender != nil {
		p.lender.borrowers.Store(p, nil)
	}
	return p, nil
}

// Configure switches to a new config. A server whose connection settings are
// the same keeps its processes and sessions. Any other finishes its calls first.
// It must not be called concurrently.
func (p *Pool) Configure(cfg *config.Config, host Host) {
	old := p.current.Load()
	next := &serviceSet{config: cfg, host: host, byName: map[string]*service{}}
	for _, settings := range cfg.Servers {
		sv := p.newService(cfg, settings, old.byName[settings.Name])
		next.byName[sv.Name], next.sorted = sv, append(next.sorted, sv)
		sv.warnOfUnmatched()
	}
	p.current.Store(next)
	p.remembered = nil
	left := map[*endpoint]bool{}
	for s := range old.endpoints {
		left[s] = true
	}
	for s := range next.endpoints {
		if !left[s] {
			p.workers.Go(s.keepListed)
		}
		delete(left, s)
	}
	for s := range left {
		s.retire()
	}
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
	for s := range p.current.Load().endpoints {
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

// Await is WaitListed for a list that a caller has asked for. It also lists
// the servers that need the caller's folder or account for that.
func (p *Pool) Await(ctx context.Context, c *call.Caller, scope string) {
	concerns := func(server string) bool { return (scope == "" || scope == server) && c.Sees(server) }
	p.WaitListed(ctx, FirstListing, concerns)
	var listings []<-chan struct{}
	for _, sv := range p.current.Load().sorted {
		if first := sv.versions[0].endpoints[0]; !first.perFolder && !first.personal || !concerns(sv.Name) {
			continue
		}
		if s, _ := sv.front(c); s.personal {
			listings = append(listings, s.introduce(c))
		} else {
			listings = append(listings, s.tryFolder(c))
		}
	}
	limit := time.Now().Add(FirstListing)
	for _, listed := range listings {
		if listed != nil {
			select {
			case <-listed:
			case <-time.After(time.Until(limit)):
			case <-ctx.Done():
			}
		}
	}
}

// Relist lists every server again, in the background.
func (p *Pool) Relist() {
	for s := range p.current.Load().endpoints {
		s.mu.Lock()
		s.listAgain()
		s.mu.Unlock()
	}
}

// EndInstance stops what was started for a client window that has closed.
func (p *Pool) EndInstance(c *call.Caller) {
	for s := range p.current.Load().endpoints {
		s.mu.Lock()
		if o := s.ownerOf(c); o.instance != "" {
			if delete(s.crashed, o); s.slots[o] != nil {
				s.slots[o].retire()
			}
		}
		s.mu.Unlock()
	}
}

// Close ends every connection and process.
func (p *Pool) Close() {
	if p.end(); p.lender != nil {
		p.lender.borrowers.Delete(p)
	}
	for s := range p.current.Load().endpoints {
		s.retire()
	}
	p.workers.Wait()
}
