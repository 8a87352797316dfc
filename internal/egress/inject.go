package egress

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// injector stands in for the hosts of a Gate's credentials: it ends the
// sandbox's TLS, and makes each request again with the real values.
type injector struct {
	secrets   []secret
	authority *authority
	scrubber  *scrubber
	transport *http.Transport
	denied    func(Denial)
	requests  chan struct{} // one token for each request under way
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

func newInjector(p Policy, dial dialFunc, denied func(Denial)) (*injector, error) {
	j := &injector{denied: denied, transport: newTransport(dial), requests: make(chan struct{}, maxConnections)}
	var hosts []string
	for _, c := range p.Credentials {
		s, err := newSecret(c, p.Allow)
		if err != nil {
			return nil, fmt.Errorf("credential %q: %w", c.Name, err)
		}
		if slices.ContainsFunc(j.secrets, func(other secret) bool { return other.Name == s.Name }) {
			return nil, fmt.Errorf("credential %q: it is declared twice", c.Name)
		}
		j.secrets, hosts = append(j.secrets, s), append(hosts, s.Hosts...)
	}
	var err error
	if j.authority, err = newAuthority(hosts); err != nil {
		return nil, fmt.Errorf("make the sandbox's CA: %w", err)
	}
	j.scrubber = newScrubber(j.secrets)
	j.transport.TLSClientConfig = &tls.Config{RootCAs: trusted(p.ExtraRoots)}
	return j, nil
}

func newTransport(dial dialFunc) *http.Transport {
	return &http.Transport{
		DialContext: dial, ForceAttemptHTTP2: true, DisableCompression: true,
		MaxIdleConns: 32, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute,
		TLSHandshakeTimeout: dialTimeout, MaxResponseHeaderBytes: maxHead,
	}
}

// newServer logs nothing, since a sandbox could fill the log.
func newServer(ctx context.Context, handler http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: dialTimeout, MaxHeaderBytes: maxHead, ErrorLog: log.New(io.Discard, "", 0),
		DisableGeneralOptionsHandler: true,
	}
}

func (j *injector) covers(name string) bool {
	return slices.ContainsFunc(j.secrets, func(s secret) bool { return s.covers(name) })
}

// serve speaks HTTPS as t until the client is done.
func (j *injector) serve(ctx context.Context, client net.Conn, t target) {
	conn := tls.Server(client, &tls.Config{
		NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if t.isNamedBy(hello.ServerName) {
				return j.authority.issue(t.name)
			}
			d := t.misnamed("TLS server name", hello.ServerName)
			if hello.ServerName == "" {
				d = t.denial("a host that is given a credential must be named in the TLS hello")
			}
			j.denied(d)
			return nil, d
		},
	})
	l := &oneListener{conn: conn, addr: client.LocalAddr(), done: make(chan struct{})}
	server := newServer(ctx, func(w http.ResponseWriter, r *http.Request) { j.forward(w, r, t) })
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			_ = l.Close()
		}
	}
	_ = server.Serve(l)
}

// oneListener yields one connection, and then waits to be closed.
type oneListener struct {
	conn net.Conn
	addr net.Addr
	done chan struct{}
	once sync.Once
}

func (l *oneListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneListener) Close() error {
	l.once.Do(func() { close(l.done) })
	return nil
}

func (l *oneListener) Addr() net.Addr { return l.addr }
