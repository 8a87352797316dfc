package upstream

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"gatehouse/internal/breaker"
	"gatehouse/internal/call"
)

// scorecard is how the latest calls to a version went.
type scorecard struct {
	mu     sync.Mutex
	calls  int64
	latest [200]outcome
}

type outcome struct {
	took         time.Duration
	failed, lost bool // lost: the server gave no answer at all
}

// Score sums up a version's latest calls.
type Score struct {
	Calls   int64   `json:"calls" doc:"Since the version was configured. The other figures are of the latest 200."`
	Success float64 `json:"success_rate"`
	P50     float64 `json:"p50_ms"`
	P99     float64 `json:"p99_ms"`

	n, failed, lost float64
}

func (s *scorecard) add(o outcome) (calls int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest[s.calls%int64(len(s.latest))] = o
	s.calls++
	return s.calls
}

func (s *scorecard) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = 0
}

func (s *scorecard) sum() (score Score) {
	s.mu.Lock()
	latest, calls := s.latest, s.calls
	s.mu.Unlock()
	var times []time.Duration
	for _, o := range latest[:min(calls, int64(len(latest)))] {
		if times = append(times, o.took); o.failed {
			score.failed++
		}
		if o.lost {
			score.lost++
		}
	}
	if calls > 0 {
		slices.Sort(times)
		quantile := func(percent int) float64 { return float64(times[(len(times)-1)*percent/100].Microseconds()) / 1000 }
		score.Calls, score.n, score.P50, score.P99 = calls, float64(len(times)), quantile(50), quantile(99)
		score.Success = 1 - score.failed/score.n
	}
	return score
}

// enoughCalls is how many a version must have had before it is judged, or judged against.
const enoughCalls = 20

// worseThan says how a canary is clearly worse than the stable version, or returns "".
func (s Score) worseThan(stable Score) string {
	rate, stableRate := 1-s.Success, 1-stable.Success
	pooled := (s.failed + stable.failed) / (s.n + stable.n)
	switch {
	case s.n < enoughCalls:
	case stable.n < enoughCalls: // a tool's errors may be the caller's, but silence is not
		if s.lost >= s.n/2 {
			return fmt.Sprintf("%.0f of its last %.0f calls got no answer", s.lost, s.n)
		}
	// Four standard errors, since the test is made again and again.
	case rate-stableRate >= max(0.1, 4*math.Sqrt(pooled*(1-pooled)*(1/s.n+1/stable.n))):
		return fmt.Sprintf("%.0f%% of its calls fail, against %.0f%%", 100*rate, 100*stableRate)
	case s.P50 > 5*stable.P50 && s.P50 > stable.P99+250:
		return fmt.Sprintf("its median call takes %.0f ms, against %.0f", s.P50, stable.P50)
	}
	return ""
}

func (v *version) outName() string { return v.id + "/canary" }

// serves reports whether users may be put on the version. A canary that has never been listed has no tools to give them.
func (v *version) serves() bool { return !v.isOut() && (v.endpoints[0].personal || v.listed() != nil) }

func (v *version) isOut() bool {
	board := v.service.pool.board
	if board.Empty() || v == v.service.versions[0] {
		return false
	}
	_, out := board.Get(v.outName())
	return out
}

// note scores a call, of a cancelled one only its time, and takes the version out if it is clearly worse than the stable one.
func (v *version) note(ctx context.Context, res *call.Result, took time.Duration) {
	sv := v.service
	if calls := v.score.add(outcome{took, res.Failed() && ctx.Err() == nil, res.Denial != nil && ctx.Err() == nil}); calls%5 != 0 || v == sv.versions[0] || v.isOut() {
		return
	}
	if why := v.score.sum().worseThan(sv.versions[0].score.sum()); why != "" {
		sv.pool.board.Trip(ctx, breaker.Stop{Name: v.outName(), Kind: "version", Subject: sv.Name, Reason: why})
		sv.pool.observe(Event{Server: sv.Name})
	}
}
