package egress

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"
)

// Guard is how the gateway itself connects to places that the operator did not
// write: any public address, and beyond that only what is listed.
type Guard struct {
	dialer Dialer
	// Trusted lists hosts with their ports that the operator did write, whatever they resolve to.
	Trusted []string
}

// NewGuard takes entries as ParseAllowlist does, with no bound on ports.
func NewGuard(entries []string) (*Guard, error) {
	allow := Allowlist{rules: []rule{{public: true, low: 1, high: 65535}}}
	for _, entry := range entries {
		rules, err := parseEntry(entry)
		if err != nil {
			return nil, fmt.Errorf("network entry %q: %w", entry, err)
		}
		allow.rules = append(allow.rules, rules...)
	}
	return &Guard{dialer: Dialer{Allow: allow}}, nil
}

// Transport returns a transport that dials through the guard. It uses no proxy,
// which would resolve names where they cannot be checked.
func (g *Guard) Transport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if slices.Contains(g.Trusted, address) {
				return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
			}
			return g.dialer.DialContext(ctx, network, address)
		},
		ForceAttemptHTTP2: true, TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 50 * time.Second,
		MaxIdleConnsPerHost: 64, MaxResponseHeaderBytes: 64 << 10,
	}
}
