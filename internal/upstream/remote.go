package upstream

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/egress"
	"gatehouse/internal/oauth"
	"gatehouse/internal/upstream/rest"
	"gatehouse/internal/upstream/transport"
)

// way is how the gateway reaches a remote endpoint, and whatever its answers point to.
type way struct {
	config.Connection
	own     http.RoundTripper // to the endpoint itself; nil for one that the operator wrote
	guarded *http.Client      // to its authorization server and its OpenAPI document
}

func newWay(c config.Connection) *way {
	reach, written := c.Reach, []string{c.URL, c.OpenAPI}
	if c.SignIn != nil {
		reach, written = slices.Concat(reach, c.SignIn.Network), append(written, c.SignIn.Issuer)
	}
	guard, _ := egress.NewGuard(reach) // it was checked at load
	for _, text := range written {
		if u, err := url.Parse(text); err == nil && u.Host != "" && !c.Guarded {
			guard.Trusted = append(guard.Trusted, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])))
		}
	}
	w := &way{Connection: c, guarded: &http.Client{
		Transport: guard.Transport(), Timeout: 30 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if c.Guarded {
		w.own = w.guarded.Transport
	}
	return w
}

func (w *way) upstream(name string) oauth.Upstream {
	return oauth.Upstream{Name: name, URL: w.URL, SignIn: *w.SignIn, Client: w.guarded}
}

// openAPI returns the transport that serves a REST API as tools.
func (w *way) openAPI(o transport.Options) (transport.Transport, error) {
	sender, err := transport.NewSender(w.URL, w.Headers, o)
	reserved := slices.Collect(maps.Keys(w.Headers))
	if w.SignIn != nil && w.SignIn.KeyHeader != "" {
		reserved = append(reserved, w.SignIn.KeyHeader)
	}
	return rest.New(rest.Options{
		Document: w.document, BaseURL: w.URL, Operations: w.Operations, Send: sender.Send, Reserved: reserved, MaxResult: o.Limits.Result, Log: o.Log,
	}), err
}

// document reads the OpenAPI document. The API's headers go with it only to the API's own origin.
func (w *way) document(ctx context.Context) ([]byte, error) {
	source, err := w.openDocument(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the OpenAPI document: %w", err)
	}
	defer source.Close()
	return io.ReadAll(io.LimitReader(source, rest.MaxDocument+1))
}

func (w *way) openDocument(ctx context.Context) (io.ReadCloser, error) {
	if !strings.Contains(w.OpenAPI, "://") && !w.Guarded {
		return os.Open(w.OpenAPI)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, w.OpenAPI, nil)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(w.URL+"/", req.URL.Scheme+"://"+req.URL.Host+"/") {
		for name, value := range w.Headers {
			req.Header.Set(name, value)
		}
	}
	res, err := w.guarded.Do(req)
	if err != nil {
		return nil, err
	}
	if res.StatusCode != http.StatusOK {
		_ = res.Body.Close()
		return nil, fmt.Errorf("its URL answered %s", res.Status)
	}
	return res.Body, nil
}
