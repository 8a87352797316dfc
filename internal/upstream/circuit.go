package upstream

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/failsafe-go/failsafe-go/circuitbreaker"

	"gatehouse/internal/breaker"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
)

// circuit is the breaker of one endpoint, for those who reach it the same way.
// Users with a credential or a process of their own each have one.
type circuit struct {
	circuitbreaker.CircuitBreaker[any]
	settings config.Breaker
	endpoint *endpoint
	name     string
}

func (s *endpoint) circuitFor(c *call.Caller) *circuit {
	user, settings := "", s.service.Load().Breaker
	if in := s.configured.SignIn; in != nil && in.Personal {
		user = c.User
	} else if !s.remote {
		user = s.ownerOf(c).user
	}
	known, _ := s.circuits.Load(user)
	if b, ok := known.(*circuit); ok && b.settings == settings {
		return b
	}
	b := &circuit{settings: settings, endpoint: s, name: s.breakerName()}
	if user != "" {
		b.name += "/" + user
	}
	b.CircuitBreaker = circuitbreaker.NewBuilder[any]().
		WithFailureThresholdRatio(uint(settings.Failures), uint(settings.Window)).WithSuccessThreshold(1).WithDelay(settings.Cooldown).
		OnStateChanged(b.log).Build()
	if known != nil {
		s.circuits.CompareAndDelete(user, known)
	}
	known, _ = s.circuits.LoadOrStore(user, b)
	return known.(*circuit)
}

// breakerName follows an endpoint's URL, and not its place in a list that may be reordered.
func (s *endpoint) breakerName() string {
	v := s.service.Load().version(s.version)
	if u, err := url.Parse(s.url); err == nil && len(v.Endpoints) > 1 {
		return fmt.Sprintf("%s/%s/%.2x", v.id, u.Host, sha256.Sum256([]byte(s.url)))
	}
	return v.id
}

func (b *circuit) log(e circuitbreaker.StateChangedEvent) {
	if e.OldState == circuitbreaker.ClosedState && !b.settings.Manual {
		slog.Warn("a circuit breaker opened", "name", b.name)
	} else if e.NewState == circuitbreaker.ClosedState {
		slog.Info("a circuit breaker closed", "name", b.name)
	}
}

// openError is the refusal of a breaker.
type openError struct {
	name   string
	manual bool
	left   time.Duration
}

func (e *openError) Error() string { return fmt.Sprintf("the circuit breaker %q is open", e.name) }

// admit returns nil if a call may go. Then note must be called.
func (b *circuit) admit() *openError {
	if _, stopped := b.endpoint.pool.board.Get(b.name); stopped || b.settings.Manual && !b.IsClosed() {
		return &openError{name: b.name, manual: true}
	}
	if !b.TryAcquirePermit() {
		return &openError{name: b.name, left: b.RemainingDelay()}
	}
	return nil
}

func (b *circuit) note(ctx context.Context, fault bool) {
	if !fault && ctx.Err() != nil && b.IsClosed() { // a call that was cancelled shows nothing
		return
	}
	if !fault {
		b.RecordSuccess()
		return
	}
	if b.RecordFailure(); b.settings.Manual && b.IsOpen() {
		b.endpoint.pool.board.Trip(ctx, b.stop())
	}
}

func (b *circuit) stop() breaker.Stop {
	return breaker.Stop{
		Name: b.name, Kind: "endpoint", Subject: b.endpoint.name,
		Reason: fmt.Sprintf("%d of its last %d calls failed", b.settings.Failures, b.settings.Window),
	}
}

func (s *endpoint) eachCircuit(visit func(*circuit)) {
	for _, b := range s.circuits.Range {
		visit(b.(*circuit))
	}
}

// OpenCircuits lists the breakers that are open and will close by themselves.
func (p *Pool) OpenCircuits() (open []breaker.Stop) {
	for s := range p.current.Load().endpoints {
		s.eachCircuit(func(b *circuit) {
			if !b.settings.Manual && b.RemainingDelay() > 0 {
				stop := b.stop()
				stop.Since = time.Now().Add(b.RemainingDelay() - b.settings.Cooldown).UTC()
				open = append(open, stop)
			}
		})
	}
	return open
}

// Reset gives what a stop was about a clean record.
func (p *Pool) Reset(stop breaker.Stop) {
	sv := p.current.Load().byName[stop.Subject]
	if sv == nil {
		return
	}
	for _, v := range sv.versions {
		if stop.Kind == "version" && v.outName() == stop.Name {
			v.score.clear()
		}
	}
	for s := range sv.endpoints {
		s.eachCircuit(func(b *circuit) {
			if b.name == stop.Name {
				b.Close()
			}
		})
	}
}
