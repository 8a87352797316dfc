package upstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/oauth"
	"gatehouse/internal/upstream/client"
	"gatehouse/internal/upstream/transport"
)

// setFailure notes the endpoint's health, and logs a change. It needs s.mu.
func (s *endpoint) setFailure(err error) {
	switch {
	case err != nil && s.failure == nil:
		slog.Warn("server is down", "server", s.key, "error", s.pool.masks.Cause(err.Error()))
	case err == nil && s.failure != nil:
		slog.Info("server is back", "server", s.key)
	}
	if s.failure = err; err == nil && s.down.Load() {
		s.down.Store(false)
		s.redials.Store(0)
		s.eachCircuit(func(b *circuit) {
			if b.IsOpen() && !b.settings.Manual {
				b.HalfOpen()
			}
		})
	}
}

// setDown also sends calls elsewhere, if there is anywhere else. It needs s.mu.
func (s *endpoint) setDown(err error) {
	if s.personal && is[*oauth.ConnectError](err) { // which says nothing of the server
		return
	}
	if s.setFailure(err); !s.down.Swap(s.remote) && s.personal { // with no connection of its own, the gateway can only try again
		time.AfterFunc(client.Backoff(3), func() { s.down.Store(false) })
	}
}

// noteCall takes in what a call showed of the endpoint's health. One lost
// answer moves nobody away, but has the endpoint looked at. It needs s.mu.
func (s *endpoint) noteCall(err error) {
	if is[*oauth.ConnectError](err) {
		return
	}
	wasWell := s.failure == nil
	if errors.Is(err, transport.ErrNotSent) && !errors.Is(err, transport.ErrSessionGone) {
		s.setDown(err)
	} else {
		s.setFailure(err)
	}
	if err != nil && wasWell && s.remote {
		s.listAgain()
	}
}

const maxMisses = 3

var errSilent = fmt.Errorf("it missed %d heartbeats", maxMisses)

// beat abandons the connection once it has missed too many heartbeats in a row.
func (sl *slot) beat(ctx context.Context) {
	s := sl.endpoint
	for misses, last := 0, time.Now(); misses < maxMisses; {
		every := s.service.Load().Heartbeat
		select {
		case <-time.After(time.Until(last.Add(every))):
		case <-sl.retired:
			return
		}
		// Many local servers do one thing at a time. While calls are within their timeouts, silence says nothing.
		patient := !s.remote && !sl.timedOut.Load()
		if last, misses = time.Now(), misses+1; patient && sl.conn.Busy() || sl.conn.Answers(ctx, min(every, 10*time.Second)) {
			misses = 0
			sl.timedOut.Store(false)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !isClosed(sl.retired) {
		s.setDown(errSilent)
		sl.conn.Abandon(errSilent)
	}
}

// steadyAfter is how long a process must have run for its end to count as a first crash.
const steadyAfter = time.Minute

// revive starts an owner's crashed process again after a backoff, unless a
// call has done so meanwhile or nobody has used it for its idle time.
func (sl *slot) revive() {
	s := sl.endpoint
	if transport.Sleep(s.life, client.Backoff(sl.crashes)) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil || s.slots[sl.owner] != nil || s.crashed[sl.owner] != sl {
		return
	}
	first := &call.Call{Client: call.Client{Capabilities: mcp.Object{{Name: "extensions", Value: sl.extensions.JSON()}}}}
	if time.Since(sl.lastCall) >= s.service.Load().Idle {
		delete(s.crashed, sl.owner)
	} else if _, err := s.newSlot(sl.owner, first); err != nil {
		delete(s.crashed, sl.owner)
	}
}

// nextPatience is how long a handshake with an endpoint that is down may take.
// For a server that is only slow, every fourth gets all of start_timeout, and so does each where there is no other endpoint.
func (s *endpoint) nextPatience() time.Duration {
	if s.redials.Add(1)%4 == 0 || len(s.service.Load().version(s.version).endpoints) == 1 {
		return s.service.Load().StartTimeout
	}
	return 4 * time.Second
}
