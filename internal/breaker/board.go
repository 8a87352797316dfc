// Package breaker keeps the stops that wait for a person: manual circuit
// breakers, suspended users and servers, and canaries that were taken out.
package breaker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/audit"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
)

// Stop is something that takes no calls.
type Stop struct {
	Name    string    `json:"name" doc:"Unique among stops."`
	Kind    string    `json:"kind" enum:"endpoint,version,user,server,tool,tenant"`
	Subject string    `json:"subject" doc:"The user, the tool or the server."`
	Limit   string    `json:"limit,omitempty" doc:"The limit block that caused it."`
	Reason  string    `json:"reason"`
	Since   time.Time `json:"since"`
	Manual  bool      `json:"manual" doc:"It lasts until it is reset."`
}

// Named reports whether a name that an admin gives stands for the stop.
func (s Stop) Named(name string) bool {
	return name == s.Name || name == s.Subject || name == s.Limit && name != ""
}

// Board holds one tenant's manual stops, which survive a restart.
type Board struct {
	shelf  sql.Shelf
	tenant string
	audit  *audit.Log

	mu    sync.Mutex // held to change stops
	stops atomic.Pointer[map[string]Stop]
}

// Open loads the stored stops.
func Open(ctx context.Context, store *sql.Tenant, tenant string, log *audit.Log) (*Board, error) {
	b, stops := &Board{shelf: store.Stops(), tenant: tenant, audit: log}, map[string]Stop{}
	stored, err := b.shelf.All(ctx)
	for name, body := range stored {
		var s Stop
		err = cmp.Or(err, json.Unmarshal(body, &s))
		stops[name] = s
	}
	if err != nil {
		return nil, fmt.Errorf("load breakers: %w", err)
	}
	b.stops.Store(&stops)
	return b, nil
}

// Empty reports whether nothing is stopped.
func (b *Board) Empty() bool { return len(*b.stops.Load()) == 0 }

// Get returns the stop with the name.
func (b *Board) Get(name string) (Stop, bool) {
	s, ok := (*b.stops.Load())[name]
	return s, ok
}

// List returns the stops by name.
func (b *Board) List() []Stop {
	return slices.SortedFunc(maps.Values(*b.stops.Load()), func(a, b Stop) int { return cmp.Compare(a.Name, b.Name) })
}

// Trip adds a stop, unless it is there. It holds even if it cannot be stored.
func (b *Board) Trip(ctx context.Context, s Stop) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, there := b.Get(s.Name); there {
		return
	}
	s.Since, s.Manual = time.Now().UTC(), true
	stops := maps.Clone(*b.stops.Load())
	stops[s.Name] = s
	err := b.shelf.Put(ctx, s.Name, mcp.Marshal(s))
	b.stops.Store(&stops)
	slog.Warn("stopped until `gatehouse breaker reset`", "name", s.Name, "reason", s.Reason)
	err = cmp.Or(err, b.audit.Write(audit.Record{Tenant: b.tenant, Method: "breaker/open", Outcome: audit.OK, Detail: s.Name + ": " + s.Reason}))
	if err != nil {
		slog.Warn("could not record a stop, so a restart may lift it", "name", s.Name, "error", err)
	}
}

// Clear removes a stop.
func (b *Board) Clear(ctx context.Context, name string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.shelf.Delete(ctx, name); err != nil {
		return fmt.Errorf("reset breaker: %w", err)
	}
	stops := maps.Clone(*b.stops.Load())
	delete(stops, name)
	b.stops.Store(&stops)
	return nil
}
