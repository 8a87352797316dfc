package oauth

import (
	"context"
	"slices"
	"strings"
)

// Bounds on what a server can make us ask for.
const (
	maxScopes     = 128
	maxScopeBytes = 256
)

const offlineAccess = "offline_access"

// union returns the distinct, well-formed scopes of the lists, in order.
func union(lists ...[]string) (all []string) {
	for _, scope := range slices.Concat(lists...) {
		valid := scope != "" && len(scope) <= maxScopeBytes && printable(scope) && !strings.ContainsAny(scope, ` "\`)
		if valid && len(all) < maxScopes && !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all
}

// adds reports whether more holds a scope that would be added to have.
func adds(have, more []string) bool { return len(union(have, more)) > len(union(have)) }

func (a *account) want(scopes []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.wanted = union(a.wanted, scopes)
}

// scopes chooses what to ask for: the configured scopes, or else those of the
// server's challenge, or else those of its metadata. To these it adds what was
// asked for before and what refusals have named since.
func (s *Source) scopes(p *provider, before *grant) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	scopes := s.up.SignIn.Scopes
	if len(scopes) == 0 {
		scopes = s.challenge.scopes
	}
	if len(scopes) == 0 {
		scopes = p.resourceScopes
	}
	if before != nil && before.Issuer == p.Issuer {
		scopes = union(before.Asked, scopes)
	}
	if scopes = union(scopes, s.wanted); !s.up.unattended() && slices.Contains(p.Scopes, offlineAccess) {
		scopes = union(scopes, []string{offlineAccess})
	}
	return scopes
}

// stepUp answers a refusal for want of scopes. Asking for the same ones again
// helps only if the person withheld some, and is tried once.
func (s *Source) stepUp(ctx context.Context, h *held, needed []string) error {
	unasked := adds(h.Asked, needed)
	if s.up.unattended() {
		// Nobody would be asked for consent, so configured scopes are a ceiling.
		if !unasked || len(s.up.SignIn.Scopes) > 0 {
			return ErrNotAboutAuth
		}
		s.want(needed)
		return s.renew(h, true).wait(ctx)
	}
	if withheld := adds(h.Granted, needed) && !h.AskedTwice; !unasked && !withheld {
		return ErrNotAboutAuth
	}
	s.want(needed)
	return s.doubt(h, "the server needs more permissions than were granted")
}
