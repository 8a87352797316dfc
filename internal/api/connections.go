package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/oauth"
)

// Connection says whether the caller is signed in to a server.
type Connection struct {
	Server    string `json:"server"`
	Kind      string `json:"kind" enum:"oauth,key,service" doc:"A service identity is everyone's, and an admin connects it."`
	Connected bool   `json:"connected"`
	URL       string `json:"url,omitempty" doc:"For the caller alone to open in a browser."`
}

// Connections is a list of connections.
type Connections struct {
	Connections []Connection `json:"connections"`
	More
}

// Login finishes signing in. With neither member it asks for a link.
type Login struct {
	Code string `json:"code,omitempty" maxLength:"100" doc:"What the last page showed."`
	Key  string `json:"key,omitempty" maxLength:"8192" doc:"A personal API key."`
}

func registerConnections(api huma.API) {
	register(api, forAnyUser(operation("list-connections", http.MethodGet, "/connections", "List the servers that the caller can sign in to")), (*Gateway).listConnections)
	register(api, forAnyUser(operation("login", http.MethodPost, "/connections/{server}", "Sign in to a server")), (*Gateway).login)
	register(api, forAnyUser(operation("logout", http.MethodDelete, "/connections/{server}", "Forget the caller's credentials for a server")), (*Gateway).logout)
}

// withSource does something with the caller's credentials for a server, and then describes them.
func (g *Gateway) withSource(ctx context.Context, server string, do func(*oauth.Source, *Connection) error) (*reply[Connection], error) {
	source, settings, err := g.Pool.Source(callerOf(ctx), server)
	if err != nil {
		return nil, huma.Error404NotFound(err.Error())
	}
	c := Connection{Server: server, Kind: "oauth"}
	if settings.KeyHeader != "" {
		c.Kind = "key"
	} else if !settings.Personal {
		c.Kind = "service"
	}
	if err := do(source, &c); err != nil {
		return nil, huma.Error422UnprocessableEntity(err.Error())
	}
	c.Connected = source.Connected(ctx)
	return ok(c), nil
}

func (g *Gateway) listConnections(ctx context.Context, in *struct{ Paging }) (*reply[Connections], error) {
	var all []Connection
	for _, s := range g.Config().Servers {
		if c, err := g.withSource(ctx, s.Name, func(*oauth.Source, *Connection) error { return nil }); err == nil {
			all = append(all, c.Body)
		}
	}
	all, more, err := page(all, in.Paging, func(c Connection) string { return c.Server })
	return ok(Connections{all, more}), err
}

func (g *Gateway) login(ctx context.Context, in *struct {
	Server string `path:"server"`
	Body   *Login
},
) (*reply[Connection], error) {
	return g.withSource(ctx, in.Server, func(source *oauth.Source, c *Connection) error {
		switch {
		case in.Body != nil && in.Body.Key != "":
			return source.SetKey(ctx, in.Body.Key)
		case in.Body != nil && in.Body.Code != "":
			return source.Confirm(ctx, in.Body.Code)
		}
		c.URL = source.Link()
		return nil
	})
}

func (g *Gateway) logout(ctx context.Context, in *struct {
	Server string `path:"server"`
},
) (*reply[Connection], error) {
	return g.withSource(ctx, in.Server, func(source *oauth.Source, _ *Connection) error { return source.Disconnect(ctx) })
}
