package limit

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"gatehouse/internal/breaker"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// limited returns a function that starts a limiter on one store, as a gateway does after each crash.
func limited(t *testing.T, l config.Limit) (start func() (try func(user string) *call.Denial)) {
	records := must(sql.OpenRecords(t.Context(), filepath.Join(t.TempDir(), "db")))
	t.Cleanup(func() { _ = records.Close() })
	store, cfg := records.Tenant("t"), &config.Config{Quotas: []*config.Limit{&l}}
	l.Tools = "*"
	return func() func(string) *call.Denial {
		limiter := must(Open(t.Context(), store, must(breaker.Open(t.Context(), store, "t", nil)), func() *config.Config { return cfg }))
		path := limiter.Stage(func(context.Context, *call.Call) *call.Result { return &call.Result{Body: mcp.Object{}} })
		return func(user string) *call.Denial {
			return path(t.Context(), &call.Call{Caller: &call.Caller{User: user}, Target: call.Target{Server: "s", Exists: true}}).Denial
		}
	}
}

func TestNoPeriodHoldsMoreThanTheLimitWhateverCrashes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const allowed = 200
		start, r := limited(t, config.Limit{Per: []string{config.PerUser}, Calls: allowed, Every: time.Hour}), rand.New(rand.NewPCG(7, 8))
		try := start()
		var admitted []time.Time
		for range 1500 {
			if time.Sleep(time.Duration(r.ExpFloat64() * float64(8*time.Second))); r.IntN(100) == 0 {
				try = start()
			}
			if try("u") != nil {
				continue
			}
			admitted = append(admitted, time.Now())
			if n := len(admitted); n > allowed && time.Since(admitted[n-1-allowed]) < time.Hour {
				t.Fatalf("call %d is one too many for an hour", n)
			}
		}
		if len(admitted) < 3*allowed {
			t.Errorf("only %d calls in over three hours", len(admitted))
		}
	})
}

func TestARefusalSaysWhenATryWillSucceed(t *testing.T) {
	for _, l := range []config.Limit{{Every: time.Minute}, {Every: 48 * time.Hour}, {Calendar: config.Day}, {Calendar: config.Month}} {
		synctest.Test(t, func(t *testing.T) {
			l.Per, l.Calls = []string{config.PerUser}, 2
			try := limited(t, l)()
			for range 2 {
				time.Sleep(10500 * time.Millisecond)
				try("u")
			}
			wait := time.Duration(try("u").Extra.Int("retry_after")) * time.Second
			if time.Sleep(wait - time.Second); try("u") == nil {
				t.Errorf("%+v: admitted before %s", l, wait)
			}
			if time.Sleep(time.Second); try("u") != nil {
				t.Errorf("%+v: refused after %s", l, wait)
			}
		})
	}
}

func TestAFloodLeavesOthersTheirShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		try := limited(t, config.Limit{Per: []string{config.PerTenant}, Calls: 20, Every: time.Minute})()
		got := map[string]int{}
		for tick := range 6000 { // ten minutes, in which the quiet user tries 4 times in each
			for user, due := range map[string]bool{"flood": true, "quiet": tick%150 == 75} {
				if due && try(user) == nil {
					got[user]++
				}
			}
			time.Sleep(100 * time.Millisecond)
		}
		if got["quiet"] < 25 || got["flood"] < 100 || got["quiet"]+got["flood"] > 200 {
			t.Errorf("got %v", got)
		}
	})
}
