package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
	"gatehouse/internal/upstream/catalog"
)

// pins are kept by a server's name, so they outlast changes to its settings:
// an upgrade is just when definitions change.
type pins struct {
	mu       sync.Mutex
	byServer map[string]*catalog.Pins
}

func (p *pins) load(ctx context.Context, store *sql.Tenant) error {
	stored, err := store.Pins().All(ctx)
	p.byServer = map[string]*catalog.Pins{}
	for server, body := range stored {
		p.byServer[server] = new(catalog.Pins)
		err = errors.Join(err, json.Unmarshal(body, p.byServer[server], jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)))
	}
	return err
}

func (p *Pool) storePins(ctx context.Context, server string, pinned *catalog.Pins) error {
	body := mcp.Marshal(pinned)
	if err := p.room(ctx, len(body)); err != nil {
		return err
	}
	return p.store.Pins().Put(ctx, server, body)
}

// ForgetAllBut deletes the catalogs and pins of a document's servers that the next one does not have.
func (p *Pool) ForgetAllBut(ctx context.Context, next *config.Config) {
	p.pins.mu.Lock()
	defer p.pins.mu.Unlock()
	for s := range p.current.Load().endpoints {
		if s.configured.Guarded && next.Server(s.name) == nil {
			delete(p.pins.byServer, s.name)
			if err := errors.Join(p.store.Pins().Delete(ctx, s.name), p.store.DeleteCatalog(ctx, s.key)); err != nil {
				slog.Warn("could not forget a server", "server", s.name, "error", err)
			}
		}
	}
}

// cover sets the server's overlay from its settings and its pins. If its
// version has none yet, they are taken from the catalog, which may be nil.
func (s *endpoint) cover(first *catalog.Catalog) {
	p, settings := s.pool, s.service.Load()
	if settings.Lent { // the operator answers for what it lends
		p = p.lender
	}
	p.pins.mu.Lock()
	defer p.pins.mu.Unlock()
	key, v := s.version, settings.version(s.version)
	if slices.Index(v.endpoints, s) >= v.Primaries { // a standby may be an older release
		key += " standby"
	}
	if pinned := p.pins.byServer[s.name]; settings.Pin && first != nil && pinned.Lacks(key, first) {
		p.pins.byServer[s.name] = pinned.Meeting(key, first)
		if err := p.storePins(s.life, s.name, p.pins.byServer[s.name]); err != nil {
			slog.Warn("could not store a server's pins, so they last only until a restart", "server", s.name, "error", err)
		}
	}
	o := &catalog.Overlay{Descriptions: map[string]string{}, Mask: s.pool.masks.ForClients(), Personal: s.personal}
	if settings.Pin {
		o.Pins = p.pins.byServer[s.name]
	}
	for _, t := range settings.Tools {
		o.Descriptions[string(t.Pattern)] = t.Description
	}
	if old := s.overlay.Load(); old == nil || old.Pins != o.Pins || old.Mask.Credentials != o.Mask.Credentials || !maps.Equal(old.Descriptions, o.Descriptions) {
		s.overlay.Store(o)
	}
}

// changes lists how what the server shows anyone now departs from its pins.
func (sv *service) changes() (changes []catalog.Change) {
	for s := range sv.endpoints {
		s.mu.Lock()
		catalogs := map[*catalog.Catalog]bool{s.base: true}
		for _, sl := range s.slots {
			catalogs[sl.catalog] = true
		}
		for _, known := range s.known {
			catalogs[known.catalog] = true
		}
		s.mu.Unlock()
		for c := range catalogs {
			if pinned := s.overlay.Load().Pins; c != nil && pinned != nil {
				changes = append(changes, c.Changes(pinned)...)
			}
		}
	}
	slices.SortFunc(changes, func(a, b catalog.Change) int { return cmp.Or(cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.ID, b.ID)) })
	for i := range changes {
		changes[i].Diff = sv.pool.masks.ForClients().Text(changes[i].Diff)
	}
	return slices.CompactFunc(changes, func(a, b catalog.Change) bool { return a.ID == b.ID })
}

// Changes lists the definitions that wait to be accepted.
func (p *Pool) Changes() []catalog.Change {
	all := []catalog.Change{}
	for _, sv := range p.current.Load().sorted {
		if !sv.Lent {
			all = append(all, sv.changes()...)
		}
	}
	for borrower := range p.borrowers.Range {
		for _, sv := range borrower.(*Pool).current.Load().sorted {
			if sv.Lent {
				all = append(all, sv.changes()...)
			}
		}
	}
	slices.SortFunc(all, func(a, b catalog.Change) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.ID, b.ID))
	})
	return slices.CompactFunc(all, func(a, b catalog.Change) bool { return a.ID == b.ID })
}

// Accept pins changes that Changes returned.
func (p *Pool) Accept(ctx context.Context, changes []catalog.Change) error {
	byServer := map[string][]catalog.Change{}
	for _, change := range changes {
		byServer[change.Server] = append(byServer[change.Server], change)
	}
	defer p.coverAll()
	for name, changes := range byServer {
		p.pins.mu.Lock()
		next := p.pins.byServer[name].Accepting(changes)
		err := p.storePins(ctx, name, next)
		if err == nil {
			p.pins.byServer[name] = next
		}
		p.pins.mu.Unlock()
		if err != nil {
			return fmt.Errorf("store pins: %w", err)
		}
	}
	return nil
}

// coverAll brings the overlays of the pool, and of those that borrow from it, up to date.
func (p *Pool) coverAll() {
	for s := range p.current.Load().endpoints {
		s.cover(nil)
	}
	p.observe(Event{})
	for borrower := range p.borrowers.Range {
		borrower.(*Pool).coverAll()
	}
}

// toolsWithin bounds how long the first calls on a connection wait for its tools to be listed.
const toolsWithin = 5 * time.Second

var errChanged = errors.New("the tool's definition is not the pinned one")

// checkPin holds a call to what this very connection lists. A process that has
// just started may be a newer program than the one that the call was judged by.
func (sl *slot) checkPin(ctx context.Context, c *call.Call) error {
	overlay := sl.endpoint.overlay.Load()
	if overlay.Pins == nil || c.Method != mcp.CallTool {
		return nil
	}
	if !isClosed(sl.toolsKnown) {
		select {
		case <-sl.toolsKnown:
		case <-time.After(toolsWithin):
		case <-ctx.Done():
		}
	}
	if tools := sl.tools.Load(); tools != nil {
		if e := tools.Under(overlay).Named(mcp.Tools, c.Target.Name); e != nil && e.Target.Changed {
			return errChanged
		}
	}
	return nil
}
