package oauth

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/oauth/oauthtest"
)

func connected(t *testing.T) *rig {
	r := newRig(t, config.SignIn{Personal: true})
	r.connect("ana")
	r.is("change", <-r.changes, "s ana true")
	return r
}

// stall holds token requests until release is called, and reports the first.
func (r *rig) stall() (arrived chan struct{}, release func()) {
	arrived, gate := make(chan struct{}), make(chan struct{})
	report := sync.OnceFunc(func() { close(arrived) })
	r.issuer.Set(oauthtest.Settings{OnToken: func() { report(); <-gate }})
	return arrived, func() { close(gate) }
}

func TestManyCallsMeetAnExpiredRotatingTokenAndShareOneRefresh(t *testing.T) {
	for name, expire := range map[string]func(*rig){
		"by the clock":  func(r *rig) { r.pass(2 * time.Hour) },
		"by the server": func(r *rig) { r.issuer.Expire() },
	} {
		t.Run(name, func(t *testing.T) {
			r := connected(t)
			for round := 1; round <= 2; round++ {
				expire(r)
				var calls sync.WaitGroup
				for range 50 {
					calls.Go(func() { r.is("call", r.call("ana"), "ana") })
				}
				calls.Wait()
				r.is("refreshes", r.count("refresh_token"), round)
			}
		})
	}
}

func TestARefreshOutlivesItsCallerAndIsStored(t *testing.T) {
	r := connected(t)
	r.pass(2 * time.Hour)
	arrived, release := r.stall()
	ctx, hangUp := context.WithCancel(t.Context())
	go func() { <-arrived; hangUp() }()
	_, _, err := r.source("ana").Header(ctx)
	r.is("error", err, context.Canceled)
	release()
	r.settle("ana")
	r.restart()
	r.is("call", r.call("ana"), "ana")
	r.is("refreshes", r.count("refresh_token"), 1)
}

func TestATokenAboutToExpireIsRenewedWithoutDelayingCalls(t *testing.T) {
	r := connected(t)
	r.pass(time.Hour - 50*time.Second)
	arrived, release := r.stall()
	r.is("call", r.call("ana"), "ana")
	<-arrived
	release()
	r.settle("ana")
	r.issuer.Set(oauthtest.Settings{Fault: http.StatusBadGateway})
	r.pass(time.Minute)
	r.is("call after the first token's end", r.call("ana"), "ana")
}

func TestAGoodTokenCostsNoAllocation(t *testing.T) {
	r := connected(t)
	s, ctx := r.source("ana"), t.Context()
	r.is("allocations", testing.AllocsPerRun(1000, func() { _, _, _ = s.Header(ctx) }), 0.0)
}

func TestARotatedTokenThatCannotBeStoredIsUsedAndStoredLater(t *testing.T) {
	r := connected(t)
	r.vault.full.Store(true)
	r.pass(2 * time.Hour)
	r.is("call with a full disk", r.call("ana"), "ana")
	r.vault.full.Store(false)
	r.pass(pause)
	r.is("later call", r.call("ana"), "ana")
	r.settle("ana")
	r.is("refreshes", r.count("refresh_token"), 1)
	r.restart()
	r.pass(2 * time.Hour)
	r.is("call after a restart", r.call("ana"), "ana")
}

func TestAFaultSignsNobodyOut(t *testing.T) {
	r := connected(t)
	for _, fault := range []int{oauthtest.Hangup, 500, 503, 429} {
		r.issuer.Set(oauthtest.Settings{Fault: fault})
		r.pass(2 * time.Hour)
		r.is("call", r.call("ana"), "fault")
		r.is("connected", r.source("ana").Connected(t.Context()), true)
		r.issuer.Set(oauthtest.Settings{})
		r.is("call afterwards", r.call("ana"), "ana")
	}
	r.is("changes", len(r.changes), 0)
}

func TestWhatSignsSomeoneOut(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"invalid_grant":            func(r *rig) { r.issuer.Revoke() },
		"a forgotten registration": func(r *rig) { r.issuer.Expire(); r.issuer.ForgetClients() },
		"another issuer":           func(r *rig) { r.resource.Set(oauthtest.Demands{Issuer: oauthtest.NewIssuer(r)}) },
		"no refresh token": func(r *rig) {
			r.issuer.Set(oauthtest.Settings{NoRefresh: true})
			r.connect("ana")
			<-r.changes
			r.issuer.Expire()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := connected(t)
			end(r)
			r.is("call", r.call("ana"), "connect")
			r.is("change", <-r.changes, "s ana false")
			r.restart()
			r.is("connected", r.source("ana").Connected(t.Context()), false)
			r.connect("ana")
			r.is("call after connecting again", r.call("ana"), "ana")
		})
	}
}

func TestDisconnectingWinsOverARefresh(t *testing.T) {
	r := connected(t)
	r.issuer.Set(oauthtest.Settings{Metadata: map[string]any{"revocation_endpoint": nil}})
	r.connect("ana")
	r.pass(2 * time.Hour)
	arrived, release := r.stall()
	result := make(chan string)
	go func() { result <- r.call("ana") }()
	<-arrived
	r.is("error", r.source("ana").Disconnect(t.Context()), nil)
	release()
	r.is("call", <-result, "connect")
	r.restart()
	r.is("connected", r.source("ana").Connected(t.Context()), false)
}

func TestAServerThatRefusesEveryTokenCausesFewRefreshes(t *testing.T) {
	r := connected(t)
	s, frozen := r.source("ana"), time.Now()
	r.office.clock = func() time.Time { return frozen }
	var err error
	for range 10 {
		_, sent, _ := s.Header(t.Context())
		err = s.Rejected(t.Context(), sent, http.StatusUnauthorized, nil)
	}
	_, asksForAPerson := errors.AsType[*ConnectError](err)
	r.is("asks for a person", asksForAPerson, true)
	r.is("refreshes", r.count("refresh_token"), 2)
	r.is("call once it takes them again", r.call("ana"), "ana")
}
