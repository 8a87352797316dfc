package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"time"
)

const (
	maxToken      = 16 << 10
	maxLifetime   = 10 * 365 * 24 * time.Hour
	revokeTimeout = 5 * time.Second
)

// redeem asks the token endpoint, and fills g with the answer.
func (s *Source) redeem(ctx context.Context, g *grant, form url.Values) error {
	form.Set("resource", g.Resource)
	req, err := s.request(ctx, g, g.TokenURL, form)
	if err != nil {
		return err
	}
	var got struct {
		Access  string      `json:"access_token"`
		Type    string      `json:"token_type"`
		Refresh string      `json:"refresh_token"`
		Seconds json.Number `json:"expires_in"` // some send it as a string
		Scope   any         `json:"scope"`      // and this as a list
	}
	sent := s.broker.office.now()
	if err := s.post(req, &got); err != nil {
		if r, ok := errors.AsType[*refusal](err); ok && r.disownsClient() && g.Client.Registration != "" {
			s.broker.forget(ctx, g.Client)
		}
		return err
	}
	if got.Access == "" || len(got.Access) > maxToken || len(got.Refresh) > maxToken || !printable(got.Access) {
		return errors.New("the authorization server's answer holds no usable token")
	}
	if got.Type != "" && !strings.EqualFold(got.Type, "Bearer") {
		return errors.New("the authorization server's token is not a bearer token")
	}
	g.Access, g.Refresh = got.Access, cmp.Or(got.Refresh, g.Refresh)
	if scope, _ := got.Scope.(string); scope != "" {
		g.Granted = union(strings.Fields(scope))
	}
	g.Renew, g.Expiry = time.Time{}, time.Time{}
	if seconds, _ := got.Seconds.Float64(); seconds > 0 && seconds < maxLifetime.Seconds() {
		// Round drops the monotonic reading, which stands still while a laptop sleeps.
		life := time.Duration(seconds * float64(time.Second))
		end := sent.Round(0).Add(life)
		g.Renew, g.Expiry = end.Add(-min(life/4, time.Minute)), end.Add(-min(life/10, 5*time.Second))
	}
	return nil
}

// revoke tells the issuer that a grant is no longer wanted (RFC 7009).
func (s *Source) revoke(ctx context.Context, g *grant) {
	if g.RevokeURL == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
	defer cancel()
	if req, err := s.request(ctx, g, g.RevokeURL, url.Values{"token": {cmp.Or(g.Refresh, g.Access)}}); err == nil {
		_, _ = s.send(req) // the tokens are forgotten either way
	}
}

func setScope(form url.Values, scopes []string) {
	if len(scopes) > 0 {
		form.Set("scope", strings.Join(scopes, " "))
	}
}

// dropWanted keeps a scope that the issuer refuses from spoiling every later request.
func (a *account) dropWanted(err error) {
	if r, ok := errors.AsType[*refusal](err); ok && r.code == "invalid_scope" {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.wanted = nil
	}
}
