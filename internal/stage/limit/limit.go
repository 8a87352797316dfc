// Package limit holds callers to the config's limit blocks.
package limit

import (
	"context"
	"slices"
	"sync"
	"time"

	"gatehouse/internal/breaker"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/search"
	"gatehouse/internal/store/sql"
)

// Limiter holds one tenant's counters. They outlast a reload.
type Limiter struct {
	config func() *config.Config
	board  *breaker.Board
	shelf  sql.Shelf

	mu       sync.Mutex
	counters map[key]*counter
}

// ticket is one call's part in one limit.
type ticket struct {
	*counter
	limit   *config.Limit
	rereads bool
	slot    bool // it holds one of the concurrent
}

func (t *ticket) shared() bool { return t.key.User == "" }

// waitForSlot bounds how long a user with no call running waits while others hold every slot.
const waitForSlot = 10 * time.Second

type heldKey struct{}

// Stage refuses a call that would pass a limit, and counts any other.
func (l *Limiter) Stage(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) *call.Result {
		limits := l.config().Quotas
		if len(limits) == 0 && l.board.Empty() || !c.Target.Exists || c.Method == mcp.Complete {
			return next(ctx, c)
		}
		if refusal := l.suspended(c); refusal != nil {
			return refusal
		}
		tickets := l.ticketsFor(c, limits)
		if tickets == nil {
			return next(ctx, c)
		}
		defer l.release(c, tickets)
		if refusal := l.admit(ctx, c, tickets); refusal != nil {
			return refusal
		}
		if c.Target.Server == "" { // its code may make calls, which use its slots
			ctx = context.WithValue(ctx, heldKey{}, tickets)
		}
		res := next(ctx, c)
		l.settle(ctx, tickets, res)
		return res
	}
}

func binds(limit *config.Limit, c *call.Call) bool {
	name := c.Target.Full
	if c.Target.Kind != mcp.Tools {
		name = c.Target.Server + config.Separator + c.Target.Name
	}
	return limit.Tools.Match(name) && (c.Target.Lent || !limit.OnlyLent) &&
		(len(limit.Roles) == 0 || slices.ContainsFunc(limit.Roles, func(role string) bool { return slices.Contains(c.Caller.Bound, role) }))
}

func (l *Limiter) ticketsFor(c *call.Call, limits []*config.Limit) (tickets []ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, limit := range limits {
		if !binds(limit, c) {
			continue
		}
		k := key{Limit: limit.Name, Period: limit.Calendar + limit.Every.String()}
		for _, per := range limit.Per {
			switch {
			case per == config.PerUser:
				k.User = c.Caller.User
			case per == config.PerTool && c.Target.Kind == mcp.Tools:
				k.Tool = c.Target.Full
			case per != config.PerTenant: // a caller can make up any number of URIs, so they share a counter
				k.Server = c.Target.Server
			}
		}
		if l.counters[k] == nil {
			l.counters[k] = &counter{key: k, runningBy: map[string]int{}}
		}
		l.counters[k].holders++
		tickets = append(tickets, ticket{counter: l.counters[k], limit: limit, rereads: c.Target.Full == config.ReadResult})
	}
	return tickets
}

func (l *Limiter) release(c *call.Call, tickets []ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range tickets {
		if t.holders--; t.slot {
			t.leave(c.Caller.User)
		}
	}
}

// settle counts what is known only once the call has ended.
func (l *Limiter) settle(ctx context.Context, tickets []ticket, res *call.Result) {
	var used [measures]int
	if slices.ContainsFunc(tickets, func(t ticket) bool { return t.limit.Tokens > 0 && !t.rereads }) {
		used[tokens] = tokensIn(res.Body)
	}
	if res.Failed() && ctx.Err() == nil && (res.Denial == nil || !res.Denial.Unsent) { // an outage is not the caller's doing
		used[failures] = 1
	}
	if used == [measures]int{} {
		return
	}
	now := time.Now()
	l.mu.Lock()
	for i := range tickets {
		for measure, allowed := range allowances(tickets[i].limit) {
			if allowed > 0 && used[measure] > 0 {
				tickets[i].charge(measure, used[measure], now)
			}
		}
	}
	l.mu.Unlock()
	_ = l.store(ctx, tickets) // the next call tries again, and is refused if that fails
}

// tokensIn estimates what a result costs a model, which reads its text or else its structured copy.
func tokensIn(body mcp.Object) (n int) {
	for _, field := range []string{"content", "contents", "messages"} {
		for _, raw := range body.Array(field) {
			block := mcp.AsObject(raw)
			for _, holder := range []mcp.Object{block, block.Object("resource"), block.Object("content")} {
				n += search.EstimateTokens([]byte(holder.Text("text")))
			}
		}
	}
	return max(n, search.EstimateTokens(body.Get("structuredContent")))
}
