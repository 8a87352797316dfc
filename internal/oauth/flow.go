package oauth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/url"
	"slices"
)

// flow is one visit to an authorization server.
type flow struct {
	source      *Source
	grant       *grant
	redirectURI string
	verifier    string
	needsIssuer bool   // the issuer promised to name itself in its answer
	browser     string // the value of the cookie
	identified  bool   // the person showed the user's key
}

// begin prepares a flow, and returns its state and where to send the browser.
func (s *Source) begin(ctx context.Context, identified bool) (f *flow, state, address string, err error) {
	h, err := s.load(ctx)
	if err != nil {
		return nil, "", "", err
	}
	p, err := s.discover(ctx, "")
	if err != nil {
		return nil, "", "", err
	}
	target, err := url.Parse(p.AuthorizeURL)
	if err != nil || p.AuthorizeURL == "" {
		return nil, "", "", errors.New("the issuer has no authorization endpoint")
	}
	if !slices.Contains(p.PKCEMethods, "S256") {
		return nil, "", "", errors.New("the issuer does not offer PKCE with S256, which MCP requires")
	}
	o := s.broker.office
	base, scopes := o.BaseURL(), s.scopes(p, h.grant)
	c, err := s.chooseClient(ctx, p, base, scopes)
	if err != nil {
		return nil, "", "", err
	}
	f = &flow{
		source: s, grant: p.grant(c, scopes), redirectURI: base + callbackPath, verifier: rand.Text() + rand.Text(),
		needsIssuer: p.NamesItself, browser: rand.Text(), identified: identified,
	}
	f.grant.AskedTwice = h.grant != nil && !adds(h.Asked, scopes)
	s.mu.Lock()
	s.abandoned++
	s.mu.Unlock()
	o.mu.Lock()
	state = o.flows.issue(f, &s.flows, maxFlows, o.now(), flowLife)
	o.mu.Unlock()

	digest := sha256.Sum256([]byte(f.verifier))
	query := target.Query()
	query.Set("response_type", "code")
	query.Set("client_id", c.ID)
	query.Set("redirect_uri", f.redirectURI)
	query.Set("state", state)
	query.Set("code_challenge", base64.RawURLEncoding.EncodeToString(digest[:]))
	query.Set("code_challenge_method", "S256")
	query.Set("resource", p.resource)
	if setScope(query, scopes); slices.Contains(scopes, offlineAccess) && !query.Has("prompt") {
		query.Set("prompt", "consent") // OpenID Connect ignores offline_access without it
	}
	target.RawQuery = query.Encode()
	return f, state, target.String(), nil
}

// takeFlow returns the flow of a state, once.
func (o *Office) takeFlow(state string) (*flow, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f, ok := o.flows.find(state, o.now())
	delete(o.flows.byID, state)
	return f, ok
}

// finish checks the authorization server's answer, and trades its code for the flow's tokens.
func (f *flow) finish(ctx context.Context, answer url.Values) error {
	s, err := f.source.latest()
	if err != nil || !s.usable(&held{grant: f.grant}) {
		return errRepointed
	}
	// RFC 9207: nothing else in an answer is believed until its sender is known.
	if named := answer["iss"]; (f.needsIssuer || named != nil) && !slices.Equal(named, []string{f.grant.Issuer}) {
		return errors.New("the answer does not come from the issuer that was asked")
	}
	s.mu.Lock()
	s.abandoned = 0
	s.mu.Unlock()
	if answer.Has("error") {
		err := refused(answer.Get("error"))
		s.dropWanted(err)
		return err
	}
	if answer.Get("code") == "" {
		return errors.New("the authorization server's answer holds no code")
	}
	return s.redeem(ctx, f.grant, url.Values{
		"grant_type": {"authorization_code"}, "code": {answer.Get("code")},
		"redirect_uri": {f.redirectURI}, "code_verifier": {f.verifier},
	})
}
