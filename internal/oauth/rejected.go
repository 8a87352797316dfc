package oauth

import (
	"context"
	"net/http"
	"slices"
	"time"
)

// A server that refuses this many different tokens within the window will refuse the next too.
const (
	maxRefusals   = 3
	refusalWindow = 5 * time.Second
)

// Rejected is called after a 401 or 403 to a request that carried the header value sent.
//
// Nil means that the request should be sent again. A [*ConnectError] means that
// a person must connect, and [ErrNotAboutAuth] that the status should be passed
// on. Any other error is a passing fault.
func (s *Source) Rejected(ctx context.Context, sent string, status int, header http.Header) error {
	c := parseChallenge(header)
	narrow := status == http.StatusForbidden && c.problem == "insufficient_scope" && !s.up.takesKey()
	if status != http.StatusUnauthorized && (status != http.StatusForbidden || !narrow && sent != "") {
		return ErrNotAboutAuth
	}
	h, err := s.load(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	if status == http.StatusUnauthorized && c.seen {
		s.challenge = c
	} else if c.metadata != "" {
		s.challenge.metadata = c.metadata
	}
	s.mu.Unlock()

	switch {
	case !s.usable(h) && s.up.unattended():
		return s.renew(h, true).wait(ctx)
	case !s.usable(h):
		if narrow {
			s.want(c.scopes)
		}
		return &ConnectError{"no account is connected"}
	case h.value != sent:
		return nil
	case s.up.takesKey():
		// The key is kept: its owner may have no copy, and the refusal may pass.
		return s.doubt(h, "the server refused the API key")
	case narrow:
		return s.stepUp(ctx, h, c.scopes)
	case s.refusesAll() && s.up.unattended():
		return ErrNotAboutAuth
	case s.refusesAll():
		return s.doubt(h, "the server refuses even new tokens")
	}
	if err := s.renew(h, true).wait(ctx); err != nil {
		return err
	}
	if !s.usable(s.current.Load()) {
		return &ConnectError{"the connection has expired or was revoked"}
	}
	return nil
}

// doubtLife is how long a refusal makes a credential that is kept count as not connected.
const doubtLife = 5 * time.Minute

// doubt asks for a person without signing anyone out.
func (a *account) doubt(h *held, reason string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.doubted, a.doubtedAt = h.grant, a.broker.office.now()
	return &ConnectError{reason}
}

// refusesAll reports whether the refusal at hand makes maxRefusals.
func (a *account) refusesAll() bool {
	now := a.broker.office.now()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refusals = slices.DeleteFunc(a.refusals, func(t time.Time) bool { return now.Sub(t) > refusalWindow })
	return len(a.refusals)+1 >= maxRefusals
}
