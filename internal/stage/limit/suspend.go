package limit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gatehouse/internal/breaker"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

// stopFor names whoever passed a limit: its user if it counts by user, and so on.
func stopFor(k key) breaker.Stop {
	s := breaker.Stop{Kind: "tenant", Subject: k.Limit, Limit: k.Limit}
	switch {
	case k.User != "":
		s.Kind, s.Subject = "user", k.User
	case k.Tool != "":
		s.Kind, s.Subject = "tool", k.Tool
	case k.Server != "":
		s.Kind, s.Subject = "server", k.Server
	}
	s.Name = s.Kind + ":" + s.Subject
	return s
}

func (l *Limiter) suspend(ctx context.Context, c *call.Call, t *ticket) *call.Result {
	s := stopFor(t.key)
	s.Reason = fmt.Sprintf("a call of %s to %s passed the limit %q", c.Caller.User, c.Target.Full, t.limit.Name)
	l.board.Trip(ctx, s)
	return stopped(s)
}

func stopped(s breaker.Stop) *call.Result {
	return call.Refuse(call.CircuitOpen, "The %s is suspended for passing the limit %q, so nothing was done. "+
		"Stop, and tell the user that an admin must run `gatehouse breaker reset %s`.", s.Kind, s.Limit, s.Subject).With("limit", mcp.Quote(s.Limit))
}

// suspended refuses the call if its user, server or tool is stopped. A tenant is stopped only from what its limit covers.
func (l *Limiter) suspended(c *call.Call) *call.Result {
	if l.board.Empty() || c.Target.Full == "gateway_status" {
		return nil
	}
	keys := []key{{User: c.Caller.User}, {Tool: c.Target.Full}, {Server: c.Target.Server}}
	for _, limit := range l.config().Quotas {
		if limit.Suspend && slices.Contains(limit.Per, config.PerTenant) && binds(limit, c) {
			keys = append(keys, key{Limit: limit.Name})
		}
	}
	for _, k := range keys {
		if s, ok := l.board.Get(stopFor(k).Name); ok {
			c.Rule = fmt.Sprintf("limit %q", s.Limit)
			return stopped(s)
		}
	}
	return nil
}

// Reset empties the counters behind a stop, so that the next call does not trip it again.
func (l *Limiter) Reset(ctx context.Context, s breaker.Stop) (err error) {
	var emptied []*counter
	l.mu.Lock()
	for k, c := range l.counters {
		if k.Limit == s.Limit && stopFor(k).Name == s.Name {
			c.windows, c.ahead, emptied = [measures]window{}, [measures]int{}, append(emptied, c)
		}
	}
	l.mu.Unlock()
	for _, c := range emptied {
		err = errors.Join(err, l.shelf.Delete(ctx, c.name()))
	}
	return err
}
