package egress

import (
	"bytes"
	"crypto/x509"
	"os"
	"sync"
)

// BundlePath is where a sandbox finds the certificates that it is to trust.
const BundlePath = "/etc/gatehouse-ca.pem"

// bundleVariables name a CA bundle to the common runtimes and libraries.
var bundleVariables = []string{
	"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
	"AWS_CA_BUNDLE", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS",
}

// systemRoots goes into the bundle because most of those variables replace the
// system's roots rather than add to them.
var systemRoots = sync.OnceValue(func() []byte {
	for _, path := range []string{
		os.Getenv("SSL_CERT_FILE"),
		"/etc/ssl/certs/ca-certificates.crt", // Debian, Alpine, Arch
		"/etc/pki/tls/certs/ca-bundle.crt",   // Fedora
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
		"/etc/ssl/ca-bundle.pem", // SUSE
		"/etc/ssl/cert.pem",      // macOS
	} {
		if roots, err := os.ReadFile(path); err == nil {
			return certificates(roots)
		}
	}
	return nil
})

// certificates returns the certificates in a PEM file and nothing else. Such a
// file may hold a private key too, which a sandbox must not be given.
func certificates(pem []byte) []byte {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	var kept []byte
	for _, block := range bytes.Split(pem, []byte(begin))[1:] {
		if body, _, ok := bytes.Cut(block, []byte(end)); ok {
			kept = append(append(append(kept, begin...), body...), end+"\n"...)
		}
	}
	return kept
}

// trusted returns the roots for checking real servers; nil means the system's.
func trusted(extra []byte) *x509.CertPool {
	if len(extra) == 0 {
		return nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(extra)
	return pool
}
