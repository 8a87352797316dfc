package egress

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func readAll(r io.Reader) (string, error) {
	data, err := io.ReadAll(r)
	return string(data), err
}

func serveTCP(t testing.TB, l net.Listener, handle func(net.Conn)) (port string) {
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return portOf(l)
}

// greeter speaks first, and then echoes.
func greeter(conn net.Conn) {
	_, _ = io.WriteString(conn, "hello ")
	_, _ = io.Copy(conn, conn)
}

func TestDeclaredPlacesAreReached(t *testing.T) {
	port := serveTCP(t, loopbackListener(), greeter)
	n := newNamespace(t, Policy{Allow: allow("db.test:"+port, "*.wild.test:"+port, "localhost:"+port, "many.test:1-600")})
	for _, host := range []string{"db.test.", "DB.test.", "a.b.wild.test.", "127.0.0.1", "[::1]"} {
		conn := must(n.Dial("tcp", host+":"+port))
		// Each step waits for the last, so nothing may be held back.
		for _, step := range [][2]string{{"", "hello "}, {"GE", "GE"}, {"T x", "T x"}, {"\n", "\n"}} {
			must(io.WriteString(conn, step[0]))
			if got, err := readAll(io.LimitReader(conn, int64(len(step[1])))); got != step[1] {
				t.Errorf("%s: got %q, %v", host, got, err)
			}
		}
		must(io.WriteString(conn, "bye"))
		closeWrite(conn)
		if got, err := readAll(conn); got != "bye" || err != nil {
			t.Errorf("%s after a half-close: got %q, %v", host, got, err)
		}
		_ = conn.Close()
	}
	n.expect(t)
}

func TestEverythingElseIsRefusedAndReported(t *testing.T) {
	var reached atomic.Int32
	port := serveTCP(t, loopbackListener(), func(net.Conn) { reached.Add(1) })
	n := newNamespace(t, Policy{Allow: allow("db.test:" + port)})
	stale := n.names.block.Addr().String() + ":" + port
	for address, want := range map[string]string{
		"data.other.test.:" + port: `network = ["data.other.test:443"]`,
		"db.test.:" + port:         fmt.Sprintf(`loopback address 127.0.0.1, which is not listed network = ["db.test:%s", "localhost:%[1]s"]`, port),
		"db.test.:22":              `network = ["db.test:22"]`,
		"127.0.0.1:" + port:        `network = ["localhost:` + port,
		"127.0.0.1:5432":           `network = ["localhost:5432"]`,
		"192.0.2.1:" + port:        `network = ["192.0.2.1:` + port,
		"192.0.2.1:22":             `network = ["192.0.2.1:22"]`,
		"[2001:db8::1]:" + port:    `network = ["[2001:db8::1]:` + port,
		"[2001:db8::1]:22":         `network = ["[2001:db8::1]:22"]`,
		stale:                      reasonStale,
	} {
		if _, err := n.exchange(address, ""); err == nil {
			t.Errorf("%s was reached", address)
		}
		n.expect(t, want)
	}
	for _, address := range []string{"192.0.2.1:53", "[2001:db8::1]:123"} {
		conn := must(n.Dial("udp", address))
		must(conn.Write([]byte("data")))
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.Close()
		n.expect(t, address+" is blocked: only TCP")
	}
	if reached.Load() != 0 || fmt.Sprint(n.lookups) != "[db.test]" {
		t.Errorf("%d connections got out, and %v were looked up", reached.Load(), n.lookups)
	}
}

func TestDNSQueriesNeverLeave(t *testing.T) {
	n := newNamespace(t, Policy{Allow: allow("*.wild.test:443")})
	if addrs := must(n.Resolver.LookupNetIP(t.Context(), "ip", "data.wild.test.")); len(addrs) != 1 || Classify(addrs[0]) != Public {
		t.Errorf("the stand-ins are %v", addrs)
	}
	if _, err := n.Resolver.LookupTXT(t.Context(), "data.wild.test."); err == nil || len(n.lookups) > 0 {
		t.Errorf("TXT: %v; looked up %v", err, n.lookups)
	}
	n.expect(t)
}

func TestASandboxsOwnListenersWork(t *testing.T) {
	n := newNamespace(t, Policy{})
	config := net.ListenConfig{Control: n.moveInside}
	port := serveTCP(t, must(config.Listen(t.Context(), "tcp4", "127.0.0.1:9222")), greeter)
	if got, err := n.exchange("127.0.0.1:"+port, "self"); got != "hello self" {
		t.Errorf("got %q, %v", got, err)
	}
	reset(must(n.Dial("tcp", "127.0.0.1:"+port)))
	n.expect(t)
}

func TestTLSMustNameTheHostThatWasDialled(t *testing.T) {
	port, root := site(t, func(http.ResponseWriter, *http.Request) {})
	n := newNamespace(t, Policy{Allow: allow("api.test:"+port, "localhost:"+port)})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(root)
	for name, want := range map[string][]string{"api.test": nil, "other.test": {"TLS server name names other.test"}} {
		conn, err := tls.DialWithDialer(&n.Dialer, "tcp", "api.test.:"+port, &tls.Config{ServerName: name, RootCAs: roots})
		if (err == nil) != (want == nil) {
			t.Errorf("%s: %v", name, err)
		}
		if err == nil {
			_ = conn.Close()
		}
		n.expect(t, want...)
	}
	_, _ = n.exchange("api.test.:"+port, "\x16\x03\x01\x00\x05\x01\x00\x00\x01x")
	n.expect(t, "malformed")
}

func TestEveryPlainRequestMustNameTheHost(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		if !strings.HasPrefix(r.Host, "api.test") {
			t.Errorf("%s was reached", r.Host)
		}
		_, _ = fmt.Fprintf(w, "<%d>", size)
	}))
	defer s.Close()
	port := portOf(s.Listener)
	n := newNamespace(t, Policy{Allow: allow("api.test:"+port, "localhost:"+port)})
	const good, bad = "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n", "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"
	const post = "POST / HTTP/1.1\r\nHost: api.test:80\r\n"
	large := post + "Content-Length: 100000\r\n\r\n" + strings.Repeat("x", 100000)
	chunked := post + "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n"
	if got, _ := n.exchange("api.test.:"+port, large+chunked+good); !strings.Contains(got, "<100000>") || !strings.Contains(got, "<3>") || !strings.Contains(got, "<0>") {
		t.Errorf("got %q", got)
	}
	n.expect(t)
	for _, text := range []string{
		bad, "\r\n" + bad, good + bad, large + bad, chunked + bad,
		post + "Upgrade: websocket\r\n\r\n" + bad,
		"GET http://other.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n",
		strings.Replace(bad, "/", "/"+strings.Repeat("x", 20000), 1),
	} {
		_, _ = n.exchange("api.test.:"+port, text)
		n.expect(t, "Host header names other.test")
	}
}

func TestCredentialsWorkWithoutAProxy(t *testing.T) {
	var seen atomic.Value
	port, root := site(t, func(_ http.ResponseWriter, r *http.Request) { seen.Store(r.Header.Get("Authorization")) })
	greeting := serveTCP(t, loopbackListener(), greeter)
	p := tokenPolicy(port, root)
	p.Allow = allow("api.test:"+port, "localhost:"+port, "api.test:"+greeting, "localhost:"+greeting)
	n := newNamespace(t, p)
	client := n.proxied(t)
	transport := client.Transport.(*http.Transport)
	transport.Proxy, transport.DialContext = nil, n.DialContext
	if got := answer(client, get("https://api.test.:"+port, "Authorization", n.Env()["TOKEN"])); seen.Load() != token {
		t.Errorf("the site saw %q and answered %s", seen.Load(), got)
	}
	if got, err := n.exchange("api.test.:"+greeting, "ssh"); got != "hello ssh" {
		t.Errorf("another protocol on the same host: %q, %v", got, err)
	}
}

func TestConnectionsAreBoundedAndEndWithTheGate(t *testing.T) {
	port := serveTCP(t, loopbackListener(), greeter)
	n := newNamespace(t, Policy{Allow: allow("localhost:" + port)})
	n.open.Store(maxConnections - 1)
	last := must(n.Dial("tcp", "127.0.0.1:"+port))
	defer last.Close()
	must(last.Read(make([]byte, 6)))
	if _, err := n.exchange("127.0.0.1:"+port, ""); err == nil {
		t.Error("one connection too many was served")
	}
	n.expect(t, "connections open")
	n.Close()
	if got, _ := readAll(last); got != "" {
		t.Errorf("got %q", got)
	}
}

func BenchmarkThroughput(b *testing.B) {
	chunk := make([]byte, 256<<10)
	for name, serve := range map[string]bool{"download": true, "upload": false} {
		pump := func(conn net.Conn, send bool, chunks int) {
			for buffer := make([]byte, len(chunk)); chunks != 0; chunks-- {
				var err error
				if send {
					_, err = conn.Write(chunk)
				} else {
					_, err = io.ReadFull(conn, buffer)
				}
				if err != nil {
					return
				}
			}
		}
		port := serveTCP(b, loopbackListener(), func(conn net.Conn) { pump(conn, serve, -1) })
		n := newNamespace(b, Policy{Allow: allow("bulk.test:"+port, "localhost:"+port)})
		for route, dial := range map[string]func() (net.Conn, error){
			"direct": func() (net.Conn, error) { return net.Dial("tcp", "127.0.0.1:"+port) },
			"gate":   func() (net.Conn, error) { return n.Dial("tcp", "bulk.test.:"+port) },
		} {
			b.Run(name+"/"+route, func(b *testing.B) {
				conn := must(dial())
				defer conn.Close()
				b.SetBytes(int64(len(chunk)))
				b.ResetTimer()
				pump(conn, !serve, b.N)
			})
		}
	}
}

func BenchmarkNewGate(b *testing.B) {
	for name, p := range map[string]Policy{"plain": {Allow: allow("public")}, "credential": tokenPolicy("443", nil)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(NewGate(p, nil)).Close()
			}
		})
	}
}
