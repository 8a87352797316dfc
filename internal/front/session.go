package front

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

const (
	sessionIdle      = 24 * time.Hour
	maxSubscriptions = 1024 // of one session or stream
)

// session is what a legacy client said at initialize, and what it has open.
type session struct {
	id           string
	owner        *call.Caller
	scope        string
	capabilities mcp.Object

	// Guarded by sessions.mu.
	busy     int
	lastUsed time.Time

	mu            sync.Mutex
	level         string
	listener      *listener
	seen          digests
	calls         map[*exchange]mcp.Raw // with the request's id
	subscriptions map[string]func()
	ended         bool
}

// windowOf gives a session's client an instance id of its own. It is only part
// of the session's id, because instance ids are stored.
func windowOf(sessionID string) string { return sessionID[:min(len(sessionID), 12)] }

type sessions struct {
	mu   sync.Mutex
	byID map[string]*session
}

// add makes room if need be by ending an idle session, whose client can start another.
func (t *sessions) add(s *session, limit int) bool {
	s.id, s.lastUsed = rand.Text()+rand.Text()[:12], time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID = map[string]*session{}
	}
	if len(t.byID) >= limit {
		victim := t.leastMissed(s.owner.User)
		if victim == nil {
			return false
		}
		t.drop(victim)
	}
	t.byID[s.id] = s
	return true
}

// leastMissed returns the longest idle session of whoever would have the most.
func (t *sessions) leastMissed(newcomer string) (victim *session) {
	held := map[string]int{newcomer: 1}
	for _, s := range t.byID {
		held[s.owner.User]++
	}
	for _, s := range t.byID {
		if s.busy == 0 && (victim == nil || cmp.Or(held[s.owner.User]-held[victim.owner.User], victim.lastUsed.Compare(s.lastUsed)) > 0) {
			victim = s
		}
	}
	return victim
}

func (t *sessions) dropIdle() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.byID {
		if s.busy == 0 && time.Since(s.lastUsed) > sessionIdle {
			t.drop(s)
		}
	}
}

// acquire returns nil for someone else's session, as for one that never was.
func (t *sessions) acquire(id string, c *call.Caller, scope string) *session {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.byID[id]
	if s == nil || !s.owner.Is(c) || s.scope != scope {
		return nil
	}
	s.busy++
	return s
}

func (t *sessions) release(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.busy--
	s.lastUsed = time.Now()
}

func (t *sessions) remove(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(s)
}

func (t *sessions) drop(s *session) {
	delete(t.byID, s.id)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	if s.listener != nil {
		s.listener.end()
	}
	for x := range s.calls {
		x.cancel(errSessionEnded)
	}
	for _, stop := range s.subscriptions {
		stop()
	}
}

var (
	errClientCancelled = errors.New("the client cancelled it")
	errSessionEnded    = errors.New("the client ended its session")
)

func (s *session) track(x *exchange, id mcp.Raw) (untrack func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls == nil {
		s.calls = map[*exchange]mcp.Raw{}
	}
	s.calls[x] = id
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.calls, x)
	}
}

func (s *session) cancel(id mcp.Raw) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for x, own := range s.calls {
		if bytes.Equal(own, id) {
			x.cancel(errClientCancelled)
		}
	}
}

func (s *session) logLevel() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.level
}

func (s *session) currentListener() *listener {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listener
}

// push sends on the session's own stream, if the client has one open.
func (s *session) push(m *mcp.Message) bool {
	l := s.currentListener()
	return l != nil && l.out.push(m)
}

func (s *session) keepSubscription(uri string, stop func()) *mcp.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended:
		stop()
	case s.subscriptions[uri] != nil: // the earlier one may have ended with its grant
		s.subscriptions[uri]()
		s.subscriptions[uri] = stop
	case len(s.subscriptions) >= maxSubscriptions:
		stop()
		return mcp.Errorf(mcp.CodeInvalidParams, "a session may subscribe to at most %d resources", maxSubscriptions)
	case s.subscriptions == nil:
		s.subscriptions = map[string]func(){uri: stop}
	default:
		s.subscriptions[uri] = stop
	}
	return nil
}

func (s *session) unsubscribe(uri string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stop := s.subscriptions[uri]; stop != nil {
		stop()
		delete(s.subscriptions, uri)
	}
}
