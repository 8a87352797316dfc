package oauth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gatehouse/internal/config"
	"gatehouse/internal/oauth/oauthtest"
)

func TestBadMetadataStopsAFlowBeforeTheBrowserLeaves(t *testing.T) {
	type members = map[string]any
	for name, test := range map[string]struct {
		issuer, resource members
		reason           string
	}{
		"another resource":    {nil, members{"resource": "https://other.example/mcp"}, "another resource"},
		"no resource":         {nil, members{"resource": nil}, "another resource"},
		"a plain issuer":      {nil, members{"authorization_servers": []string{"http://as.example"}}, "not an https URL"},
		"a huge document":     {nil, members{"pad": strings.Repeat("x", maxBody)}, "more than"},
		"another issuer":      {members{"issuer": "https://other.example"}, nil, "another issuer"},
		"a script":            {members{"authorization_endpoint": "javascript:alert(1)"}, nil, "not https"},
		"a plain endpoint":    {members{"token_endpoint": "http://as.example/token"}, nil, "not https"},
		"no PKCE":             {members{"code_challenge_methods_supported": []string{"plain"}}, nil, "PKCE"},
		"no way to be client": {members{"registration_endpoint": nil}, nil, "set client_id"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, config.SignIn{})
			r.issuer.Set(oauthtest.Settings{Metadata: test.issuer})
			r.resource.Set(oauthtest.Demands{Issuer: r.issuer, Metadata: test.resource})
			r.shows(r.visit("ana"), 502, test.reason)
			r.is("visits to the issuer", r.count("/authorize"), 0)
		})
	}
}

func TestWellKnownPlacesAreTriedInOrder(t *testing.T) {
	r := newRig(t, config.SignIn{})
	asked := make(chan string, 20)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch asked <- req.URL.Path; req.URL.Path {
		case "/.well-known/oauth-protected-resource":
			http.Redirect(w, req, "/moved", http.StatusFound)
		case "/moved":
			_, _ = fmt.Fprintf(w, `{"resource":"http://%[1]s","authorization_servers":["http://%[1]s/t"]}`, req.Host)
		case "/t/.well-known/openid-configuration":
			_, _ = fmt.Fprintf(w, `{"issuer":"http://%[1]s/t","token_endpoint":"http://%[1]s/token"}`, req.Host)
		default:
			_, _ = fmt.Fprint(w, "<p>a page for every path")
		}
	}))
	defer server.Close()
	r.up.URL = server.URL + "/mcp"
	p, err := r.source("").discover(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	r.is("resource", p.resource, server.URL)
	for _, want := range []string{
		"/mcp", "/mcp", "/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-protected-resource", "/moved",
		"/.well-known/oauth-authorization-server/t", "/.well-known/openid-configuration/t", "/t/.well-known/openid-configuration",
	} {
		r.is("request", <-asked, want)
	}
}

func TestAChallengeThatLedNowhereIsNotKept(t *testing.T) {
	r := newRig(t, config.SignIn{})
	r.resource.Set(oauthtest.Demands{Issuer: r.issuer, MetadataURL: "ftp://mistake.example"})
	r.shows(r.visit("ana"), 502, "not https")
	r.resource.Set(oauthtest.Demands{Issuer: r.issuer})
	r.connect("ana")
}

func TestCovers(t *testing.T) {
	for resource, want := range map[string]bool{
		"https://h.example/a/mcp": true, "https://H.example:443/a/": true, "https://h.example": true,
		"https://h.example/a/m": false, "https://h.example/a/mcp/x": false, "https://h.example/a/mcp#x": false,
		"http://h.example/a/mcp": false, "https://h.example:8443": false, "https://h.example.org": false, "": false,
	} {
		if covers(resource, "https://h.example/a/mcp?x=1") != want {
			t.Errorf("%q: want %v", resource, want)
		}
	}
}

func FuzzParseChallenge(f *testing.F) {
	for header, want := range map[string]string{
		`Bearer`: "{true   []}",
		`bearer Resource_Metadata = "u,v", scope="a  b a",error=e`:      "{true u,v e [a b]}",
		`Basic realm="Bearer scope=\"x\"", Bearer scope=a`:              "{true   [a]}",
		`Negotiate abc==, Bearer error="e", DPoP scope="x", error=nope`: "{true  e []}",
		`DPoP resource_metadata="u"`:                                    "{false   []}",
		`Bearer scope="never ends`:                                      "{true   []}",
	} {
		f.Add(header)
		if got := fmt.Sprint(parseChallenge(http.Header{"Www-Authenticate": {header}})); got != want {
			f.Errorf("%s: got %s, want %s", header, got, want)
		}
	}
	f.Fuzz(func(t *testing.T, header string) {
		c := parseChallenge(http.Header{"Www-Authenticate": {header}})
		if len(c.scopes) > maxScopes || !printable(strings.Join(c.scopes, " ")) || !c.seen && c.metadata != "" {
			t.Errorf("%q gave %+v", header, c)
		}
	})
}
