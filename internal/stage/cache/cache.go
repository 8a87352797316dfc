// Package cache answers a user's repeated reads from memory, and merges those that are under way at once.
package cache

import (
	"container/list"
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

// Cache holds one tenant's results, as their servers gave them.
type Cache struct {
	config func() *config.Config
	writes sync.Map // server → *writes

	mu      sync.Mutex
	entries map[key]*entry
	byUse   list.List // of the entries that have a body, the least recently used first
	size    int
}

// New returns an empty cache.
func New(cfg func() *config.Config) *Cache { return &Cache{config: cfg, entries: map[key]*entry{}} }

// writes counts the calls that can change one server.
type writes struct{ begun, ended atomic.Int64 }

type key [sha256.Size]byte

// entry is a read that is under way, or has been answered. It is good until the next write begins.
type entry struct {
	key  key
	era  int64 // the writes that had begun
	done chan struct{}

	// Set before done is closed. There is no body if the answer is not for sharing.
	body    mcp.Object
	stored  time.Time
	size    int
	element *list.Element
}

func (x *Cache) writesTo(server string) *writes {
	w, ok := x.writes.Load(server)
	if !ok {
		w, _ = x.writes.LoadOrStore(server, new(writes))
	}
	return w.(*writes)
}

// Stage stands inside policy and shaping, so that a hit is judged and filtered like any answer.
func (x *Cache) Stage(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) (res *call.Result) {
		switch t := &c.Target; {
		case !t.Exists:
		case t.Changes():
			w := x.writesTo(t.Server)
			w.begun.Add(1)
			start := time.Now()
			defer func() {
				if left := res.MayLinger(c, start); left > 0 {
					time.AfterFunc(left, func() { w.ended.Add(1) })
				} else {
					w.ended.Add(1)
				}
			}()
		case t.Cache > 0 && !c.Params.Has("inputResponses"):
			return x.read(ctx, c, next)
		}
		return next(ctx, c)
	}
}

func (x *Cache) read(ctx context.Context, c *call.Call, next call.Handler) *call.Result {
	k := key(sha256.Sum256(slices.Concat(mcp.Quote(c.Caller.User), mcp.Quote(c.Target.Full), mcp.Quote(c.Target.State), mcp.Canonical(c.Arguments()))))
	w := x.writesTo(c.Target.Server)
	ended, era := w.ended.Load(), w.begun.Load()
	if ended != era { // while a write runs, any answer may be from before it or after
		return next(ctx, c)
	}
	e, mine := x.claim(k, era, c.Target.Cache)
	if mine {
		return x.fill(ctx, c, e, next)
	}
	select {
	case <-e.done:
	case <-ctx.Done():
		return call.Refuse(call.Cancelled, "The call was cancelled.").Because(context.Cause(ctx))
	}
	if e.body == nil {
		return next(ctx, c)
	}
	res := &call.Result{Body: e.body}
	res.Note("", "gatehouse/cached", mcp.Object{{Name: "age_ms", Value: mcp.Number(time.Since(e.stored).Milliseconds())}}.JSON())
	c.Passed = true
	return res
}

// claim returns the entry for a read, and whether it is for this call to fill.
func (x *Cache) claim(k key, era int64, ttl time.Duration) (_ *entry, mine bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.entries[k]
	switch {
	case e == nil:
	case e.era == era && e.element == nil:
		return e, false
	case e.era == era && time.Since(e.stored) < ttl:
		x.byUse.MoveToBack(e.element)
		return e, false
	default:
		x.drop(e)
	}
	e = &entry{key: k, era: era, done: make(chan struct{})}
	x.entries[k] = e
	return e, true
}

// drop needs x.mu.
func (x *Cache) drop(e *entry) {
	if x.entries[e.key] == e {
		delete(x.entries, e.key)
	}
	if e.element != nil {
		x.byUse.Remove(e.element)
		x.size -= e.size
	}
}

// overhead is about what an entry takes beside its body.
const overhead = 400

func (x *Cache) fill(ctx context.Context, c *call.Call, e *entry, next call.Handler) *call.Result {
	peer, started := &watchedPeer{Peer: c.Peer}, time.Now()
	c.Peer = peer
	defer func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		defer close(e.done)
		limit := x.config().Limits.Cache
		if e.stored, e.size = started, e.body.Size()+overhead; e.body == nil || x.entries[e.key] != e || e.size > limit/8 {
			x.drop(e)
			return
		}
		e.element, x.size = x.byUse.PushBack(e), x.size+e.size
		for x.size > limit {
			x.drop(x.byUse.Front().Value.(*entry))
		}
	}()
	res := next(ctx, c)
	if !res.Failed() && !peer.asked.Load() {
		e.body = mcp.AsObject(res.Body.JSON()) // a copy, since the call's own bytes are recycled
	}
	return res
}

// watchedPeer notes that a result depends on someone's answer.
type watchedPeer struct {
	call.Peer
	asked atomic.Bool
}

func (p *watchedPeer) Ask(ctx context.Context, questions mcp.Object) (mcp.Object, error) {
	p.asked.Store(true)
	return p.Peer.Ask(ctx, questions)
}
