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
	"gatehouse/internal/upstream/catalog"
	"gatehouse/internal/upstream/client"
)

// slot is one owner's connection to a server, from before it is dialed until
// it has closed.
type slot struct {
	server *server
	owner  owner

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

	// Guarded by server.mu.
	leases    int
	lastUsed  time.Time
	catalog   *catalog.Catalog
	listErr   error
	announced map[string]bool // the list_changed notifications since the last listing
	users     map[string]bool // who has used it, and whether they are yet to hear that its state is new
}

const (
	// maxInstances bounds the windows of one user that each have a connection to one server.
	maxInstances = 32
	// restartPause keeps a command that cannot start from being run for every call.
	restartPause = time.Second
)

var (
	errReplaced  = errors.New("another connection has taken its place")
	errStarting  = errors.New("it is still starting")
	errProcesses = errors.New("the gateway runs as many server processes as limits.processes allows")
	errInstances = fmt.Errorf("this user has %d client windows busy with it", maxInstances)
)

// lease returns the caller's connection, starting it if need be, and keeps it
// open until release. A nil call stands for the gateway itself.
func (s *server) lease(ctx context.Context, c *call.Call) (*slot, error) {
	sl, err := s.reserve(c)
	if err != nil {
		return nil, err
	}
	if !isClosed(sl.ready) {
		var limit <-chan time.Time
		if c != nil {
			limit = time.After(s.settings.Load().Timeout)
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
	if err == nil && c != nil && sl.owner == (owner{}) && !sl.conn.Stateless() && s.settings.Load().Share != config.ShareTenant {
		s.mu.Lock()
		s.stateless, err = false, errReplaced
		s.mu.Unlock()
	}
	if err != nil {
		sl.release(nil)
		return nil, err
	}
	return sl, nil
}

func (s *server) reserve(c *call.Call) (*slot, error) {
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
		sl.retire()
		sl = nil
	}
	if sl == nil {
		if err := s.makeRoom(o); err != nil {
			return nil, err
		}
		sl = &slot{
			server: s, owner: o, users: map[string]bool{}, announced: map[string]bool{}, changed: make(chan struct{}, 1),
			toolsKnown: make(chan struct{}),
			ready:      make(chan struct{}), listed: make(chan struct{}), retired: make(chan struct{}), drained: make(chan struct{}),
		}
		s.slots[o] = sl
		options := sl.options(c)
		s.pool.workers.Go(func() { sl.run(options) })
	}
	sl.leases++
	return sl, nil
}

// makeRoom keeps within the limits, at the cost of the same user's longest
// idle window and never of someone else's. It needs s.mu.
func (s *server) makeRoom(o owner) error {
	var idlest *slot
	windows := 0
	for _, sl := range s.slots {
		if sl.owner.user == o.user && sl.owner.instance != "" {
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
	if s.countProcess(1) > s.pool.current.Load().limits.Processes {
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

func (s *server) countProcess(delta int64) int {
	if s.settings.Load().URL != "" {
		return 0
	}
	return int(s.pool.processes.Add(delta))
}

// release ends a lease. A non-nil health says whether the server could be reached.
func (sl *slot) release(health *error) {
	sl.server.mu.Lock()
	defer sl.server.mu.Unlock()
	if health != nil {
		sl.server.setFailure(*health)
	}
	sl.lastUsed = time.Now()
	if sl.leases--; sl.leases == 0 && isClosed(sl.retired) {
		close(sl.drained)
	}
}

// retire needs server.mu.
func (sl *slot) retire() {
	if isClosed(sl.retired) {
		return
	}
	delete(sl.server.slots, sl.owner)
	close(sl.retired)
	if sl.leases == 0 {
		close(sl.drained)
	}
}

// options needs server.mu.
func (sl *slot) options(first *call.Call) client.Options {
	s := sl.server
	o := client.Options{
		Connection: s.connection, Limits: s.pool.current.Load().limits, Private: sl.owner != owner{},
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
	if o.Private {
		o.Extensions = mcp.AsObject(first.Client.Capabilities.Get("extensions").Clone())
	}
	return o
}

func (sl *slot) log(line string) { sl.server.logs.add(sl.owner.user, line, true) }

// tell sends an event to the clients that use this connection.
func (sl *slot) tell(method string, params mcp.Object) {
	if masked, changed := sl.server.pool.masks.ForClients().JSON(params.JSON()); changed {
		params = mcp.AsObject(masked)
	}
	sl.server.pool.observe(Event{sl.server.name, sl.owner.user, sl.owner.instance, method, params})
}

// run is the slot's whole life.
func (sl *slot) run(options client.Options) {
	s := sl.server
	defer s.countProcess(-1)
	// Not s.life: calls that wait for this connection outlast a reload.
	life, end := context.WithCancel(s.pool.life)
	defer end()
	go func() {
		select {
		case <-sl.drained:
			end()
		case <-life.Done():
		}
	}()

	sl.dial(life, options)
	if sl.err == nil {
		s.pool.workers.Go(func() { sl.keepListing(life) })
		sl.serve()
	} else if options.URL == "" {
		select {
		case <-time.After(restartPause):
		case <-life.Done():
		}
	}
	s.mu.Lock()
	sl.retire()
	hadOwnList := sl.catalog != nil && sl.catalog != s.base
	s.mu.Unlock()
	if hadOwnList {
		sl.tell("", nil)
	}
	<-life.Done()
	if sl.err == nil {
		sl.conn.Close()
	}
}

func (sl *slot) dial(life context.Context, options client.Options) {
	s := sl.server
	ctx, cancel := s.withStartTimeout(life)
	defer cancel()
	conn, err := client.Dial(ctx, options)
	s.mu.Lock()
	defer s.mu.Unlock()
	sl.conn, sl.err, sl.lastUsed = conn, err, time.Now()
	defer close(sl.ready)
	if err == nil && !options.Private {
		s.stateless = conn.Stateless()
	}
	if life.Err() != nil {
		return
	}
	if err != nil {
		s.setFailure(err)
		sl.log("could not connect: " + err.Error())
		if options.URL != "" {
			sl.retire()
		}
		return
	}
	sl.log(fmt.Sprintf("connected over %s, protocol %s", conn.Transport(), conn.Version))
	s.transport = conn.Transport()
	if s.transport != config.TransportSSE {
		s.connection = conn.Shortcut()
	}
}

// serve returns when the connection is lost, retired or idle for too long.
func (sl *slot) serve() {
	s := sl.server
	for {
		s.mu.Lock()
		left := s.settings.Load().Idle
		if sl.leases == 0 {
			left -= time.Since(sl.lastUsed)
		}
		if left <= 0 && !isClosed(sl.retired) {
			sl.log("stopped, being idle")
			sl.retire()
		}
		s.mu.Unlock()
		select {
		case <-time.After(min(left, 10*time.Second)): // a reload may shorten the idle time
			continue
		case <-sl.conn.Done():
		case <-sl.retired:
		}
		if err := sl.conn.Err(); err != nil {
			sl.log("disconnected: " + err.Error())
		}
		return
	}
}
