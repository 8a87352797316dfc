package cache

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

func TestNothingIsCachedWhileAnUnansweredWriteMayBeRunning(t *testing.T) {
	answer := &call.Result{Body: mcp.Object{}}
	for name, test := range map[string]struct {
		res        *call.Result
		unanswered bool
		reads      int // that reach the server, of two
	}{
		"answered":            {answer, false, 1},
		"never sent":          {call.Refuse(call.Unavailable, ""), false, 1},
		"lost":                {call.Deny(call.OutcomeUnknown, ""), false, 2},
		"answered on a retry": {answer, true, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg, reads := new(config.Config), 0
			cfg.Limits.Cache = 1 << 20
			path := New(func() *config.Config { return cfg }).Stage(func(_ context.Context, c *call.Call) *call.Result {
				if c.Target.Changes() {
					c.Unanswered = test.unanswered
					return test.res
				}
				reads++
				return answer
			})
			send := func(b config.Behavior) {
				path(t.Context(), &call.Call{Caller: new(call.Caller), Target: call.Target{Server: "s", Exists: true, Behavior: b}})
			}
			readTwice := func() int {
				reads = 0
				for range 2 {
					send(config.Behavior{Risk: config.RiskRead, Cache: time.Hour})
				}
				return reads
			}
			send(config.Behavior{Risk: config.RiskWrite, Timeout: time.Minute})
			time.Sleep(3*time.Minute - time.Second)
			if got := readTwice(); got != test.reads {
				t.Errorf("%s: %d reads within the lease", name, got)
			}
			time.Sleep(2 * time.Second)
			if got := readTwice(); got != test.reads-1 {
				t.Errorf("%s: %d reads after the lease", name, got)
			}
		})
	}
}
