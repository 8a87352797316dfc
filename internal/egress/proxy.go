package egress

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"sync/atomic"
	"time"
)

// ServeProxy serves an HTTP proxy on l until Close, for a platform that has no
// network namespaces, and returns the variables that lead a program to it. They
// hold a password, since other users of the machine can reach l too.
func (g *Gate) ServeProxy(l net.Listener) (env map[string]string) {
	login := "sandbox:" + rand.Text()
	want := []byte("Basic " + base64.StdEncoding.EncodeToString([]byte(login)))
	transport := newTransport(g.dialContext)
	plain := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport: transport, FlushInterval: -1,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { proxyError(w, err) },
	}
	server := newServer(g.ctx, func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), want) != 1 {
			w.Header().Set("Proxy-Authenticate", `Basic realm="gatehouse"`)
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnel := r.Method == http.MethodConnect
		t, ok := parseTarget(net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), "80")))
		if !ok || !tunnel && r.URL.Scheme != "http" {
			http.Error(w, "gatehouse: send CONNECT host:port, or a request for an http:// URL", http.StatusBadRequest)
			return
		}
		if !g.admit(t) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		defer g.open.Add(-1)
		if tunnel {
			g.tunnel(w, t)
		} else {
			plain.ServeHTTP(w, r)
		}
	})
	plain.ErrorLog = server.ErrorLog
	server.IdleTimeout = time.Minute
	server.ConnState = limitConnections()
	context.AfterFunc(g.ctx, func() {
		_ = server.Close()
		transport.CloseIdleConnections()
	})
	go func() { _ = server.Serve(l) }()

	url := "http://" + login + "@" + l.Addr().String()
	return map[string]string{
		"HTTP_PROXY": url, "HTTPS_PROXY": url, "http_proxy": url, "https_proxy": url,
		"NO_PROXY": "", "no_proxy": "", "NODE_USE_ENV_PROXY": "1",
	}
}

// limitConnections bounds those that have yet to ask for anything.
func limitConnections() func(net.Conn, http.ConnState) {
	var open atomic.Int32
	return func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			if open.Add(1) > 2*maxConnections {
				reset(conn)
			}
		case http.StateHijacked, http.StateClosed:
			open.Add(-1)
		}
	}
}

func (g *Gate) tunnel(w http.ResponseWriter, t target) {
	if !g.dialer.Allow.allows(t) {
		g.denied(t.undeclared())
		proxyError(w, t.undeclared())
		return
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	g.relay(client, early, t)
}

func proxyError(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	if _, ok := errors.AsType[Denial](err); ok {
		status = http.StatusForbidden
	}
	http.Error(w, "gatehouse: "+err.Error(), status)
}
