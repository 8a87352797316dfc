//go:build linux

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func (g *gateway) setSecret(name, value string) {
	g.t.Helper()
	cmd := g.command(nil, "secret", "set", name)
	cmd.Stdin = strings.NewReader(value + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		g.t.Fatalf("secret set: %v\n%s", err, out)
	}
}

// trustedSite serves *.localhost over HTTPS with a certificate that the gateway trusts, and returns its port.
func (g *gateway) trustedSite(h http.HandlerFunc) string {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	cert := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"api.localhost", "other.localhost"}}
	der := must(x509.CreateCertificate(rand.Reader, cert, cert, key.Public(), key))
	s := httptest.NewUnstartedServer(h)
	s.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	g.t.Cleanup(s.Close)
	writeFile(g.t, g.home+"/roots.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	g.env = append(g.env, "SSL_CERT_FILE="+g.home+"/roots.pem")
	return portOf(s.URL)
}

func TestSandboxHoldsOnlyAPlaceholderForASecret(t *testing.T) {
	t.Parallel()
	const token = "real-token-0123456789"
	g, received := newGateway(t), make(chan string, 8)
	port := g.trustedSite(func(w http.ResponseWriter, r *http.Request) {
		received <- r.Header.Get("Authorization") + " " + r.URL.RawQuery
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	})
	g.configure(everyone, errandServer("plain"), errandServer("s", `network = ["*.localhost:`+port+`", "localhost:`+port+`"]`, `credential "TOKEN" {
  value = secret("api")
  hosts = ["api.localhost"]
}`))
	g.start()
	ana := g.client(t, modern, "ana")
	contains(t, g.run("status"), "gatehouse secret set api")
	lacks(t, ana.tools(), "s__get")
	worked(t, ana.errand("plain__say", "unaffected"))

	g.setSecret("api", token)
	request := func(host string) (placeholder, sent string) {
		t.Helper()
		eventually(t, "the server's start", func() bool { return strings.Contains(ana.tools(), "s__get") })
		placeholder = ana.errand("s__say", "$TOKEN").text()
		equal(t, "what the sandbox reads back", ana.errand("s__get", "https://"+host+":"+port+"/?$TOKEN").text(), "Bearer "+placeholder)
		if t.Failed() {
			t.FailNow()
		}
		return placeholder, <-received
	}
	placeholder, sent := request("api.localhost")
	equal(t, "at the named host", sent, "Bearer "+token+" "+placeholder)
	_, sent = request("other.localhost")
	equal(t, "at another host", sent, "Bearer "+placeholder+" "+placeholder)
	lacks(t, worked(t, ana.errand("s__env", ""))+g.run("audit", "list", "--json")+g.run("secret", "list")+g.output.String(), token)

	g.stop()
	must(0, filepath.WalkDir(g.dataPath(""), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(string(must(os.ReadFile(path))), token) {
			t.Errorf("%s holds the secret", path)
		}
		return err
	}))
	contains(t, g.fails([]string{"GATEHOUSE_MASTER_KEY=" + strings.Repeat("0", 64)}, "serve", "--listen", "127.0.0.1:0"), "another master key")
	contains(t, g.fails([]string{"GATEHOUSE_MASTER_KEY=short"}, "serve", "--listen", "127.0.0.1:0"), "64 hex digits")

	g.start()
	ana = g.client(t, modern, "ana")
	_, sent = request("api.localhost")
	contains(t, sent, token)
	g.setSecret("api", "second-token-0123456789")
	_, sent = request("api.localhost")
	contains(t, sent, "second-token")
	g.run("secret", "delete", "api")
	contains(t, ana.errand("s__say", "").Raw, "gatehouse secret set api")
}
