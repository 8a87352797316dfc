package limit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/breaker"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
)

// A counter whose period is long is stored before a call goes on, with a
// hundredth of its allowance added, which the next calls then use up without a
// write. So a crash can cost that hundredth, and never gives any back.
const (
	longPeriod = time.Hour
	aheadShare = 100
)

func isLong(l *config.Limit) bool { return l.Calendar != "" || l.Every >= longPeriod }

// Open loads the stored counters.
func Open(ctx context.Context, store *sql.Tenant, board *breaker.Board, cfg func() *config.Config) (*Limiter, error) {
	l := &Limiter{config: cfg, board: board, shelf: store.Counters(), counters: map[key]*counter{}}
	stored, err := l.shelf.All(ctx)
	for name, body := range stored {
		c := &counter{runningBy: map[string]int{}, isStored: true}
		err = errors.Join(err, json.Unmarshal([]byte(name), &c.key), json.Unmarshal(body, &c.windows))
		for i := range c.windows {
			for _, b := range c.windows[i].Buckets {
				c.windows[i].total += b.Used
			}
		}
		l.counters[c.key] = c
	}
	if err != nil {
		return nil, fmt.Errorf("load the use of limits: %w", err)
	}
	return l, nil
}

func (c *counter) name() string { return string(mcp.Marshal(c.key)) }

// charge needs Limiter.mu.
func (t *ticket) charge(measure, n int, now time.Time) {
	until := expiry(t.limit, now)
	if t.windows[measure].add(n, until); !until.Equal(t.until) { // what is stored ahead would stop counting too soon
		t.until = until
		for i := range t.ahead {
			t.ahead[i] = min(0, t.ahead[i])
		}
	}
	t.ahead[measure] -= n
}

func (l *Limiter) store(ctx context.Context, tickets []ticket) (err error) {
	for i := range tickets {
		if t := &tickets[i]; isLong(t.limit) {
			err = errors.Join(err, l.write(ctx, t.counter, allowances(t.limit), false))
		}
	}
	return err
}

// write stores a counter if it is ahead of its stored copy, or in any case if exact.
func (l *Limiter) write(ctx context.Context, c *counter, allowed [measures]int, exact bool) error {
	c.storing.Lock()
	defer c.storing.Unlock()
	l.mu.Lock()
	due, windows := exact || slices.Min(c.ahead[:]) < 0, c.windows
	var gain [measures]int
	for i := 0; i < measures && due; i++ {
		windows[i].Buckets, gain[i] = slices.Clone(windows[i].Buckets), allowed[i]/aheadShare-c.ahead[i]
		windows[i].add(allowed[i]/aheadShare, c.until)
	}
	until := c.until
	l.mu.Unlock()
	if !due {
		return nil
	}
	if err := l.shelf.Put(ctx, c.name(), mcp.Marshal(windows)); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range gain {
		if c.until.Equal(until) {
			c.ahead[i] += gain[i]
		}
	}
	c.isStored = true
	return nil
}

// Tidy forgets the counters that hold nothing.
func (l *Limiter) Tidy(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for k, c := range l.counters {
		// Under the lock, so that a new counter's row cannot be the one to go.
		if c.keptFrom("", time.Now()); c.idle(time.Now()) && len(c.claims) == 0 && (!c.isStored || l.shelf.Delete(ctx, c.name()) == nil) {
			delete(l.counters, k)
		}
	}
}

// Close stores the exact use. No call may be under way.
func (l *Limiter) Close() (err error) {
	var inexact []*counter
	l.mu.Lock()
	for _, c := range l.counters {
		if c.isStored && c.ahead != [measures]int{} {
			inexact = append(inexact, c)
		}
	}
	l.mu.Unlock()
	for _, c := range inexact {
		err = errors.Join(err, l.write(context.Background(), c, [measures]int{}, true))
	}
	return err
}
