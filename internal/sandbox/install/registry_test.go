//go:build peers

package install

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const token = "registry-token-0123456789"

// backend builds the package "source", which records what the build could see.
const backend = `
import os, zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(folder + "/source-1-py3-none-any.whl", "w") as z:
        z.writestr("seen.txt", str(os.environ))
        z.writestr("source-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: source\nVersion: 1\n")
        z.writestr("source-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        z.writestr("source-1.dist-info/RECORD", "")
    return "source-1-py3-none-any.whl"
`

// registry is a private npm and Python registry with a package "demo", whose
// program prints its version. It answers only to the token.
type registry struct {
	*httptest.Server
	version   atomic.Int32
	downloads atomic.Int32
	stall     atomic.Pointer[func()] // called in place of the next download
	extra     map[string]string      // more files for the wheel
}

func newRegistry(t *testing.T) *registry {
	r := &registry{}
	r.version.Store(1)
	r.Server = httptest.NewServer(r)
	t.Cleanup(r.Close)
	return r
}

// secure serves the registry over HTTPS as well, and points uv there.
func (r *registry) secure(t *testing.T, o Options) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	validity := x509.Certificate{NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour), BasicConstraintsValid: true}
	root, leaf := validity, validity
	root.IsCA, root.Subject.CommonName, leaf.DNSNames = true, "root", []string{"localhost"}
	s := httptest.NewUnstartedServer(r)
	s.TLS = &tls.Config{Certificates: []tls.Certificate{{
		Certificate: [][]byte{must(x509.CreateCertificate(rand.Reader, &leaf, &root, key.Public(), key))}, PrivateKey: key,
	}}}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	dir := t.TempDir()
	der := must(x509.CreateCertificate(rand.Reader, &root, &root, key.Public(), key))
	write(t, dir, map[string]string{"root.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), "uv.toml": ""})
	o.Env["SSL_CERT_FILE"], o.Env["UV_CONFIG_FILE"] = dir+"/root.pem", dir+"/uv.toml"
	o.Env["UV_DEFAULT_INDEX"] = "own=" + strings.Replace(s.URL, "127.0.0.1", "localhost", 1) + "/simple"
}

func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if _, password, _ := request.BasicAuth(); password != token && request.Header.Get("Authorization") != "Bearer "+token {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	version := fmt.Sprintf("%d.0.0", r.version.Load())
	// The script records what it could see.
	manifest := fmt.Sprintf(`{"name":"demo","version":%q,"bin":{"run-demo":"cli.js"},"scripts":{"postinstall":"env >ran; cat ~/.npmrc >>ran; true"}`, version)
	switch path := request.URL.Path; {
	case path == "/demo":
		_, _ = fmt.Fprintf(w, `{"name":"demo","dist-tags":{"latest":%q},"versions":{%[1]q:%s,"dist":{"tarball":"%s/demo-%[1]s.tgz"}}}}`, version, manifest, r.URL)
	case strings.HasSuffix(path, ".tgz"):
		if stall := r.stall.Swap(nil); stall != nil {
			(*stall)()
			return
		}
		r.downloads.Add(1)
		_, _ = w.Write(tarball(map[string]string{"package.json": manifest + "}", "cli.js": "#!/usr/bin/env node\nconsole.log('" + version + "', process.argv[2])"}))
	case path == "/simple/demo/":
		w.Header().Set("Content-Type", "text/html")
		_, _ = fmt.Fprintf(w, `<a href="/demo-%s-py3-none-any.whl">demo</a>`, version)
	case strings.HasSuffix(path, ".whl"):
		info := "demo-" + version + ".dist-info/"
		_, _ = w.Write(wheel(r.extra, map[string]string{
			"demo.py":                 "import sys\ndef main(): print('" + version + "', sys.argv[1])",
			info + "METADATA":         "Metadata-Version: 2.1\nName: demo\nVersion: " + version + "\n",
			info + "WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			info + "entry_points.txt": "[console_scripts]\ndemo = demo:main\n",
			info + "RECORD":           "",
		}))
	case path == "/simple/source/":
		w.Header().Set("Content-Type", "text/html")
		_, _ = fmt.Fprint(w, `<a href="/source-1.tar.gz">source</a>`)
	case path == "/source-1.tar.gz":
		_, _ = w.Write(tarball(map[string]string{
			"pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']", "backend.py": backend,
		}))
	default:
		http.NotFound(w, request)
	}
}

func tarball(files map[string]string) []byte {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	w := tar.NewWriter(z)
	for name, text := range files {
		_ = w.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o755, Size: int64(len(text))})
		must(w.Write([]byte(text)))
	}
	_, _ = w.Close(), z.Close()
	return out.Bytes()
}

func wheel(extra, files map[string]string) []byte {
	maps.Copy(files, extra)
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for name, text := range files {
		must(must(w.Create(name)).Write([]byte(text)))
	}
	_ = w.Close()
	return out.Bytes()
}

// options lead npm and uv to the registry, whatever the user has configured.
func (r *registry) options(t *testing.T) Options {
	dir := t.TempDir()
	write(t, dir, map[string]string{
		"npmrc":   strings.TrimPrefix(r.URL, "http:") + "/:_authToken=" + token,
		"uv.toml": fmt.Sprintf("[[index]]\nname = 'own'\nurl = '%s/simple'\n", r.URL),
	})
	return Options{Env: map[string]string{
		"npm_config_userconfig": dir + "/npmrc", "npm_config_registry": r.URL,
		"UV_CONFIG_FILE": dir + "/uv.toml", "UV_INDEX_OWN_USERNAME": "user", "UV_INDEX_OWN_PASSWORD": token,
		"UV_DEFAULT_INDEX": "own=" + r.URL + "/simple",
	}}
}
