package oauth

import (
	"context"
	"crypto/rand"
	"maps"
	"sync"
	"time"
)

const (
	linkPath     = "/connect/"
	callbackPath = "/connect/callback"
	documentPath = "/connect/client.json"

	linkLife = 20 * time.Minute
	flowLife = 10 * time.Minute

	// For each user of each server. The oldest gives way.
	maxLinks = 2
	maxFlows = 4
)

// Office holds the links and flows under way, and serves the browser's pages.
// There is one for the whole gateway. It must not be copied after first use.
type Office struct {
	// BaseURL returns the gateway's public URL, with no trailing slash.
	BaseURL func() string

	// Identify says whose Gatehouse key or token this is.
	Identify func(ctx context.Context, key string) (tenant, user string, admin bool, err error)

	clock func() time.Time // nil outside tests

	mu    sync.Mutex
	links tickets[*Source]
	flows tickets[*flow]
}

func (o *Office) now() time.Time {
	if o.clock != nil {
		return o.clock()
	}
	return time.Now()
}

// Link returns the address of the page on which the user connects, or any admin
// of the tenant for a service identity. It does no I/O, and grants nothing by
// itself. It is the same for ten minutes, and good for at least ten more.
func (s *Source) Link() string {
	o := s.broker.office
	prefix, now := o.BaseURL()+linkPath, o.now()
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := len(s.links); n > 0 {
		if _, fresh := o.links.find(s.links[n-1], now.Add(linkLife/2)); fresh {
			return prefix + s.links[n-1]
		}
	}
	return prefix + o.links.issue(s, &s.links, maxLinks, now, linkLife)
}

// void ends an account's links and flows.
func (o *Office) void(a *account) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.links.trim(&a.links, 0)
	o.flows.trim(&a.flows, 0)
}

// tickets are values under unguessable names that expire.
type tickets[T any] struct {
	byID  map[string]ticket[T]
	swept time.Time
}

type ticket[T any] struct {
	value  T
	expiry time.Time
}

// issue adds a value, and its name to those of its owner, who keeps at most limit.
func (t *tickets[T]) issue(value T, owned *[]string, limit int, now time.Time, life time.Duration) string {
	if t.byID == nil {
		t.byID = map[string]ticket[T]{}
	}
	if now.Sub(t.swept) > time.Minute {
		t.swept = now
		maps.DeleteFunc(t.byID, func(_ string, old ticket[T]) bool { return !now.Before(old.expiry) })
	}
	id := rand.Text()
	t.trim(owned, limit-1)
	t.byID[id], *owned = ticket[T]{value, now.Add(life)}, append(*owned, id)
	return id
}

func (t *tickets[T]) trim(owned *[]string, keep int) {
	for ; len(*owned) > keep; *owned = (*owned)[1:] {
		delete(t.byID, (*owned)[0])
	}
}

func (t *tickets[T]) find(id string, at time.Time) (T, bool) {
	found, ok := t.byID[id]
	return found.value, ok && at.Before(found.expiry)
}
