package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
)

// rig is a Gate for which every name resolves to loopback.
type rig struct {
	*Gate
	mu      sync.Mutex
	denials []Denial
	lookups []string
}

func newRig(t testing.TB, p Policy) *rig {
	r := &rig{}
	r.Gate = must(NewGate(p, func(d Denial) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.denials = append(r.denials, d)
	}))
	r.dialer.Lookup = func(_ context.Context, name string) ([]netip.Addr, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lookups = append(r.lookups, name)
		return loopbacks[:1], nil
	}
	t.Cleanup(r.Close)
	return r
}

// expect checks the denials since it was last called, one for each text.
func (r *rig) expect(t testing.TB, texts ...string) {
	t.Helper()
	r.Sync()
	r.mu.Lock()
	defer r.mu.Unlock()
	ok := len(r.denials) == len(texts)
	for i := 0; ok && i < len(texts); i++ {
		ok = strings.Contains(r.denials[i].Error()+" "+r.denials[i].Fix, texts[i])
	}
	if !ok {
		t.Errorf("denials are %q, want %q", r.denials, texts)
	}
	r.denials = nil
}

func loopbackListener() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

func portOf(l net.Listener) string {
	_, port, _ := net.SplitHostPort(l.Addr().String())
	return port
}

// proxied returns a client that trusts what the sandbox would.
func (r *rig) proxied(t testing.TB) *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(r.Files()[BundlePath])
	transport := &http.Transport{
		Proxy:           http.ProxyURL(must(url.Parse(r.ServeProxy(loopbackListener())["HTTPS_PROXY"]))),
		TLSClientConfig: &tls.Config{RootCAs: roots}, DisableCompression: true,
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// site serves HTTPS for api.test and other.test, under the root that it returns.
func site(t testing.TB, handler http.HandlerFunc) (port string, root []byte) {
	ca := must(newAuthority([]string{"test"}))
	s := httptest.NewUnstartedServer(handler)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.EnableHTTP2 = true
	s.TLS = &tls.Config{Certificates: []tls.Certificate{*must(ca.issue("api.test")), *must(ca.issue("other.test"))}}
	s.StartTLS()
	t.Cleanup(s.Close)
	return portOf(s.Listener), ca.pem
}

// answer is a whole response as text, or the error in its place.
func answer(client *http.Client, request *http.Request) string {
	response, err := client.Do(request)
	if err != nil {
		return "error: " + err.Error()
	}
	defer response.Body.Close()
	var all strings.Builder
	all.WriteString(response.Status + "\n")
	_ = response.Header.Write(&all)
	if _, err := io.Copy(&all, response.Body); err != nil {
		all.WriteString("error: " + err.Error())
	}
	_ = response.Trailer.Write(&all)
	return all.String()
}

func get(address string, header ...string) *http.Request {
	request := must(http.NewRequest(http.MethodGet, address, nil))
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	return request
}
