// Package front is where clients come in: it checks where a request is from and
// whose it is, and turns MCP of either era into calls on the path.
package front

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"gatehouse/internal/audit"
	"gatehouse/internal/auth"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

// Door is the handler for every request to the gateway.
type Door struct {
	Config func() *config.Config
	// Identify returns a new Caller for the key. With an error, the Caller
	// still says what is known of the key.
	Identify func(key string, hash auth.Hash) (*call.Caller, error)
	Ready    func(context.Context) error
	Audit    *audit.Log
	MCP      func(tenant string) (*Endpoint, error)
	Connect  http.Handler // the pages on which users sign in to servers
	API      http.Handler
}

func (d *Door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !d.admit(w, r) {
		return
	}
	path := r.URL.Path
	scope, isMCP := strings.CutPrefix(path, "/mcp")
	isMCP = isMCP && (scope == "" || scope[0] == '/')
	switch {
	case path == "/healthz":
		plain(w, http.StatusOK, "ok")
	case path == "/readyz":
		if err := d.Ready(r.Context()); err != nil {
			plain(w, http.StatusServiceUnavailable, err.Error())
		} else {
			plain(w, http.StatusOK, "ok")
		}
	case strings.HasPrefix(path, "/connect/"):
		d.Connect.ServeHTTP(w, r)
	case (path == metadataPath || strings.HasPrefix(path, metadataPath+"/mcp")) && d.Config().Issuers != nil:
		serveMetadata(w, r, d.Config())
	case !isMCP && !isAPI(r):
		plain(w, http.StatusNotFound, "This is Gatehouse. MCP is at /mcp, and the API is described at /api/openapi.json.")
	default:
		identity, caller := d.authenticate(w, r)
		if caller != nil && isMCP {
			if endpoint, err := d.MCP(caller.Tenant); err == nil {
				endpoint.serve(w, r, strings.Trim(scope, "/"), identity, caller)
			} else {
				challenge(w, r, d.Config(), err)
			}
		} else if caller != nil {
			d.serveAPI(w, r.WithContext(call.WithIdentity(r.Context(), identity)))
		}
	}
}

func isAPI(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/api/") }

func (d *Door) serveAPI(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 && mcp.MediaType(r.Header.Get("Content-Type")) != mcp.JSON {
		turnAway(w, r, http.StatusUnsupportedMediaType, wrongContentType)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	d.API.ServeHTTP(w, r)
}

const wrongContentType = "Content-Type must be application/json"

// admit keeps out web pages: one of another origin, and one whose own name was
// pointed at this address.
func (d *Door) admit(w http.ResponseWriter, r *http.Request) bool {
	cfg := d.Config()
	if !knownHost(cfg, r) {
		turnAway(w, r, http.StatusForbidden, fmt.Sprintf("Host %.100q is not a name of this gateway; if it should be, add it to hosts in the config", r.Host))
		return false
	}
	origins := r.Header["Origin"]
	if len(origins) == 0 {
		return true
	}
	origin, host := strings.ToLower(strings.Join(origins, ",")), strings.ToLower(r.Host)
	if origin == "http://"+host || origin == "https://"+host {
		return true
	}
	if !slices.Contains(cfg.Origins, origin) {
		turnAway(w, r, http.StatusForbidden, fmt.Sprintf("Origin %.100q may not call this gateway; if it should, add it to origins in the config", origin))
		return false
	}
	h := w.Header()
	h.Set("Access-Control-Allow-Origin", origins[0])
	h.Set("Access-Control-Expose-Headers", mcp.HeaderSession+", WWW-Authenticate")
	h.Set("Vary", "Origin")
	if r.Method != http.MethodOptions {
		return true
	}
	h.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	h.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.WriteHeader(http.StatusNoContent)
	return false
}

// knownHost accepts a listed name, loopback, and the address that the request
// came in on. Beyond loopback it accepts any address, since NAT hides the real
// one and an address cannot be rebound.
func knownHost(cfg *config.Config, r *http.Request) bool {
	host := r.Host
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		host = host[:i]
	}
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if ip.IsLoopback() || local != nil && !local.IP.IsLoopback() {
			return true
		}
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	return host == "localhost" || slices.Contains(cfg.Hosts, host) || strings.HasPrefix(cfg.Listen, host+":") && host != ""
}

var errNoKey = errors.New("a key is needed: send the header \"Authorization: Bearer KEY\", with a key from `gatehouse key create USER`")

const maxInstanceID = 128

// authenticate answers the request itself if it returns no caller.
func (d *Door) authenticate(w http.ResponseWriter, r *http.Request) (call.Identity, *call.Caller) {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	key = strings.TrimSpace(key)
	hash, instance := auth.HashOf(key), r.Header.Get(mcp.HeaderInstance)
	if instance == "" {
		instance = windowOf(r.Header.Get(mcp.HeaderSession))
	}
	workspace, _ := mcp.DecodeHeader(r.Header.Get(mcp.HeaderWorkspace)) // one that is malformed lies under no workspaces
	var identity call.Identity
	identity = func() (*call.Caller, error) {
		c, err := d.Identify(key, hash)
		c.Instance, c.Workspace, c.Renew = instance, workspace, identity
		return c, err
	}
	caller, err := identity()
	if !strings.EqualFold(scheme, "Bearer") || key == "" {
		err = errNoKey
	}
	switch {
	case err != nil:
		d.Audit.Refuse(caller, "", "", call.Unauthenticated, fmt.Sprintf("%s %.100s from %s: %v", r.Method, r.URL.Path, r.RemoteAddr, err))
		challenge(w, r, d.Config(), err)
	case len(instance) > maxInstanceID:
		turnAway(w, r, http.StatusBadRequest, fmt.Sprintf("%s is longer than %d bytes", mcp.HeaderInstance, maxInstanceID))
	default:
		return identity, caller
	}
	return nil, nil
}

func plain(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, text)
}

// turnAway answers in the format that a client of the path expects.
func turnAway(w http.ResponseWriter, r *http.Request, status int, why string) {
	if !isAPI(r) {
		writeJSON(w, status, &mcp.Message{Error: mcp.Errorf(mcp.CodeInvalidRequest, "%s", why)})
		return
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_, _ = w.Write(mcp.Marshal(map[string]any{"title": http.StatusText(status), "status": status, "detail": why}))
}
