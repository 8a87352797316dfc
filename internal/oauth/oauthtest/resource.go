package oauthtest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Demands are what a test can change about a Resource.
type Demands struct {
	Issuer      *Issuer
	Scope       string         // that every request needs
	MetadataURL string         // to name in challenges, in place of the true one
	Metadata    map[string]any // replaces members of the metadata
}

// Resource is a server that takes only its issuer's tokens, and only those meant for it.
type Resource struct {
	URL string // ends in /mcp

	mu      sync.Mutex
	demands Demands
	seen    []string
}

// NewResource starts a resource that ends with the test. Its metadata is at no well-known path.
func NewResource(t testing.TB, d Demands, serve func(http.ResponseWriter, *http.Request, Grant)) *Resource {
	res := &Resource{demands: d}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		res.mu.Lock()
		d := res.demands
		if token != "" {
			res.seen = append(res.seen, token)
		}
		res.mu.Unlock()
		challenge := fmt.Sprintf("Bearer resource_metadata=%q, scope=%q", cmp.Or(d.MetadataURL, res.URL+"/about"), d.Scope)
		switch g, ok := d.Issuer.Lookup(token); {
		case r.URL.Path == "/mcp/about":
			m := map[string]any{"resource": res.URL, "authorization_servers": []string{d.Issuer.URL}}
			maps.Copy(m, d.Metadata)
			reply(w, http.StatusOK, m)
		case r.URL.Path != "/mcp":
			http.NotFound(w, r)
		case !ok || g.Resource != res.URL:
			w.Header().Set("WWW-Authenticate", challenge)
			w.WriteHeader(http.StatusUnauthorized)
		case d.Scope != "" && !slices.Contains(strings.Fields(g.Scope), d.Scope):
			w.Header().Set("WWW-Authenticate", challenge+`, error="insufficient_scope"`)
			w.WriteHeader(http.StatusForbidden)
		default:
			serve(w, r, g)
		}
	}))
	t.Cleanup(func() { _ = server.Config.Close() }) // Close would wait for open streams
	res.URL = server.URL + "/mcp"
	return res
}

// Set replaces the demands.
func (r *Resource) Set(d Demands) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.demands = d
}

// Seen returns every token that was presented, good or not.
func (r *Resource) Seen() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}
