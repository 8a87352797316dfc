// Package lock runs the calls that have the same key one at a time, in the order in which they came.
package lock

import (
	"container/list"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/expr"
	"gatehouse/internal/mcp"
)

// Table holds one tenant's locks. Its zero value is ready to use.
type Table struct {
	mu      sync.Mutex
	held    map[name]*lock
	expired map[string]int // by server
}

type name struct {
	server string
	key    [sha256.Size]byte
}

type lock struct {
	queue    list.List // of chan struct{}, each closed when its call has the lock
	handed   time.Time // when it last changed hands
	orphaned time.Time // until when it is held for a call whose outcome is unknown
}

// Expired returns how many of a server's leases have run out.
func (t *Table) Expired(server string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.expired[server]
}

// Stage holds a tool's lock for the length of a call. If the server may still
// be acting on the call after that, the lock is held until its lease ends.
func (t *Table) Stage(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) (res *call.Result) {
		if c.Target.Lock == nil || !c.Target.Exists {
			return next(ctx, c)
		}
		key, err := c.Target.Lock.Value(facts{c})
		if err != nil {
			return call.Refuse(call.InvalidArguments, "The call needs a lock, whose key cannot be worked out: %v. Nothing was done.", err)
		}
		if key == false && !c.Target.Lock.Uses("args") { // a caller must not be able to opt out
			return next(ctx, c)
		}
		n := name{c.Target.Server, digest(key)}
		if refusal := t.acquire(ctx, n, c.Target.Timeout); refusal != nil {
			return refusal
		}
		start := time.Now()
		defer func() {
			if left := res.MayLinger(c, start); left > 0 {
				t.orphan(n, c.Target.Full, left)
			} else {
				t.release(n)
			}
		}()
		return next(ctx, c)
	}
}

// digest takes 7 and "7" for one key, as a server may.
func digest(key any) [sha256.Size]byte {
	if text, ok := key.(string); ok {
		return sha256.Sum256([]byte(text))
	}
	return sha256.Sum256(expr.Encode(key))
}

// acquire waits for as long as the lock keeps changing hands within patience.
func (t *Table) acquire(ctx context.Context, n name, patience time.Duration) *call.Result {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.held[n]
	if l == nil {
		if t.held == nil {
			t.held, t.expired = map[name]*lock{}, map[string]int{}
		}
		t.held[n] = new(lock)
		return nil
	}
	granted := make(chan struct{})
	place, deadline := l.queue.PushBack(granted), time.Now().Add(patience)
	// A lease that ends at the very deadline is not waited for, since either timer may fire first.
	for ctx.Err() == nil && time.Now().Before(deadline) && l.orphaned.Before(deadline) {
		t.mu.Unlock()
		select {
		case <-granted:
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
		}
		t.mu.Lock()
		select {
		case <-granted:
			return nil
		default:
		}
		if renewed := l.handed.Add(patience); renewed.After(deadline) {
			deadline = renewed
		}
	}
	switch l.queue.Remove(place); {
	case ctx.Err() != nil:
		return call.Refuse(call.Cancelled, "The call was cancelled while it waited for a lock.").Because(context.Cause(ctx))
	case !l.orphaned.IsZero():
		return call.Refuse(call.Locked, "An earlier call on the same thing got no answer and may still be running, so this one was not made.").RetryAfter(time.Until(l.orphaned))
	}
	return call.Refuse(call.Locked, "Another call is working on the same thing, so this one was not made.").RetryAfter(patience / 2)
}

func (t *Table) release(n name) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.held[n]
	if l.queue.Len() == 0 {
		delete(t.held, n)
		return
	}
	l.handed, l.orphaned = time.Now(), time.Time{}
	close(l.queue.Remove(l.queue.Front()).(chan struct{}))
}

func (t *Table) orphan(n name, tool string, left time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held[n].orphaned = time.Now().Add(left)
	time.AfterFunc(left, func() {
		t.mu.Lock()
		t.expired[n.server]++
		t.mu.Unlock()
		slog.Warn("a lock's lease expired after a call whose outcome is unknown", "tool", tool, "key", fmt.Sprintf("%.6x", n.key))
		t.release(n)
	})
}

// facts is the expr.Env of a key, which can ask neither the time nor what was seen.
type facts struct{ *call.Call }

func (facts) Steps() *expr.Steps              { return new(expr.Steps) }
func (facts) Now() time.Time                  { return time.Time{} }
func (facts) Seen(string, time.Duration) bool { return false }

func (f facts) Variable(name string) (any, error) {
	if name == "args" {
		return mcp.Decode(f.Arguments())
	}
	return f.Fact(name), nil
}
