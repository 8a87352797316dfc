package limit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

// admit counts the call against all of its limits, or against none.
func (l *Limiter) admit(ctx context.Context, c *call.Call, tickets []ticket) *call.Result {
	user := c.Caller.User
	l.mu.Lock()
	passed, refusal := l.check(user, tickets)
	for i := 0; i < len(tickets) && refusal == nil; i++ {
		if t := &tickets[i]; !l.takeSlot(ctx, user, t) {
			passed, refusal = t, call.Refuse(call.RateLimited, "The limit %q allows %d calls at a time, and that many are running. Nothing was done.",
				t.limit.Name, t.limit.Concurrent).RetryAfter(time.Second)
		}
	}
	if refusal == nil { // again, since taking a slot may have waited
		passed, refusal = l.check(user, tickets)
	}
	now := time.Now()
	for i := 0; i < len(tickets) && refusal == nil; i++ {
		if t := &tickets[i]; t.limit.Calls > 0 {
			if t.charge(calls, 1, now); t.shared() {
				t.count(t.limit, user, 1, now)
			}
		}
	}
	l.mu.Unlock()
	if refusal != nil {
		c.Rule = fmt.Sprintf("limit %q", passed.limit.Name)
		if passed.limit.Suspend {
			return l.suspend(ctx, c, passed)
		}
		return refusal.With("limit", mcp.Quote(passed.limit.Name))
	}
	if err := l.store(ctx, tickets); err != nil {
		return call.Refuse(call.Unavailable, "The gateway cannot store the use of a limit, so nothing was done. Tell the user.").Because(err)
	}
	return nil
}

// check returns the limit that is used up for longest, if any is. It needs l.mu.
func (l *Limiter) check(user string, tickets []ticket) (passed *ticket, refusal *call.Result) {
	now := time.Now()
	var latest time.Time
	for i := range tickets {
		t := &tickets[i]
		for measure, allowed := range allowances(t.limit) {
			kept := 0
			if measure == calls && len(t.claims) > 0 {
				kept = min(t.keptFrom(user, now), allowed/2)
			}
			// What is read of a stored result was counted when it was stored.
			if allowed == 0 || measure == tokens && t.rereads || t.windows[measure].used(now)+kept < allowed {
				continue
			}
			if measure == calls && t.shared() {
				t.crowdedOut(t.limit, user, now)
			}
			if free := t.windows[measure].freeAt(allowed - kept); refusal == nil || free.After(latest) || t.limit.Suspend {
				latest, passed, refusal = free, t, usedUp(t.limit, measure).RetryAfter(free.Sub(now))
			}
			if t.limit.Suspend {
				return passed, refusal
			}
		}
	}
	return passed, refusal
}

func usedUp(l *config.Limit, measure int) *call.Result {
	code, period := call.RateLimited, "every "+l.Every.String()
	if l.Calendar != "" {
		period = "a " + l.Calendar
	}
	if l.Calendar != "" || l.Every >= 24*time.Hour {
		code = call.QuotaExceeded
	}
	return call.Refuse(code, "The limit %q allows %d %s %s, and they are used up. Nothing was done.", l.Name, allowances(l)[measure], measureNames[measure], period)
}

// takeSlot needs l.mu, which it lets go of while it waits.
func (l *Limiter) takeSlot(ctx context.Context, user string, t *ticket) bool {
	held, _ := ctx.Value(heldKey{}).([]ticket)
	if t.limit.Concurrent == 0 || slices.ContainsFunc(held, func(parent ticket) bool { return parent.counter == t.counter }) {
		return true
	}
	if t.slot = t.running < t.limit.Concurrent; t.slot {
		t.running++
		t.runningBy[user]++
		return true
	}
	if t.runningBy[user] > 0 || t.limit.Suspend || slices.ContainsFunc(t.waiting, func(w *waiter) bool { return w.user == user }) {
		return false
	}
	w := &waiter{user, make(chan struct{})}
	t.waiting = append(t.waiting, w)
	l.mu.Unlock()
	select {
	case <-w.granted:
	case <-time.After(waitForSlot):
	case <-ctx.Done():
	}
	l.mu.Lock()
	i := slices.Index(t.waiting, w)
	if t.slot = i < 0; !t.slot {
		t.waiting = slices.Delete(t.waiting, i, i+1)
	}
	return t.slot
}
