package oauth

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// grant is a credential as it is stored. It is not changed once it is shared.
type grant struct {
	Prefix  string    `json:"prefix"`
	Access  string    `json:"access"` // an access token, or a personal key
	Refresh string    `json:"refresh,omitempty"`
	Renew   time.Time `json:"renew,omitzero"`
	Expiry  time.Time `json:"expiry,omitzero"`

	Issuer     string   `json:"issuer,omitempty"`
	TokenURL   string   `json:"token_url,omitempty"`
	RevokeURL  string   `json:"revoke_url,omitempty"`
	Resource   string   `json:"resource,omitempty"`
	Client     client   `json:"client,omitzero"`
	Asked      []string `json:"asked,omitempty"`
	Granted    []string `json:"granted,omitempty"`
	AskedTwice bool     `json:"asked_twice,omitempty"` // the grant before this one asked for no less
}

func (g *grant) expired(now time.Time) bool { return !g.Expiry.IsZero() && !now.Before(g.Expiry) }

// held is what an account has in memory.
type held struct {
	*grant         // nil if nobody has connected
	value   string // of the header
	unsaved bool
	due     time.Time // when there is something to renew or to store; zero for never
}

// account is the state of one binding.
type account struct {
	binding
	broker *Broker

	current atomic.Pointer[held] // nil until the vault has been read
	writing sync.Mutex           // keeps current and the vault in the same order

	mu        sync.Mutex
	renewal   *renewal
	faulted   bool        // the last renewal failed
	refusals  []time.Time // of the latest tokens
	doubted   *grant      // the last that a refusal asked a person to replace
	doubtedAt time.Time
	challenge challenge
	wanted    []string      // scopes that refusals asked for
	abandoned int           // flows begun since one last came back
	connected chan struct{} // closed at the next connection
	waiting   []unconfirmed
	tries     int

	links, flows []string // guarded by the office's lock
}

func (a *account) load(ctx context.Context) (*held, error) {
	if h := a.current.Load(); h != nil {
		return h, nil
	}
	a.writing.Lock()
	defer a.writing.Unlock()
	if h := a.current.Load(); h != nil {
		return h, nil
	}
	g, err := read[grant](ctx, a.broker.vault, a.vaultName())
	if err != nil {
		return nil, err
	}
	h := a.hold(g)
	a.current.Store(h)
	return h, nil
}

// hold readies a grant for use.
func (a *account) hold(g *grant) *held {
	if g == nil {
		return &held{}
	}
	a.broker.mask(g.Access, g.Refresh, g.Client.Secret)
	return &held{grant: g, value: g.Prefix + g.Access, due: g.Renew}
}

func (b *Broker) mask(values ...string) {
	if values = slices.DeleteFunc(values, func(v string) bool { return v == "" }); len(values) > 0 {
		b.hooks.Holding(values...)
	}
}

// save stores a grant, or removes the stored one for nil. The caller holds writing.
func (a *account) save(ctx context.Context, g *grant) error {
	ctx = context.WithoutCancel(ctx)
	if g != nil {
		return write(ctx, a.broker.vault, a.vaultName(), g)
	}
	if err := a.broker.vault.Delete(ctx, a.vaultName()); err != nil {
		return fmt.Errorf("delete credentials: %w", err)
	}
	return nil
}

// set stores a grant and puts it to use, or does neither.
func (a *account) set(ctx context.Context, g *grant) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	if err := a.save(ctx, g); err != nil {
		return err
	}
	a.current.Store(a.hold(g))
	return nil
}

// connect takes a new grant into use, and tells all who wait for one.
func (s *Source) connect(ctx context.Context, g *grant) error {
	if err := s.set(ctx, g); err != nil {
		return err
	}
	s.broker.office.void(s.account)
	s.mu.Lock()
	waiters := s.connected
	s.connected, s.waiting, s.wanted, s.refusals, s.faulted = nil, nil, nil, nil, false
	s.mu.Unlock()
	s.broker.hooks.Changed(s.server, s.user, true)
	if waiters != nil {
		close(waiters)
	}
	return nil
}
