package oauth

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"slices"
	"strings"
	"time"
)

const (
	codeLife = 10 * time.Minute
	maxTries = 5
)

// unconfirmed is a grant made by someone who has not shown who they are. It
// stays in memory, unused, until the link's user proves to be that person.
type unconfirmed struct {
	grant  *grant
	code   string
	expiry time.Time
}

// plainCode undoes what people do to a code when they copy it. Its alphabet has no 0, 1 or 8.
var plainCode = strings.NewReplacer("-", "", " ", "", "0", "O", "1", "I", "8", "B")

// park holds a grant back, and returns the code that releases it.
func (a *account) park(g *grant) string {
	code := rand.Text()[:8]
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.waiting) == 0 {
		a.tries = 0
	}
	a.waiting = append(a.waiting[max(0, len(a.waiting)+1-maxFlows):], unconfirmed{g, code, a.broker.office.now().Add(codeLife)})
	return code[:4] + "-" + code[4:]
}

// Confirm completes a connection that was made without a key, given the code
// from its last page. The caller must have authenticated the source's user, or
// an admin for a service identity. Five wrong codes void all that wait.
func (s *Source) Confirm(ctx context.Context, code string) error {
	g := s.claim(plainCode.Replace(strings.ToUpper(strings.TrimSpace(code))))
	if g == nil {
		return ErrWrongCode
	}
	latest, err := s.latest()
	if err != nil || !latest.usable(&held{grant: g}) {
		return errRepointed
	}
	return latest.connect(ctx, g)
}

func (a *account) claim(code string) *grant {
	now := a.broker.office.now()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting = slices.DeleteFunc(a.waiting, func(u unconfirmed) bool { return !now.Before(u.expiry) })
	for i, u := range a.waiting {
		if subtle.ConstantTimeCompare([]byte(u.code), []byte(code)) == 1 {
			a.waiting = slices.Delete(a.waiting, i, i+1)
			return u.grant
		}
	}
	if a.tries++; a.tries >= maxTries {
		a.waiting = nil
	}
	return nil
}
