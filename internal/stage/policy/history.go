package policy

import (
	"context"
	"fmt"
	"sync"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
)

// ahead is how far in the future a sighting is stored, so that those that
// follow within that time need no write. After a restart, a label therefore
// lasts up to this much longer, and never less long.
const ahead = time.Minute

// History remembers which labels each user has seen. It is the World of real calls.
type History struct {
	store *sql.Tenant

	writing sync.Mutex
	mu      sync.RWMutex
	latest  map[sql.Sighting]moments
}

type moments struct{ seen, stored time.Time }

// OpenHistory loads what was stored.
func OpenHistory(ctx context.Context, store *sql.Tenant) (*History, error) {
	stored, err := store.Sightings(ctx)
	if err != nil {
		return nil, fmt.Errorf("load labels: %w", err)
	}
	h, now := &History{store: store, latest: map[sql.Sighting]moments{}}, time.Now()
	for s, when := range stored {
		if h.latest[s] = (moments{when, when}); when.After(now) {
			h.latest[s] = moments{now, when}
		}
	}
	return h, nil
}

// Now implements World.
func (*History) Now() time.Time { return time.Now() }

// Seen implements World.
func (h *History) Seen(c *call.Caller, label string, within time.Duration) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	m, ok := h.latest[sql.Sighting{User: c.User, Label: label}]
	return ok && time.Now().Round(0).Sub(m.seen) < within // by the wall clock, which goes on while a laptop sleeps
}

func (h *History) add(ctx context.Context, user string, labels []string) error {
	for _, label := range labels {
		s, now := sql.Sighting{User: user, Label: label}, time.Now().Round(0)
		if h.update(s, now, time.Time{}).After(now) {
			continue
		}
		if err := h.write(ctx, s, now); err != nil {
			return fmt.Errorf("store a label: %w", err)
		}
	}
	return nil
}

func (h *History) write(ctx context.Context, s sql.Sighting, now time.Time) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	if h.update(s, now, time.Time{}).After(now) { // another call has just done it
		return nil
	}
	err := h.store.PutSighting(context.WithoutCancel(ctx), s, now.Add(ahead))
	if err == nil {
		h.update(s, now, now.Add(ahead))
	}
	return err
}

// update moves either moment forward, and returns how far the store reaches.
func (h *History) update(s sql.Sighting, seen, stored time.Time) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.latest[s]
	if seen.After(m.seen) {
		m.seen = seen
	}
	if stored.After(m.stored) {
		m.stored = stored
	}
	h.latest[s] = m
	return m.stored
}

// Stage stores a target's labels before anything that its server says reaches the caller.
func (h *History) Stage(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) *call.Result {
		labels, user := c.Target.Labels, c.Caller.User
		if len(labels) > 0 {
			c.Peer = markingPeer{c.Peer, func() error { return h.add(ctx, user, labels) }}
		}
		res := next(ctx, c)
		if res.Denial != nil {
			return res
		}
		// A stored result brings its own labels.
		if err := h.add(ctx, user, c.Target.Labels); err != nil {
			return res.Withhold(c, "the gateway cannot store that you have seen it").Because(err)
		}
		return res
	}
}

type markingPeer struct {
	call.Peer
	mark func() error
}

func (p markingPeer) Notify(method string, params mcp.Object) {
	if p.mark() == nil { // which waits for the disk at most once a minute
		p.Peer.Notify(method, params)
	}
}

func (p markingPeer) Ask(ctx context.Context, questions mcp.Object) (mcp.Object, error) {
	if err := p.mark(); err != nil {
		return nil, err
	}
	return p.Peer.Ask(ctx, questions)
}

func (p markingPeer) Working(status string) error {
	if err := p.mark(); err != nil {
		return err
	}
	return p.Peer.Working(status)
}
