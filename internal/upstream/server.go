package upstream

import (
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

// server is one configured server, with a connection for each owner who uses it.
type server struct {
	pool        *Pool
	name        string
	fingerprint string
	settings    atomic.Pointer[config.Server]
	overlay     atomic.Pointer[catalog.Overlay]
	logs        *logRing

	life       context.Context
	end        context.CancelFunc
	settled    chan struct{} // closed once it has been listed, or has failed to be
	settleOnce sync.Once
	relist     chan struct{}

	mu         sync.Mutex
	connection config.Connection
	slots      map[owner]*slot
	base       *catalog.Catalog // what a fresh connection lists; nil if none ever did
	current    bool             // base was listed under these settings
	stateless  bool
	transport  string
	failure    error
	tried      chan struct{} // closed, and replaced, after each attempt to list it
	doubted    time.Time
}

// owner is whose state a connection holds. The zero owner is the gateway's own
// connection, which lists the server and serves whoever shares it.
type owner struct{ user, instance string }

func fingerprint(s *config.Server, l config.Limits) string {
	sum := sha256.Sum256(mcp.Marshal([]any{s.Connection, l.Result, l.Depth, l.Tools}))
	return hex.EncodeToString(sum[:])
}

// ownerOf needs s.mu.
func (s *server) ownerOf(c *call.Caller) owner {
	switch {
	case c == nil || s.stateless || s.connection.Share == config.ShareTenant:
		return owner{}
	case s.connection.Share == config.ShareInstance:
		return owner{c.User, c.Instance}
	}
	return owner{user: c.User}
}

// catalogFor returns what is published to the caller, or nil if the server was never listed.
func (s *server) catalogFor(c *call.Caller) *catalog.Catalog {
	if listed := s.listedFor(c); listed != nil {
		return listed.Under(s.overlay.Load())
	}
	return nil
}

// listedFor returns what the caller's own connection lists, if there is one:
// a stateful server may list things that it made for that user alone.
func (s *server) listedFor(c *call.Caller) *catalog.Catalog {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sl := s.slots[s.ownerOf(c)]; sl != nil && sl.catalog != nil {
		return sl.catalog
	}
	return s.base
}

func (s *server) withStartTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := s.settings.Load().StartTimeout
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within start_timeout (%s)", timeout))
}

func (s *server) settle() { s.settleOnce.Do(func() { close(s.settled) }) }

func (s *server) isSettled() bool { return isClosed(s.settled) }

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
func (s *server) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end()
	s.settle()
	for _, sl := range s.slots {
		sl.retire()
	}
}

// setFailure notes the server's health, and logs a change. It needs s.mu.
func (s *server) setFailure(err error) {
	switch {
	case err != nil && s.failure == nil:
		slog.Warn("server is down", "server", s.name, "error", s.pool.masks.Cause(err.Error()))
	case err == nil && s.failure != nil:
		slog.Info("server is back", "server", s.name)
	}
	s.failure = err
}

func (s *server) noteAttempt() {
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
func (s *server) doubt() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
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

// listAgain needs s.mu.
func (s *server) listAgain() {
	if sl := s.slots[owner{}]; sl != nil && sl.catalog != nil {
		signal(sl.changed)
	} else {
		signal(s.relist)
	}
}

// keepListed keeps the base catalog true. A remote server stays connected for
// that. A local one is started only when what it lists is unknown or in doubt.
func (s *server) keepListed() {
	remote := s.settings.Load().URL != ""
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
func (s *server) listOnce(stay bool) error {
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
func (s *server) rememberFailure() {
	if s.listedFor(nil) == nil {
		s.remember(nil)
	}
}

func (s *server) remember(c *catalog.Catalog) {
	saved := sql.Catalog{Server: s.name, Fingerprint: s.fingerprint, Body: []byte{}}
	if c != nil {
		saved.Body = c.Encode()
	}
	if err := s.pool.store.PutCatalog(context.WithoutCancel(s.life), saved); err != nil {
		slog.Warn("could not remember a catalog", "server", s.name, "error", err)
	}
}
