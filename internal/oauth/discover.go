package oauth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// provider is an authorization server's checked metadata (RFC 8414), with what
// the protected resource said of itself.
type provider struct {
	Issuer       string   `json:"issuer"`
	AuthorizeURL string   `json:"authorization_endpoint"`
	TokenURL     string   `json:"token_endpoint"`
	RegisterURL  string   `json:"registration_endpoint"`
	RevokeURL    string   `json:"revocation_endpoint"`
	Scopes       []string `json:"scopes_supported"`
	AuthMethods  []string `json:"token_endpoint_auth_methods_supported"`
	PKCEMethods  []string `json:"code_challenge_methods_supported"`
	TakesURLs    bool     `json:"client_id_metadata_document_supported"`
	NamesItself  bool     `json:"authorization_response_iss_parameter_supported"`

	resource       string
	resourceScopes []string
	listed         bool // the resource named this issuer
}

// grant returns a grant that lacks only its tokens.
func (p *provider) grant(c client, scopes []string) *grant {
	return &grant{
		Prefix: "Bearer ", Issuer: p.Issuer, TokenURL: p.TokenURL, RevokeURL: p.RevokeURL,
		Resource: p.resource, Client: c, Asked: scopes, Granted: scopes,
	}
}

// resource is protected resource metadata (RFC 9728).
type resource struct {
	ID      string   `json:"resource"`
	Issuers []string `json:"authorization_servers"`
	Scopes  []string `json:"scopes_supported"`
}

// discover finds the server's issuer, and takes the preferred one of several.
// Nothing is cached: it runs only when someone connects or something has gone
// wrong, which is when a change of issuer must be seen.
func (s *Source) discover(ctx context.Context, preferred string) (*provider, error) {
	r, err := s.describeResource(ctx)
	if err != nil {
		s.mu.Lock()
		s.challenge = challenge{} // it may be out of date, so the next try asks again
		s.mu.Unlock()
		return nil, fmt.Errorf("discover the server's issuer: %w", err)
	}
	issuer := s.up.SignIn.Issuer
	// Resources often list an issuer with a slash that the issuer itself lacks.
	isConfigured := func(listed string) bool { return strings.TrimSuffix(listed, "/") == strings.TrimSuffix(issuer, "/") }
	switch {
	case issuer != "":
		if len(r.Issuers) > 0 && !slices.ContainsFunc(r.Issuers, isConfigured) {
			return nil, fmt.Errorf("the server names the issuer %.200q, not the configured one", r.Issuers[0])
		}
	case len(r.Issuers) == 0:
		issuer = s.origin // as before 2025-06-18
	case preferred != "" && slices.Contains(r.Issuers, preferred):
		issuer = preferred
	default:
		issuer = r.Issuers[0]
	}
	p, err := s.describeIssuer(ctx, issuer)
	if err != nil {
		return nil, fmt.Errorf("discover the issuer %.200q: %w", issuer, err)
	}
	p.resource, p.resourceScopes, p.listed = r.ID, r.Scopes, len(r.Issuers) > 0
	return p, nil
}

// describeResource stops at a fault, so that one cannot pass for a change of issuer.
func (s *Source) describeResource(ctx context.Context) (resource, error) {
	root := s.origin + "/.well-known/oauth-protected-resource"
	places := []string{root + pathOf(s.up.URL), root}
	if named := s.challenged(ctx).metadata; named != "" {
		places = slices.Insert(places, 0, named)
	}
	for _, place := range slices.Compact(places) {
		var r resource
		switch err := s.document(ctx, place, &r); {
		case errors.Is(err, errAbsent), err == nil && r.ID == "" && r.Issuers == nil:
		case err != nil:
			return r, err
		case !covers(r.ID, s.up.URL):
			return r, fmt.Errorf("its metadata is about another resource, %.200q", r.ID)
		default:
			return r, nil
		}
	}
	return resource{ID: s.origin + pathOf(s.up.URL)}, nil
}

func (s *Source) describeIssuer(ctx context.Context, issuer string) (*provider, error) {
	if !secure(issuer) || strings.Contains(issuer, "?") {
		return nil, errors.New("it is not an https URL without a query")
	}
	origin, path := originOf(issuer), pathOf(issuer)
	failure := errAbsent
	for _, place := range slices.Compact([]string{
		origin + "/.well-known/oauth-authorization-server" + path,
		origin + "/.well-known/openid-configuration" + path,
		origin + path + "/.well-known/openid-configuration",
	}) {
		p := new(provider)
		switch err := s.document(ctx, place, p); {
		case errors.Is(err, errAbsent), err == nil && p.Issuer == "":
		case err != nil:
			failure = err
		case p.Issuer != issuer:
			failure = fmt.Errorf("its metadata is about another issuer, %.200q", p.Issuer)
		default:
			return p, p.check()
		}
	}
	return nil, failure
}

func (p *provider) check() error {
	if p.TokenURL == "" {
		return errors.New("it has no token endpoint")
	}
	for _, endpoint := range []string{p.AuthorizeURL, p.TokenURL, p.RegisterURL, p.RevokeURL} {
		if endpoint != "" && !secure(endpoint) {
			return errors.New("one of its endpoints is not https")
		}
	}
	return nil
}
