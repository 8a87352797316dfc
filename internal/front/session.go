package front

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"sync"
	"time"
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
	asked         map[string]chan *mcp.Message
	subscriptions map[string]func()
	ended         bool
}

// windowOf gives a session's client an instance id of its own. It is only part
// of the session's id, because instance ids are stored.
func windowOf(sessionID string) string { return sessionID[:min(len(sessionID), 12)] }

type sessions struct {
	mu    sync.Mutex
	byID  map[string]*session
	swept time.Time
}

// add makes room if need be by ending an idle session, the same user's first.
// Its client can start another.
func (t *sessions) add(s *session, e *Endpoint) bool {
	s.id, s.lastUsed = rand.Text()+rand.Text()[:12], time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID = map[string]*session{}
	}
	limit := e.Config().Limits.Sessions
	if len(t.byID) >= limit || time.Since(t.swept) > time.Hour {
		t.swept = time.Now()
		var victim *session
		for _, other := range t.byID {
			switch {
			case other.busy > 0:
			case time.Since(other.lastUsed) > sessionIdle:
				t.drop(other)
			case victim == nil || other.outranks(victim, s.owner):
				victim = other
			}
		}
		if len(t.byID) >= limit {
			if victim == nil {
				return false
			}
			t.drop(victim)
		}
	}
	t.byID[s.id] = s
	return true
}

// outranks reports whether s should be ended sooner than other to make room for c.
func (s *session) outranks(other *session, c *call.Caller) bool {
	if mine := s.owner.Is(c); mine != other.owner.Is(c) {
		return mine
	}
	return s.lastUsed.Before(other.lastUsed)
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

// ask sends a request to the client by send, and waits for its response.
func (s *session) ask(ctx context.Context, method string, params mcp.Object, send func(*mcp.Message) bool) (mcp.Object, error) {
	id, answer := mcp.Quote(rand.Text()), make(chan *mcp.Message, 1)
	s.mu.Lock()
	if s.asked == nil {
		s.asked = map[string]chan *mcp.Message{}
	}
	s.asked[string(id)] = answer
	s.mu.Unlock()
	if !send(&mcp.Message{ID: id, Method: method, Params: params}) {
		s.forget(id)
		return nil, errors.New("the client has no stream open to be asked on")
	}
	select {
	case m := <-answer:
		if m.Error != nil {
			return nil, m.Error
		}
		return m.Result, nil
	case <-ctx.Done():
		s.forget(id)
		send(&mcp.Message{Method: mcp.Cancelled, Params: mcp.Object{{Name: "requestId", Value: id}}})
		return nil, context.Cause(ctx)
	}
}

func (s *session) forget(id mcp.Raw) chan *mcp.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := s.asked[string(id)]
	delete(s.asked, string(id))
	return answer
}

func (s *session) answered(m *mcp.Message) {
	if answer := s.forget(m.ID); answer != nil {
		answer <- m
	}
}

func (s *session) keepSubscription(uri string, stop func()) *mcp.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended || s.subscriptions[uri] != nil:
		stop()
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
