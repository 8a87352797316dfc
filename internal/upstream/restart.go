package upstream

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
)

// rememberUse is how long a conversation might rely on a server's state.
const rememberUse = 7 * 24 * time.Hour

// uses remembers who has had state in which server, across reloads and restarts.
type uses struct {
	mu   sync.Mutex
	last map[sql.Use]time.Time
}

func (u *uses) load(ctx context.Context, store *sql.Tenant) error {
	cutoff := time.Now().Add(-rememberUse)
	stored, err := store.Uses(ctx, cutoff)
	u.last = map[sql.Use]time.Time{}
	for _, use := range stored {
		u.last[use] = time.Now()
	}
	return err
}

// add reports whether the use was known, and whether old ones were just dropped.
func (u *uses) add(use sql.Use) (known, pruned bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	_, known = u.last[use]
	u.last[use] = time.Now()
	if pruned = !known && len(u.last)%256 == 1; pruned {
		maps.DeleteFunc(u.last, func(_ sql.Use, t time.Time) bool { return time.Since(t) > rememberUse })
	}
	return known, pruned
}

// noteUse finds out, on a user's first call to a connection, whether it
// replaces one that they used before.
func (sl *slot) noteUse(ctx context.Context, c *call.Caller) {
	if sl.conn.Stateless() {
		return
	}
	s := sl.endpoint
	s.mu.Lock()
	if _, seen := sl.users[c.User]; seen {
		s.mu.Unlock()
		return
	}
	use := sql.Use{Server: s.name, User: c.User, Instance: sl.owner.instance + sl.owner.workspace}
	known, pruned := s.pool.uses.add(use)
	sl.users[c.User] = known
	s.mu.Unlock()

	ctx = context.WithoutCancel(ctx)
	err := s.pool.store.PutUse(ctx, use, time.Now())
	if err == nil && pruned {
		err = s.pool.store.ForgetUses(ctx, time.Now().Add(-rememberUse))
	}
	if err != nil {
		slog.Warn("could not remember the use of a server", "server", s.name, "error", err)
	}
}

// noteRestart tells the model, once, that what it left in the server is gone.
func (sl *slot) noteRestart(c *call.Call, res *call.Result) {
	if sl.conn.Stateless() {
		return
	}
	sl.endpoint.mu.Lock()
	due := sl.users[c.Caller.User]
	if due {
		sl.users[c.Caller.User] = false
	}
	sl.endpoint.mu.Unlock()
	if !due {
		return
	}
	res.Note(fmt.Sprintf("Note from the gateway: the server %q was restarted before this call, so its state is new. "+
		"Anything that earlier calls left in its memory, such as open pages or sessions, is gone.", c.Target.Server), "gatehouse/restarted", mcp.Raw("true"))
}
