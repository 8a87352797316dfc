package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"

	"gatehouse/internal/mcp"
	"gatehouse/internal/oauth"
)

// Credentials supply a header that may expire, or that a person may first have to get.
type Credentials interface {
	// Header returns no name while there is nothing to send.
	Header(ctx context.Context) (name, value string, err error)
	// Rejected is told of a 401 or a 403, and returns nil if the request should be sent again.
	Rejected(ctx context.Context, sent string, status int, header http.Header) error
}

// signed sends a request with the credentials for ctx, and again if the server turns them down and there are better.
func (e *endpoint) signed(ctx context.Context, fields []field, send func([]field) (*http.Response, error)) (*http.Response, error) {
	if e.credentials == nil {
		return send(fields)
	}
	credentials := e.credentials(ctx)
	for tries := 1; ; tries++ {
		name, value, err := credentials.Header(ctx)
		if err != nil {
			return nil, NotSent(err)
		}
		all := fields
		if name != "" {
			all = append(slices.Clip(all), field{name, value})
		}
		res, err := send(all)
		if err != nil || tries > 3 || res.StatusCode != http.StatusUnauthorized && res.StatusCode != http.StatusForbidden {
			return res, err
		}
		if err = credentials.Rejected(ctx, value, res.StatusCode, res.Header); errors.Is(err, oauth.ErrNotAboutAuth) {
			return res, nil
		}
		if _ = res.Body.Close(); err != nil {
			return nil, NotSent(err)
		}
	}
}

// Sender makes plain HTTP requests to one origin, with its headers and credentials.
type Sender struct{ endpoint *endpoint }

// NewSender uses the RoundTripper and the Credentials of the options.
func NewSender(url string, headers map[string]string, o Options) (Sender, error) {
	e, err := newEndpoint(url, headers, o)
	return Sender{e}, err
}

// Send follows no redirect. Its error has ErrNotSent if the server cannot have acted.
func (s Sender) Send(ctx context.Context, method string, u *url.URL, header http.Header, body []byte) (*http.Response, error) {
	e := s.endpoint
	if _, err := e.sameOrigin(u.String()); err != nil {
		return nil, NotSent(err)
	}
	var fields []field
	for name, values := range header {
		for _, value := range values {
			fields = append(fields, field{name, value})
		}
	}
	return e.signed(ctx, append(fields, e.fields...), func(fields []field) (*http.Response, error) { return e.viaStandard(ctx, method, u, fields, body) })
}

func encoded(m *mcp.Message) []byte {
	if m == nil {
		return nil
	}
	return m.Append(nil)
}

func reader(body []byte) io.Reader {
	if body == nil {
		return nil
	}
	return bytes.NewReader(body)
}
