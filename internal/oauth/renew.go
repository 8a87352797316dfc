package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"
)

const (
	// renewTimeout bounds a whole renewal, which no caller can cancel.
	renewTimeout = 2 * time.Minute
	// pause is the time between tries of work that no request waits for.
	pause = 5 * time.Second
)

// errEnded means that a grant can never be used again.
var errEnded = errors.New("the grant has ended")

// renewal is the one refresh of an account that is under way.
type renewal struct {
	done chan struct{}
	err  error
}

func (r *renewal) wait(ctx context.Context) error {
	if r == nil {
		return nil
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Source) renewable(h *held) bool { return h.Refresh != "" || s.up.unattended() }

// renew starts or joins the renewal of h, and returns nil if h has been
// replaced already. It belongs to no caller: once the issuer has rotated a
// refresh token, dropping its answer would sign the user out.
func (s *Source) renew(h *held, refused bool) *renewal {
	s.mu.Lock()
	defer s.mu.Unlock()
	latest := s.current.Load()
	if latest.grant != h.grant {
		return nil
	}
	if s.renewal == nil {
		s.renewal = &renewal{done: make(chan struct{})}
		go s.run(s.renewal, latest, refused, refused || s.faulted)
	}
	return s.renewal
}

func (s *Source) run(r *renewal, h *held, refused, rediscover bool) {
	ctx, cancel := context.WithTimeout(context.Background(), renewTimeout)
	defer cancel()
	now := s.broker.office.now()
	stale := refused || !s.usable(h) || !h.Renew.IsZero() && !now.Before(h.Renew)
	next, err := h.grant, error(nil)
	switch {
	case stale && s.up.unattended():
		next, err = s.clientGrant(ctx, h.grant)
	case stale && h.Refresh != "":
		next, err = s.refresh(ctx, h.grant, rediscover)
	case refused:
		err = errEnded
	}
	if errors.Is(err, errEnded) {
		next, err = nil, nil
	} else if err != nil {
		next, r.err = h.grant, fmt.Errorf("get a token for %s: %w", s.server, err)
	}
	replaced := s.replace(ctx, h, next)

	s.mu.Lock()
	if s.renewal, s.faulted = nil, err != nil; refused && replaced {
		s.refusals = append(s.refusals[max(0, len(s.refusals)-maxRefusals):], now)
	}
	s.mu.Unlock()
	close(r.done)
	if replaced && next == nil {
		s.broker.hooks.Changed(s.server, s.user, false)
	}
}

// replace puts the outcome of a renewal to use, unless the user connected or
// disconnected meanwhile, and reports whether the grant changed. The old
// refresh token may be spent, so a grant that cannot be stored is used all the
// same, and stored later.
func (s *Source) replace(ctx context.Context, old *held, g *grant) bool {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.current.Load() != old {
		return false
	}
	changed, next := g != old.grant, *old
	if changed {
		next = *s.hold(g)
	}
	if (changed || old.unsaved) && !s.up.unattended() {
		next.unsaved = s.save(ctx, g) != nil
	}
	if now := s.broker.office.now(); g != nil {
		overdue := !g.Renew.IsZero() && !now.Before(g.Renew)
		switch next.due = g.Renew; {
		case next.unsaved, overdue && s.renewable(&next):
			next.due = now.Add(pause)
		case overdue:
			next.due = time.Time{}
		}
	}
	s.current.Store(&next)
	return changed
}

// refresh trades a refresh token, only ever with the issuer that gave it.
func (s *Source) refresh(ctx context.Context, old *grant, rediscover bool) (*grant, error) {
	g := *old
	if rediscover {
		// If discovery fails, the stored endpoint is still worth a try.
		if p, err := s.discover(ctx, g.Issuer); err == nil && p.Issuer == g.Issuer {
			g.TokenURL, g.RevokeURL = p.TokenURL, p.RevokeURL
		} else if err == nil && p.listed {
			return nil, errEnded
		}
	}
	err := s.redeem(ctx, &g, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.Refresh}})
	if r, ok := errors.AsType[*refusal](err); ok && (r.endsGrant() || r.disownsClient() && g.Client.Registration != "") {
		return nil, errEnded
	}
	return &g, err
}

// clientGrant gets a token for the gateway itself.
func (s *Source) clientGrant(ctx context.Context, old *grant) (*grant, error) {
	p, err := s.discover(ctx, "")
	if err != nil {
		return nil, err
	}
	if s.up.SignIn.ClientID == "" {
		return nil, errors.New("the client_credentials grant needs a client_id")
	}
	g := p.grant(s.configuredClient(p), s.scopes(p, old))
	form := url.Values{"grant_type": {"client_credentials"}}
	setScope(form, g.Asked)
	if err := s.redeem(ctx, g, form); err != nil {
		s.dropWanted(err)
		return nil, err
	}
	return g, nil
}
