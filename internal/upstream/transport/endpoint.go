package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"gatehouse/internal/mcp"
)

// field is one HTTP header. Its name and value must already be valid.
type field struct{ name, value string }

// endpoint is a URL and the headers that every request to it carries.
type endpoint struct {
	url         atomic.Pointer[url.URL]
	fields      []field
	direct      bool // plain HTTP, no proxy and no guard
	via         http.RoundTripper
	credentials func(context.Context) Credentials
}

func newEndpoint(rawURL string, headers map[string]string, o Options) (*endpoint, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("the URL must start with http:// or https://")
	}
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: u})
	if err != nil {
		return nil, err
	}
	e := &endpoint{direct: u.Scheme == "http" && proxy == nil && o.Via == nil, via: o.Via, credentials: o.Credentials}
	if e.via == nil {
		e.via = standard
	}
	e.url.Store(u)
	agent := "gatehouse/" + mcp.Build
	for name, value := range headers {
		if http.CanonicalHeaderKey(name) == "User-Agent" {
			agent = value
		} else {
			e.fields = append(e.fields, field{name, value})
		}
	}
	e.fields = append(e.fields, field{"User-Agent", agent})
	return e, nil
}

// sameOrigin resolves a reference that the server gave. The configured headers
// are credentials, so they go to no other origin.
func (e *endpoint) sameOrigin(reference string) (*url.URL, error) {
	base := e.url.Load()
	u, err := base.Parse(reference)
	if err != nil {
		return nil, errors.New("the server points to an invalid URL")
	}
	if u.Scheme != base.Scheme || address(u) != address(base) {
		return nil, fmt.Errorf("the server points to another origin, %s://%s; if that is right, put it in the config", u.Scheme, u.Host)
	}
	return u, nil
}

// do sends one HTTP request. The body of the response lives until ctx ends or
// it is closed; closing it never blocks.
func (e *endpoint) do(ctx context.Context, method string, fields []field, body *mcp.Message) (*http.Response, error) {
	send := func(fields []field) (*http.Response, error) {
		if e.direct {
			return idleConns.send(ctx, method, e.url.Load(), fields, body)
		}
		return e.viaStandard(ctx, method, e.url.Load(), fields, encoded(body))
	}
	fields = append(fields, e.fields...)
	for range 3 {
		res, err := e.signed(ctx, fields, send)
		if err != nil || res.StatusCode != http.StatusTemporaryRedirect && res.StatusCode != http.StatusPermanentRedirect {
			return res, err
		}
		_ = res.Body.Close()
		next, err := e.sameOrigin(res.Header.Get("Location"))
		if err != nil {
			return nil, NotSent(err)
		}
		e.url.Store(next)
	}
	return nil, NotSent(errors.New("too many redirects"))
}

func statusError(res *http.Response, mask func(string) string) *StatusError {
	body, _ := io.ReadAll(io.LimitReader(res.Body, 64<<10))
	return &StatusError{Code: res.StatusCode, Body: bytes.TrimSpace(body), Header: res.Header, said: mask(string(bytes.TrimSpace(body)))}
}

func address(u *url.URL) string {
	if u.Port() != "" {
		return u.Host
	}
	if u.Scheme == "https" {
		return net.JoinHostPort(u.Hostname(), "443")
	}
	return net.JoinHostPort(u.Hostname(), "80")
}

var dialer = net.Dialer{Timeout: 10 * time.Second}

var standard = &http.Transport{
	Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, ForceAttemptHTTP2: true,
	TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 50 * time.Second,
	MaxIdleConnsPerHost: maxIdle, MaxResponseHeaderBytes: maxHeaderBytes,
}

// viaStandard sends with net/http, for TLS, HTTP/2 and proxies.
func (e *endpoint) viaStandard(ctx context.Context, method string, u *url.URL, fields []field, body []byte) (*http.Response, error) {
	var wrote atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaders: func() { wrote.Store(true) }}
	own, cancel := context.WithCancel(httptrace.WithClientTrace(context.Background(), trace))
	detach := context.AfterFunc(ctx, cancel)
	var res *http.Response
	req, err := http.NewRequestWithContext(own, method, u.String(), reader(body))
	if err == nil {
		for _, f := range fields {
			req.Header.Add(f.name, f.value)
		}
		res, err = e.via.RoundTrip(req)
	}
	if err != nil {
		detach()
		cancel()
		// After a cancellation, the write may still be under way.
		if !wrote.Load() && ctx.Err() == nil {
			err = NotSent(err)
		}
		return nil, err
	}
	inner := res.Body
	res.Body = &lingering{Reader: inner, detach: detach, abort: cancel, done: func(bool) { _ = inner.Close(); cancel() }}
	return res, nil
}

// lingering is a response body that, once closed, waits in the background for
// the server to end it, because only then can the connection be used again.
type lingering struct {
	io.Reader
	detach func() bool // from the caller's context; false if that has ended
	abort  func()
	done   func(whole bool)
	whole  bool
}

func (l *lingering) Read(b []byte) (int, error) {
	n, err := l.Reader.Read(b)
	l.whole = err == io.EOF
	return n, err
}

func (l *lingering) Close() error {
	if live := l.detach(); l.whole || !live {
		l.done(live)
		return nil
	}
	go func() {
		timer := time.AfterFunc(500*time.Millisecond, l.abort)
		_, _ = io.CopyN(io.Discard, l, 4<<10)
		l.done(timer.Stop() && l.whole)
	}()
	return nil
}
