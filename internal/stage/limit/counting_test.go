package limit

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gatehouse/internal/breaker"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
)

// admitting returns a function that tries a call which would end in res. The limit may be changed between calls, as by a reload.
func admitting(t *testing.T, l *config.Limit) func(user, tool string, res *call.Result) bool {
	records := must(sql.OpenRecords(t.Context(), filepath.Join(t.TempDir(), "db")))
	t.Cleanup(func() { _ = records.Close() })
	store, cfg := records.Tenant("t"), &config.Config{Quotas: []*config.Limit{l}}
	l.Tools, l.Per = "*", []string{config.PerTenant}
	limiter := must(Open(t.Context(), store, must(breaker.Open(t.Context(), store, "t", nil)), func() *config.Config { return cfg }))
	return func(user, tool string, res *call.Result) bool {
		c := &call.Call{Caller: &call.Caller{User: user}, Target: call.Target{Kind: mcp.Tools, Full: tool, Exists: true}}
		return limiter.Stage(func(context.Context, *call.Call) *call.Result { return res })(t.Context(), c) == res
	}
}

func words(n int) *call.Result {
	return &call.Result{Body: mcp.Object{{Name: "content", Value: mcp.Array([]mcp.Raw{mcp.TextContent(strings.Repeat("hello ", n))})}}}
}

func TestUseUnderAnotherPeriodDoesNotCount(t *testing.T) {
	l := &config.Limit{Calls: 1, Calendar: config.Month}
	admits := admitting(t, l)
	admits("u", "t", words(1))
	if l.Calendar, l.Every = "", 30*time.Minute; !admits("u", "t", words(1)) || admits("u", "t", words(1)) {
		t.Error("the new period does not admit exactly one call")
	}
}

func TestACallThatWasNeverSentIsNotAnError(t *testing.T) {
	admits := admitting(t, &config.Limit{Errors: 1, Every: 30 * time.Minute})
	if !admits("u", "t", call.Refuse(call.Unavailable, "")) || !admits("u", "t", call.Deny(call.Timeout, "")) || admits("u", "t", words(1)) {
		t.Error("the timeout, and only that, should have used up the limit")
	}
}

func TestAStoredResultIsCountedOnce(t *testing.T) {
	admits := admitting(t, &config.Limit{Tokens: 100, Every: 30 * time.Minute})
	for i, tool := range []string{config.ReadResult, "t", config.ReadResult} {
		if !admits("u", tool, words(500)) {
			t.Errorf("call %d, to %s, is refused", i, tool)
		}
	}
	if admits("u", "t", words(1)) {
		t.Error("the tool's own result was not counted")
	}
}

func TestClaimsOfUsersWhoLeftKeepAtMostHalf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admits := admitting(t, &config.Limit{Calls: 10, Every: time.Minute})
		flood := func() (admitted int) {
			for admits("busy", "t", words(1)) {
				admitted++
			}
			return admitted
		}
		flood()
		for i := range 30 {
			admits(fmt.Sprint("u", i), "t", words(1))
		}
		time.Sleep(70 * time.Second)
		if got := flood(); got < 5 || got == 10 {
			t.Errorf("%d calls beside the claims", got)
		}
		time.Sleep(3 * time.Minute)
		if got := flood(); got != 10 {
			t.Errorf("%d calls once the claims have lapsed", got)
		}
	})
}
