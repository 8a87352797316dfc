package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/sandbox"
	"gatehouse/internal/upstream/catalog"
	"gatehouse/internal/upstream/client"
)

// slot is one owner's connection to a server, from before it is dialed until
// it has closed.
type slot struct {
	endpoint   *endpoint
	owner      owner
	extensions mcp.Object
	crashes    int // of its predecessors, in a row
	born       time.Time
	firstLine  int64 // of the log, before it started
	process    atomic.Pointer[sandbox.Process]
	blocked    blockLog
	timedOut   atomic.Bool // a call has, since the last heartbeat that was answered

	ready chan struct{} // closed once conn or err is set
	conn  *client.Conn
	err   error

	listed     chan struct{}                   // closed after the first attempt to list
	tools      atomic.Pointer[catalog.Catalog] // the latest listing, even one that has only the tools yet
	toolsKnown chan struct{}
	toolsOnce  sync.Once
	changed    chan struct{}
	retired    chan struct{} // closed when it takes no more calls
	drained    chan struct{} // closed when the last of them has ended

	// Guarded by endpoint.mu.
	leases    int
	lastUsed  time.Time
	lastCall  time.Time // by a caller, on it or on a predecessor that crashed
	catalog   *catalog.Catalog
	listErr   error
	announced map[string]bool // the list_changed notifications since the last listing
	users     map[string]bool // who has used it, and whether they are yet to hear that its state is new
}

// maxInstances bounds the windows and folders of one user that each have a connection to one server.
const maxInstances = 32

var (
	errReplaced  = errors.New("another connection has taken its place")
	errStarting  = errors.New("it is still starting")
	errProcesses = &ownRefusal{"the gateway runs as many server processes as limits.processes allows"}
	errInstances = &ownRefusal{fmt.Sprintf("this user has %d client windows busy with it", maxInstances)}
)

// lease returns the caller's connection, starting it if need be, and keeps it
// open until release. A nil call stands for the gateway itself.
func (s *endpoint) lease(ctx context.Context, c *call.Call) (*slot, error) {
	sl, err := s.reserve(c)
	if err != nil {
		return nil, err
	}
	if !isClosed(sl.ready) {
		var limit <-chan time.Time
		if c != nil {
			limit = time.After(s.service.Load().Timeout)
		}
		select {
		case <-sl.ready:
		case <-limit:
			err = errStarting
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if err == nil {
		err = sl.err
	}
	// Only the handshake shows whether a connection can be shared: a server
	// that had no sessions may have come back with them.
	if err == nil && c != nil && sl.owner == (owner{}) && !sl.conn.Stateless() && s.configured.Share != config.ShareTenant {
		s.stateless.Store(false)
		err = errReplaced
	}
	if err != nil {
		sl.release(nil)
		return nil, err
	}
	return sl, nil
}

func (s *endpoint) reserve(c *call.Call) (*slot, error) {
	var caller *call.Caller
	if c != nil {
		caller = c.Caller
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, errReplaced
	}
	o := s.ownerOf(caller)
	sl := s.slots[o]
	if sl != nil && isClosed(sl.ready) && sl.err == nil && sl.conn.Err() != nil {
		sl.end(true)
		sl = nil
	}
	if sl == nil {
		var err error
		if sl, err = s.newSlot(o, c); err != nil {
			return nil, err
		}
	}
	if sl.leases++; c != nil {
		sl.lastCall = time.Now()
	}
	return sl, nil
}

// newSlot starts a connection. It needs s.mu.
func (s *endpoint) newSlot(o owner, first *call.Call) (_ *slot, err error) {
	set, folder := s.pool.current.Load(), s.sample
	if o.workspace != "" {
		if folder, err = checkWorkspace(o.workspace, set.config.Workspaces); err != nil {
			return nil, err
		}
	}
	if err := s.makeRoom(o); err != nil {
		return nil, err
	}
	sl := &slot{
		endpoint: s, owner: o, users: map[string]bool{}, announced: map[string]bool{}, changed: make(chan struct{}, 1), firstLine: s.logs.count(),
		toolsKnown: make(chan struct{}), ready: make(chan struct{}), listed: make(chan struct{}), retired: make(chan struct{}), drained: make(chan struct{}),
	}
	if before := s.crashed[o]; before != nil {
		delete(s.crashed, o)
		if sl.lastCall = before.lastCall; time.Since(before.born) < steadyAfter || before.err != nil {
			sl.crashes = before.crashes + 1
		}
	}
	s.slots[o], sl.born = sl, time.Now()
	options, l := sl.options(first), sl.launch(set.host, first != nil)
	s.pool.workers.Go(func() { sl.run(options, l, folder) })
	return sl, nil
}

// makeRoom keeps within the limits, at the cost of the same user's longest
// idle window and never of someone else's. It needs s.mu.
func (s *endpoint) makeRoom(o owner) error {
	var idlest *slot
	windows := 0
	for _, sl := range s.slots {
		if sl.owner.user == o.user && sl.owner.instance+sl.owner.workspace != "" {
			windows++
			if sl.leases == 0 && (idlest == nil || sl.lastUsed.Before(idlest.lastUsed)) {
				idlest = sl
			}
		}
	}
	var full error
	if windows >= maxInstances {
		full = errInstances
	}
	if s.countProcess(1) > s.pool.current.Load().config.Limits.Processes {
		full = errProcesses
	}
	if full != nil && idlest == nil {
		s.countProcess(-1)
		return full
	}
	if full != nil {
		idlest.retire()
	}
	return nil
}

func (s *endpoint) countProcess(delta int64) int {
	if s.remote {
		return 0
	}
	return int(s.pool.processes.Add(delta))
}

// release ends a lease. A non-nil health says whether the server could be reached.
func (sl *slot) release(health *error) {
	sl.endpoint.mu.Lock()
	defer sl.endpoint.mu.Unlock()
	if health != nil {
		sl.endpoint.noteCall(*health)
	}
	sl.lastUsed = time.Now()
	if sl.leases--; sl.leases == 0 && isClosed(sl.retired) {
		close(sl.drained)
	}
}

// retire needs endpoint.mu.
func (sl *slot) retire() {
	if isClosed(sl.retired) {
		return
	}
	delete(sl.endpoint.slots, sl.owner)
	close(sl.retired)
	if sl.leases == 0 {
		close(sl.drained)
	}
}

// end retires the slot. A process that crashed while someone was using it is started again. It needs endpoint.mu.
func (sl *slot) end(crashed bool) {
	s := sl.endpoint
	if crashed && !isClosed(sl.retired) && !s.remote && !sl.lastCall.IsZero() {
		s.crashed[sl.owner] = sl
		go sl.revive()
	}
	sl.retire()
}

// label names a local server among those of all tenants. One that is lent has the operator's package.
func (s *endpoint) label() string {
	if s.pool.lender == nil || s.service.Load().Lent {
		return s.key
	}
	return s.pool.tenant + "." + s.key
}

// launch returns nil for a remote server. The process that only lists one gets no lasting home.
func (sl *slot) launch(host Host, forCaller bool) *launch {
	s := sl.endpoint
	if s.remote {
		return nil
	}
	l := &launch{
		Host: host, Connection: s.connection, server: s.label(), denied: sl.deny, started: sl.process.Store,
		log: func(line string) { s.logs.add(sl.owner.user, line, false) },
	}
	shared := s.configured.Share == config.ShareTenant && !s.perFolder
	if !l.Sandbox.Ephemeral && (forCaller || shared) {
		l.home = host.home(s.name, s.pool.tenant+"\x00"+sl.owner.user)
	}
	return l
}

// options needs endpoint.mu.
func (sl *slot) options(first *call.Call) client.Options {
	s := sl.endpoint
	o := client.Options{
		Connection: s.connection, Limits: s.pool.current.Load().config.Limits, Private: sl.owner.user != "",
		Log:    func(line string) { s.logs.add(sl.owner.user, line, false) },
		Mask:   func(text string) string { return s.pool.masks.ForLogs().Text(text) },
		Notify: sl.tell,
		Changed: func(notification string) {
			s.mu.Lock()
			defer s.mu.Unlock()
			sl.announced[notification] = true
			signal(sl.changed)
		},
	}
	if s.remote {
		if o.Via, o.Credentials = s.way.own, s.credentialsOf(sl.owner); s.configured.OpenAPI != "" {
			o.Inner = s.way.openAPI
		}
	}
	if o.Private {
		o.Extensions = mcp.AsObject(first.Client.Capabilities.Get("extensions").Clone())
		sl.extensions = o.Extensions
	}
	return o
}

func (sl *slot) log(line string) { sl.endpoint.logs.add(sl.owner.user, line, true) }

// tell sends an event to the clients that use this connection.
func (sl *slot) tell(method string, params mcp.Object) {
	if masked, changed := sl.endpoint.pool.masks.ForClients().JSON(params.JSON()); changed {
		params = mcp.AsObject(masked)
	}
	sl.endpoint.pool.observe(Event{sl.endpoint.name, sl.owner.user, sl.owner.instance, method, params})
}
