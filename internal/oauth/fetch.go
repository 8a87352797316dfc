package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
)

const (
	maxBody      = 256 << 10
	maxRedirects = 3
)

// errAbsent means that there is certainly no document at a URL, as opposed to a fault.
var errAbsent = errors.New("there is no metadata")

type answer struct {
	status   int
	location string
	body     []byte
}

// passing reports whether the same request might succeed later.
func (a answer) passing() bool {
	return a.status >= 500 || a.status == http.StatusTooManyRequests || a.status == http.StatusRequestTimeout
}

// send makes one request. Its errors name only the origin, since the rest of a URL may be secret.
func (s *Source) send(req *http.Request) (answer, error) {
	origin := originOf(req.URL.String())
	req.Header.Set("Accept", "application/json")
	res, err := s.up.Client.Do(req)
	if err != nil {
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err
		}
		return answer{}, fmt.Errorf("reach %s: %w", origin, err)
	}
	defer res.Body.Close()
	body, err := io.ReadAll(io.LimitReader(res.Body, maxBody+1))
	if err != nil {
		return answer{}, fmt.Errorf("read from %s: %w", origin, err)
	}
	if len(body) > maxBody && res.StatusCode < 300 {
		return answer{}, fmt.Errorf("%s answered with more than %d bytes", origin, maxBody)
	}
	return answer{res.StatusCode, res.Header.Get("Location"), body}, nil
}

// document fetches metadata. Only these requests follow redirects, as they carry nothing secret.
func (s *Source) document(ctx context.Context, address string, into any) error {
	for range maxRedirects + 1 {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil || !secure(address) && originOf(address) != s.origin {
			return errors.New("a metadata URL is not https")
		}
		a, err := s.send(req)
		switch {
		case err != nil:
			return err
		case a.passing():
			return fmt.Errorf("%s answered with status %d", originOf(address), a.status)
		case a.status/100 == 3 && a.location != "":
			next, err := req.URL.Parse(a.location)
			if err != nil {
				return errAbsent
			}
			address = next.String()
		case a.status != http.StatusOK || json.Unmarshal(a.body, into) != nil:
			return errAbsent
		default:
			return nil
		}
	}
	return errors.New("a metadata URL redirects too often")
}

// refusal is an authorization server's final no.
type refusal struct{ code string }

// knownCodes are the only words of an authorization server that reach an error.
// Anything else that it says may quote what it was sent.
var knownCodes = []string{
	"access_denied", "bad_refresh_token", "consent_required", "interaction_required", "invalid_client",
	"invalid_client_metadata", "invalid_grant", "invalid_redirect_uri", "invalid_refresh_token", "invalid_request",
	"invalid_scope", "invalid_target", "login_required", "server_error", "temporarily_unavailable",
	"unauthorized_client", "unsupported_grant_type", "unsupported_response_type",
}

func refused(code string) *refusal {
	if !slices.Contains(knownCodes, code) {
		code = "an error of its own"
	}
	return &refusal{code}
}

func (r *refusal) Error() string { return "the authorization server answered with " + r.code }

// endsGrant includes the spellings that GitHub and Slack use for invalid_grant.
func (r *refusal) endsGrant() bool {
	return r.code == "invalid_grant" || r.code == "bad_refresh_token" || r.code == "invalid_refresh_token"
}

func (r *refusal) disownsClient() bool { return r.code == "invalid_client" }

// post sends a request to an authorization server and decodes its answer. Some
// report errors with status 200; none is believed with a status that may pass.
func (s *Source) post(req *http.Request, into any) error {
	a, err := s.send(req)
	if err != nil {
		return err
	}
	var problem struct {
		Code string `json:"error"`
	}
	switch _ = json.Unmarshal(a.body, &problem); {
	case problem.Code != "" && !a.passing():
		return refused(problem.Code)
	case a.status/100 != 2:
		return fmt.Errorf("the authorization server answered with status %d", a.status)
	case json.Unmarshal(a.body, into) != nil:
		return errors.New("the authorization server's answer is not the JSON that OAuth prescribes")
	}
	return nil
}
