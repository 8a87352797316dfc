package front

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"gatehouse/internal/auth/sso"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

const metadataPath = "/.well-known/oauth-protected-resource"

// ErrUnavailable is a failure to identify a caller that is not the caller's fault.
var ErrUnavailable = errors.New("the gateway cannot serve this tenant now")

// baseURL is the gateway as the client knows it. The request's Host has been checked.
func baseURL(cfg *config.Config, r *http.Request) string {
	return cmp.Or(cfg.PublicURL, "http://"+r.Host)
}

func scopesOf(cfg *config.Config) (scopes []string) {
	for _, i := range cfg.Issuers {
		scopes = append(scopes, i.Scopes...)
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// resourcePath names the resource at a path. Each MCP endpoint is one of its own, since
// RFC 9728 has clients refuse metadata for any URL but the one they called.
func resourcePath(path string) string {
	if strings.HasPrefix(path, "/mcp/") {
		return path
	}
	return "/mcp"
}

// serveMetadata answers as RFC 9728 says.
func serveMetadata(w http.ResponseWriter, r *http.Request, cfg *config.Config) {
	resource := baseURL(cfg, r) + resourcePath(strings.TrimPrefix(r.URL.EscapedPath(), metadataPath))
	metadata := struct {
		Resource string   `json:"resource"`
		Issuers  []string `json:"authorization_servers"`
		Scopes   []string `json:"scopes_supported,omitempty"`
		Methods  []string `json:"bearer_methods_supported"`
		Name     string   `json:"resource_name"`
	}{Resource: resource, Scopes: scopesOf(cfg), Methods: []string{"header"}, Name: "Gatehouse"}
	for _, i := range cfg.Issuers {
		metadata.Issuers = append(metadata.Issuers, i.URL)
	}
	w.Header().Set("Content-Type", mcp.JSON)
	_, _ = w.Write(mcp.Marshal(metadata))
}

// challenge turns away a request whose bearer was not accepted, as RFC 6750 says.
func challenge(w http.ResponseWriter, r *http.Request, cfg *config.Config, err error) {
	status, parts := http.StatusUnauthorized, []string{`realm="gatehouse"`}
	switch {
	case errors.Is(err, sso.ErrUnreachable) || errors.Is(err, ErrUnavailable): // signing in again would not help
		w.Header().Set("Retry-After", "5")
		turnAway(w, r, http.StatusServiceUnavailable, "the gateway cannot check this key or token now; try again shortly")
		return
	case errors.Is(err, sso.ErrNoPlace):
		turnAway(w, r, http.StatusForbidden, err.Error())
		return
	case errors.Is(err, sso.ErrScope):
		status, parts = http.StatusForbidden, append(parts, `error="insufficient_scope"`)
	case !errors.Is(err, errNoKey):
		parts = append(parts, `error="invalid_token"`)
	}
	if cfg.Issuers != nil {
		parts = append(parts, fmt.Sprintf("resource_metadata=%q", baseURL(cfg, r)+metadataPath+resourcePath(r.URL.EscapedPath())))
	}
	if scopes := scopesOf(cfg); scopes != nil {
		parts = append(parts, fmt.Sprintf("scope=%q", strings.Join(scopes, " ")))
	}
	w.Header().Set("WWW-Authenticate", "Bearer "+strings.Join(parts, ", "))
	turnAway(w, r, status, err.Error())
}
