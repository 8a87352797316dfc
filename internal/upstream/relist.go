package upstream

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/oauth"
	"gatehouse/internal/store/sql"
	"gatehouse/internal/upstream/catalog"
	"gatehouse/internal/upstream/client"
)

// doubtEvery bounds how often calls to names that a server did not list make it list again.
const doubtEvery = time.Minute

// doubt is for a call that the catalog cannot answer for. The server may have
// been fixed or upgraded, so it is listed again. If nothing is known of it, the
// call should wait for the channel that is returned.
func (s *endpoint) doubt(c *call.Caller) <-chan struct{} {
	if s.personal {
		return s.introduce(c)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.takeSample(c)
	if !s.isSettled() {
		return s.settled
	}
	if s.base == nil {
		s.listAgain()
		return s.tried
	}
	if time.Since(s.doubted) > doubtEvery {
		s.doubted = time.Now()
		s.listAgain()
	}
	return nil
}

// tryFolder returns a channel to wait on if the caller's folder is tried, or else nil.
func (s *endpoint) tryFolder(c *call.Caller) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.takeSample(c) {
		return s.tried
	}
	return nil
}

// takeSample gives a server that could not be listed in an empty folder the
// caller's to try, and reports whether it did. It needs s.mu.
func (s *endpoint) takeSample(c *call.Caller) bool {
	if !s.perFolder || s.current || s.failure == nil {
		return false
	}
	folder, err := checkWorkspace(c.Workspace, s.pool.current.Load().config.Workspaces)
	if err != nil || folder == s.sample {
		return false
	}
	s.sample = folder
	if sl := s.slots[owner{}]; sl != nil {
		sl.retire() // it is the one that fails in the earlier folder
	}
	s.listAgain()
	return true
}

// listAgain needs s.mu.
func (s *endpoint) listAgain() {
	if sl := s.slots[owner{}]; sl != nil && sl.catalog != nil {
		signal(sl.changed)
	} else {
		signal(s.relist)
	}
}

// keepListed keeps the base catalog true. A remote server stays connected for
// that. A local one is started only when what it lists is unknown or in doubt.
func (s *endpoint) keepListed() {
	if s.personal {
		return
	}
	remote := s.remote
	s.mu.Lock()
	due := remote || !s.current
	s.mu.Unlock()
	for failures := 0; s.life.Err() == nil; {
		var again <-chan time.Time
		if due {
			if err := s.listOnce(remote); err == nil {
				failures = 0
			} else if failures++; failures == 1 && s.life.Err() == nil {
				s.rememberFailure()
			}
			if !s.perFolder || len(s.relist) == 0 { // else whoever brought a folder waits for the try in it
				s.noteAttempt()
			}
			switch {
			case remote:
				again = time.After(client.Backoff(max(failures-1, 0)))
			case failures > 0:
				// Each try costs a process, so a broken command is tried ever more rarely.
				again = time.After(time.Second << min(failures-1, 8))
			}
		}
		select {
		case <-s.life.Done():
		case <-again:
		case <-s.relist:
		}
		due = true
	}
}

// listOnce holds the gateway's own connection until it has listed, or for as
// long as it lasts.
func (s *endpoint) listOnce(stay bool) error {
	sl, err := s.lease(s.life, nil)
	if err != nil {
		return err
	}
	defer sl.release(nil)
	select {
	case <-sl.listed:
	case <-s.life.Done():
		return nil
	}
	s.noteAttempt()
	s.mu.Lock()
	err = sl.listErr
	if len(sl.users) == 0 && (!stay || err != nil) && sl.leases == 1 {
		sl.retire()
	}
	s.mu.Unlock()
	if stay && err == nil {
		<-sl.retired
	}
	return err
}

// rememberFailure notes that the server was tried, so that no later start waits for it.
func (s *endpoint) rememberFailure() {
	if s.listedFor(nil) == nil {
		s.remember(nil)
	}
}

func (s *endpoint) remember(c *catalog.Catalog) {
	saved := sql.Catalog{Server: s.key, Fingerprint: s.fingerprint, Body: []byte{}}
	if c != nil {
		saved.Body = c.Encode()
	}
	ctx := context.WithoutCancel(s.life)
	err := s.pool.room(ctx, len(saved.Body))
	if err == nil {
		err = s.pool.store.PutCatalog(ctx, saved)
	}
	if err != nil {
		slog.Warn("could not remember a catalog", "server", s.name, "error", err)
	}
}

// unlisted answers a call to a server whose tools were never listed.
func (s *endpoint) unlisted(ctx context.Context, c *call.Call) *call.Result {
	s.mu.Lock()
	failure := s.failure
	s.mu.Unlock()
	if is[*oauth.ConnectError](failure) || s.personal && !s.source(c.Caller.User).Connected(ctx) {
		if refusal := s.pool.askToConnect(ctx, c, ""); refusal != nil {
			return refusal
		}
		return call.Refuse(call.Unavailable, "The user is now connected to %q. Nothing was done yet: make the call again.", s.name)
	}
	return unavailable(c, cmp.Or[error](failure, errStarting))
}
