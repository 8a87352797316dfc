package oauth

import (
	"cmp"
	"context"
	"strings"
)

// Source is the credentials of one user, or of the service identity, for one server.
type Source struct {
	*account
	up Upstream
}

// usable reports whether there is a grant, from an issuer that the settings accept.
func (s *Source) usable(h *held) bool {
	return h.grant != nil && (s.up.SignIn.Issuer == "" || s.up.SignIn.Issuer == h.Issuer)
}

// Header returns the header to send with a request, or empty strings if there
// is none yet. With a good token in memory it neither allocates nor waits: one
// that is about to expire is renewed in the background.
func (s *Source) Header(ctx context.Context) (name, value string, err error) {
	h, err := s.load(ctx)
	if err != nil {
		return "", "", err
	}
	var needed *renewal
	if !s.usable(h) {
		if s.up.unattended() {
			needed = s.renew(h, false)
		}
	} else if !h.due.IsZero() {
		now := s.broker.office.now()
		if h.expired(now) && s.renewable(h) {
			needed = s.renew(h, false)
		} else if !now.Before(h.due) {
			s.renew(h, false)
		}
	}
	if needed != nil {
		if err := needed.wait(ctx); err != nil {
			return "", "", err
		}
		h = s.current.Load()
	}
	if !s.usable(h) {
		return "", "", nil
	}
	return cmp.Or(s.up.SignIn.KeyHeader, "Authorization"), h.value, nil
}

// Connected reports whether a request could be made without a person's help, as
// far as is known. It is false for some minutes after Rejected asked for one.
func (s *Source) Connected(ctx context.Context) bool {
	if s.up.unattended() {
		return true
	}
	h, err := s.load(ctx)
	now := s.broker.office.now()
	if err != nil || !s.usable(h) || h.Refresh == "" && h.expired(now) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.doubted != h.grant || now.Sub(s.doubtedAt) >= doubtLife
}

// Await waits for the next successful connection.
func (s *Source) Await(ctx context.Context) error {
	s.mu.Lock()
	if s.connected == nil {
		s.connected = make(chan struct{})
	}
	connected := s.connected
	s.mu.Unlock()
	select {
	case <-connected:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// SetKey connects with a personal API key.
func (s *Source) SetKey(ctx context.Context, key string) error {
	g, err := s.keyGrant(key)
	if err != nil {
		return err
	}
	return s.connect(ctx, g)
}

// keyGrant refuses very short keys because a key is masked wherever it appears.
func (s *Source) keyGrant(key string) (*grant, error) {
	if !s.up.takesKey() {
		return nil, ErrTakesNoKey
	}
	if key = strings.TrimSpace(key); len(key) < 8 || len(key) > 8192 || !printable(key) {
		return nil, ErrBadKey
	}
	return &grant{Prefix: s.up.SignIn.KeyPrefix, Access: key}, nil
}

// Disconnect forgets the credentials and every link, flow and code under way.
// It asks the issuer to revoke the tokens, but does not depend on the answer.
func (s *Source) Disconnect(ctx context.Context) error {
	h, unread := s.load(ctx) // a record that cannot be read can still be deleted
	s.broker.office.void(s.account)
	s.mu.Lock()
	s.waiting, s.wanted = nil, nil
	s.mu.Unlock()
	if err := s.set(ctx, nil); err != nil {
		return err
	}
	if unread == nil && h.grant != nil {
		s.broker.hooks.Changed(s.server, s.user, false)
		s.revoke(ctx, h.grant)
	}
	return nil
}
