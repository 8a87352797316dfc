package offload

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"gatehouse/internal/call"
	"gatehouse/internal/store/blob"
)

// Results is the stored results of one tenant. It is safe for concurrent use.
// Only one may use a tenant's blobs at a time.
type Results struct {
	// Wanted, if set, says whether a caller could read a stored result. One who could not gets it whole.
	Wanted func(*call.Call) bool

	// Room, if set, fails if the tenant may not store so many more bytes.
	Room func(ctx context.Context, bytes int) error

	blobs      *blob.Tenant
	settings   func() Settings
	selections selections

	mu       sync.Mutex
	byHandle map[string]*record
	byOwner  map[owner][]*record // the oldest first
}

type owner struct{ tenant, user string }

// Open takes up the results that an earlier run stored. Settings is called for
// every result, so it should be quick; what it returns may change at any time.
func Open(store *blob.Tenant, settings func() Settings) (*Results, error) {
	r := &Results{blobs: store, settings: settings, byHandle: map[string]*record{}, byOwner: map[owner][]*record{}}
	r.selections.working = make(chan struct{}, mostSelecting)
	names, err := store.List(folder)
	if err != nil {
		return nil, fmt.Errorf("open stored results: %w", err)
	}
	var records []*record
	for _, name := range names {
		rec, err := readRecord(store, name)
		if err == nil {
			records = append(records, rec)
			continue
		}
		slog.Warn("a stored result is unreadable", "error", err)
		if errors.Is(err, errDamaged) {
			r.deleteBlob(name)
		}
	}
	slices.SortFunc(records, func(a, b *record) int { return a.Stored.Compare(b.Stored) })
	for _, rec := range records {
		r.byHandle[rec.Handle] = rec
		r.byOwner[rec.owner()] = append(r.byOwner[rec.owner()], rec)
	}
	r.Tidy()
	return r, nil
}

// store makes room only once the result is safe, so a failure costs no older one.
func (r *Results) store(ctx context.Context, rec *record, p *parts, o outline, quota int64) error {
	pieces := rec.layOut(p, o)
	if rec.size > quota {
		return fmt.Errorf("its %d bytes are more than the quota of %d", rec.size, quota)
	}
	if r.Room != nil {
		if err := r.Room(ctx, int(rec.size)); err != nil {
			return err
		}
	}
	if err := r.blobs.Put(rec.blobName(), pieces...); err != nil {
		return err
	}
	r.delete(r.admit(rec, quota))
	return nil
}

// admit adds a record, and returns those of its owner that had to go.
func (r *Results) admit(rec *record, quota int64) (dropped []*record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	who := rec.owner()
	r.byHandle[rec.Handle], r.byOwner[who] = rec, append(r.byOwner[who], rec)
	excess := -quota
	for _, held := range r.byOwner[who] {
		excess += held.size
	}
	return r.forget(who, func(old *record) bool {
		over := excess > 0
		excess -= old.size
		return over
	})
}

// forget removes the owner's records that goes picks, asking of the oldest
// first, and returns them. The caller holds mu.
func (r *Results) forget(who owner, goes func(*record) bool) (dropped []*record) {
	var kept []*record
	for _, rec := range r.byOwner[who] {
		if goes(rec) {
			delete(r.byHandle, rec.Handle)
			dropped = append(dropped, rec)
		} else {
			kept = append(kept, rec)
		}
	}
	if r.byOwner[who] = kept; kept == nil {
		delete(r.byOwner, who)
	}
	return dropped
}

func (r *Results) delete(records []*record) {
	for _, rec := range records {
		r.selections.forget(rec.Handle)
		r.deleteBlob(rec.blobName())
	}
}

func (r *Results) deleteBlob(name string) {
	if err := r.blobs.Delete(name); err != nil {
		slog.Warn("could not delete a stored result", "error", err)
	}
}

// find returns nil alike for a handle that is unknown, expired or another user's.
func (r *Results) find(handle string, caller *call.Caller) *record {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rec := r.byHandle[handle]; rec != nil && rec.owner() == (owner{caller.Tenant, caller.User}) && !rec.expired() {
		return rec
	}
	return nil
}

// StoredBytes returns the size of all the results.
func (r *Results) StoredBytes() (n int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, rec := range r.byHandle {
		n += rec.size
	}
	return n
}

// Tidy frees the space of expired results. Handles expire without it.
func (r *Results) Tidy() {
	var dropped []*record
	r.mu.Lock()
	for who := range r.byOwner {
		dropped = append(dropped, r.forget(who, (*record).expired)...)
	}
	r.mu.Unlock()
	r.delete(dropped)
}
