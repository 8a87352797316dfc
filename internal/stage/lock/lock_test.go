package lock

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

func lockedCall(t *testing.T) *call.Call { return callLockedBy(t, "true") }

func callLockedBy(t *testing.T, key string) *call.Call {
	cfg, err := config.Load(config.Source{Files: []config.File{{Text: "server \"s\" {\nurl = \"http://s\"\ntool \"t\" { lock = " + key + " }\n}"}}})
	if err != nil {
		t.Fatal(err)
	}
	return &call.Call{Target: call.Target{Server: "s", Exists: true, Behavior: cfg.Servers[0].Behavior("t", false, false)}}
}

func TestCallsRunInOrderHoweverLongTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		var order []int
		var calls sync.WaitGroup
		for i := range 8 {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			calls.Go(func() {
				table.Stage(func(context.Context, *call.Call) *call.Result {
					order = append(order, i)
					time.Sleep(50 * time.Second)
					return &call.Result{Body: mcp.Object{}}
				})(ctx, lockedCall(t))
			})
			if synctest.Wait(); i == 3 {
				cancel()
			}
		}
		if calls.Wait(); fmt.Sprint(order) != "[0 1 2 4 5 6 7]" || len(table.held) > 0 {
			t.Errorf("got %v, and %d locks are left", order, len(table.held))
		}
	})
}

func TestOnlyAnUnknownOutcomeKeepsTheLockForItsLease(t *testing.T) {
	for res, want := range map[*call.Result]time.Duration{
		call.Deny(call.OutcomeUnknown, ""): 3 * time.Minute, call.Deny(call.Cancelled, ""): 3 * time.Minute,
		call.Refuse(call.Unavailable, ""): 0, {Error: &mcp.Error{}}: 0,
	} {
		synctest.Test(t, func(t *testing.T) {
			var table Table
			start := time.Now()
			table.Stage(func(context.Context, *call.Call) *call.Result { return res })(t.Context(), lockedCall(t))
			next := table.Stage(func(context.Context, *call.Call) *call.Result { return &call.Result{Body: mcp.Object{}} })
			for next(t.Context(), lockedCall(t)).Denial != nil {
				time.Sleep(time.Second)
			}
			if time.Since(start) != want || table.Expired("s") != int(want/(3*time.Minute)) {
				t.Errorf("%+v: held for %s", res.Denial, time.Since(start))
			}
		})
	}
}

func TestACallerCannotOptOutOfALock(t *testing.T) {
	for key, want := range map[string]int{"args.id": 1, `user.name == "nobody"`: 0} {
		c := callLockedBy(t, key)
		c.Caller = &call.Caller{Facts: map[string]any{"name": "ana"}}
		c.Params = mcp.Object{{Name: "arguments", Value: mcp.Raw(`{"id":false}`)}}
		var table Table
		held := -1
		table.Stage(func(context.Context, *call.Call) *call.Result {
			held = len(table.held)
			return &call.Result{Body: mcp.Object{}}
		})(t.Context(), c)
		if held != want {
			t.Errorf("lock = %s: %d locks were held", key, held)
		}
	}
}
