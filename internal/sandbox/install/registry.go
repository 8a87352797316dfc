package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"slices"

	"gatehouse/internal/egress"
)

// getenv reads the server's environment, and then the gateway's.
func (o Options) getenv(name string) string { return cmp.Or(o.Env[name], os.Getenv(name)) }

// readSettings returns "" for a missing file. One that cannot be read is an
// error, as going on would send a private package's name to the public registry.
func readSettings(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read registry settings: %w", err)
	}
	return string(text), nil
}

// parseRegistry keeps the address out of its error, as it may hold a password.
func parseRegistry(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("a configured registry is not an http or https URL")
	}
	return u, nil
}

// policy opens the registries and nothing else. The user chose them, so they
// may be at private addresses, as a company's mirror of the public one often is.
func (o Options) policy(ctx context.Context, registries []*url.URL, certFiles ...string) (egress.Policy, error) {
	var p egress.Policy
	entries := slices.Clone(o.Network)
	for _, u := range registries {
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
		entries = append(entries, net.JoinHostPort(u.Hostname(), port))
		addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", u.Hostname()) // the installer will say if it matters
		for _, addr := range addrs {
			if class := egress.Classify(addr); class != egress.Public && class != egress.Metadata && class != egress.LinkLocal && !addr.Unmap().IsUnspecified() {
				entries = append(entries, net.JoinHostPort(addr.Unmap().String(), port))
			}
		}
	}
	certFiles = append(certFiles, o.getenv("NODE_EXTRA_CA_CERTS"), o.getenv("SSL_CERT_FILE"), o.getenv("REQUESTS_CA_BUNDLE"))
	slices.Sort(certFiles)
	for _, path := range slices.Compact(certFiles) {
		if pem, err := os.ReadFile(path); err == nil {
			p.ExtraRoots = append(p.ExtraRoots, pem...)
		}
	}
	var err error
	p.Allow, err = egress.ParseAllowlist(entries)
	return p, err
}
