package limit

import (
	"sync"
	"time"

	"gatehouse/internal/config"
)

// The things that are counted in a period.
const (
	calls = iota
	failures
	tokens
	measures
)

var measureNames = [measures]string{"calls", "errors", "result tokens"}

func allowances(l *config.Limit) [measures]int { return [measures]int{l.Calls, l.Errors, l.Tokens} }

// key names a counter. What the limit does not count by is empty.
type key struct {
	Limit  string `json:"limit"`
	Period string `json:"period,omitzero"` // so that use under another period does not count
	User   string `json:"user,omitzero"`
	Server string `json:"server,omitzero"`
	Tool   string `json:"tool,omitzero"`
}

// counter is the use of one limit by one user, server or tool. Limiter.mu guards it, but for storing.
type counter struct {
	key     key
	windows [measures]window
	running int
	holders int // calls that will still add to it, and so keep it from being forgotten

	// Where users share the counter.
	runningBy map[string]int
	waiting   []*waiter
	recent    map[string]int // calls admitted since the period began
	began     time.Time
	claims    map[string]claim

	storing  sync.Mutex
	isStored bool
	ahead    [measures]int // how much more than its use is stored
	until    time.Time     // when that stops counting
}

// claim is calls that are kept for a user whom others' calls have crowded out.
type claim struct {
	calls int
	until time.Time
}

// waiter is a user with no call running, who gets the next free slot.
type waiter struct {
	user    string
	granted chan struct{}
}

func (c *counter) idle(now time.Time) bool {
	return c.holders == 0 && len(c.waiting) == 0 && c.windows[calls].used(now)+c.windows[failures].used(now)+c.windows[tokens].used(now) == 0
}

// keptFrom returns how many calls are kept for others than the user. It forgets claims that have lapsed.
func (c *counter) keptFrom(user string, now time.Time) (kept int) {
	for name, claim := range c.claims {
		if claim.until.Before(now) {
			delete(c.claims, name)
		} else {
			kept += claim.calls
		}
	}
	if c.claims[user].calls > 0 {
		return 0
	}
	return kept
}

// crowdedOut keeps one more call free for a user who was refused while under an
// even share. So a flood can empty a shared limit once, but not period after period.
func (c *counter) crowdedOut(l *config.Limit, user string, now time.Time) {
	if c.count(l, user, 0, now); c.recent[user] < c.share(l) && len(c.recent) > 1 {
		if c.claims == nil {
			c.claims = map[string]claim{}
		}
		// It lasts for one period after there is room again, but not for long if that is long.
		free := c.windows[calls].freeAt(l.Calls)
		if free.Before(now) {
			free = now
		}
		c.claims[user] = claim{min(c.claims[user].calls+1, c.share(l)), free.Add(min(expiry(l, now).Sub(now), time.Hour))}
	}
}

func (c *counter) share(l *config.Limit) int { return max(1, l.Calls/len(c.recent)) }

// count notes a user's calls on a shared counter. Their claim ends once they have had their share.
func (c *counter) count(l *config.Limit, user string, n int, now time.Time) {
	if c.recent == nil || !expiry(l, c.began).After(now) {
		// Those who were active still count among the sharers for one more period.
		active := map[string]int{}
		for name, used := range c.recent {
			if used > 0 {
				active[name] = 0
			}
		}
		c.recent, c.began = active, now
	}
	if c.recent[user] += n; c.recent[user] >= c.share(l) {
		delete(c.claims, user)
	}
}

// leave frees a user's slot, or hands it to the first who waits.
func (c *counter) leave(user string) {
	if c.runningBy[user]--; c.runningBy[user] == 0 {
		delete(c.runningBy, user)
	}
	if len(c.waiting) == 0 {
		c.running--
		return
	}
	next := c.waiting[0]
	c.waiting = c.waiting[1:]
	c.runningBy[next.user]++
	close(next.granted)
}
