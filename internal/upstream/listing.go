package upstream

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"gatehouse/internal/upstream/catalog"
	"gatehouse/internal/upstream/client"
	"gatehouse/internal/upstream/transport"
)

const (
	// refreshEvery catches changes that a remote server did not announce.
	refreshEvery = time.Minute
	// listPause keeps a server that announces changes without end from
	// occupying the gateway.
	listPause = 100 * time.Millisecond
)

// keepListing lists the slot's connection now and whenever it may have changed.
func (sl *slot) keepListing(ctx context.Context) {
	for failures := 0; ; {
		start := time.Now()
		var again <-chan time.Time
		if err := sl.list(ctx); err != nil {
			again = time.After(client.Backoff(failures))
			failures++
		} else if failures = 0; sl.owner == (owner{}) && sl.conn.Transport() != "stdio" {
			again = time.After(refreshEvery)
		}
		if sl.knowTools(nil); !isClosed(sl.listed) {
			close(sl.listed)
		} else if transport.Sleep(ctx, max(listPause, min(time.Since(start), time.Second))) != nil {
			return
		}
		select {
		case <-sl.changed:
		case <-again:
		case <-sl.retired:
			return
		}
	}
}

func (sl *slot) list(life context.Context) error {
	s := sl.endpoint
	s.mu.Lock()
	announced := sl.announced
	sl.announced = map[string]bool{}
	previous, base := sl.catalog, s.base
	s.mu.Unlock()

	ctx, cancel := s.withStartTimeout(life)
	defer cancel()
	listing, err := sl.conn.List(ctx, sl.publishEarly)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if sl.listErr = err; !isClosed(sl.retired) {
			sl.log("could not list: " + err.Error())
			s.setDown(err)
			// What comes back may be another program, so a connection that holds nobody's state is made anew.
			if s.remote && isLost(life, err) && len(sl.users) == 0 && isClosed(sl.listed) {
				sl.retire()
			}
		}
		return err
	}
	next := sl.catalogOf(listing, previous, base)
	sl.publish(next)
	switch {
	case next == previous:
		// The server announced a change that its lists do not show. It knows best.
		for notification := range announced {
			if notification != "" {
				sl.tell(notification, nil)
			}
		}
	case previous != nil || next != base:
		if pinned := s.overlay.Load().Pins; pinned != nil && next != base && len(next.Changes(pinned)) > 0 {
			slog.Warn("a server's definitions have changed: see `gatehouse pin list`", "server", s.name)
		}
		sl.tell("", nil)
	}
	if previous == nil && next != base && sl.owner != (owner{}) && !s.personal {
		signal(s.relist) // the program was probably upgraded
	}
	return nil
}

// catalogOf reuses a known catalog if the listing is the same.
func (sl *slot) catalogOf(listing *client.Listing, known ...*catalog.Catalog) *catalog.Catalog {
	digest := catalog.Digest(listing)
	for _, c := range known {
		if c != nil && c.Digest == digest {
			return c
		}
	}
	c := catalog.Build(sl.endpoint.name, listing)
	for _, problem := range c.Problems {
		sl.log(problem)
	}
	if len(c.Problems) > 0 && sl.owner == (owner{}) {
		slog.Warn("not all that a server lists is served", "server", sl.endpoint.name, "problems", len(c.Problems), "first", sl.endpoint.pool.masks.Cause(c.Problems[0]))
	}
	return c
}

// publish makes c the slot's catalog, and everyone's if it holds nobody's state.
func (sl *slot) publish(c *catalog.Catalog) {
	s := sl.endpoint
	s.cover(c)
	defer sl.knowTools(c)
	s.mu.Lock()
	sl.catalog, sl.listErr = c, nil
	s.setFailure(nil)
	if s.personal && !isClosed(sl.retired) {
		s.known[sl.owner.user] = acquaintance{catalog: c}
	}
	isNew := sl.owner == owner{} && (s.base != c || !s.current) && s.life.Err() == nil
	if isNew {
		s.base, s.current = c, true
	}
	s.mu.Unlock()
	if isNew {
		s.remember(c)
		s.service.Load().warnOfUnmatched()
	}
}

// publishEarly serves the tools of a new server whose other lists are slow.
func (sl *slot) publishEarly(tools *client.Listing) {
	s := sl.endpoint
	if isClosed(sl.toolsKnown) {
		return
	}
	c := catalog.Build(s.name, tools)
	s.cover(c)
	if sl.knowTools(c); sl.owner != (owner{}) || s.listedFor(nil) != nil {
		return
	}
	s.mu.Lock()
	s.base = cmp.Or(s.base, c)
	s.mu.Unlock()
	s.noteAttempt()
	sl.tell("", nil)
}

// knowTools lets calls that wait in checkPin go on. A nil catalog says only that listing was tried.
func (sl *slot) knowTools(c *catalog.Catalog) {
	if c != nil {
		sl.tools.Store(c)
	}
	sl.toolsOnce.Do(func() { close(sl.toolsKnown) })
}
