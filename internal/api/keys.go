package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/audit"
	"gatehouse/internal/auth"
)

// Key describes an API key.
type Key struct {
	ID      string    `json:"id"`
	User    string    `json:"user"`
	Name    string    `json:"name,omitempty"`
	State   string    `json:"state" enum:"active,expired,revoked,no_user" doc:"no_user: its user is not in the config now."`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero" required:"false"`
	Revoked time.Time `json:"revoked,omitzero" required:"false"`
	Minted  bool      `json:"minted,omitempty"`
	Secret  string    `json:"key,omitempty" doc:"The key itself. It is given once, when the key is created."`
}

// Keys is a list of keys.
type Keys struct {
	Keys []Key `json:"keys"`
	More
}

// NewKey asks for a key.
type NewKey struct {
	User    string    `json:"user" minLength:"1"`
	Name    string    `json:"name,omitempty" maxLength:"100" doc:"What the key is for."`
	Expires time.Time `json:"expires,omitzero" required:"false"`
}

func registerKeys(api huma.API) {
	create := operation("create-key", http.MethodPost, "/keys", "Create a key")
	create.DefaultStatus = http.StatusCreated
	register(api, create, (*Gateway).createKey)
	register(api, operation("list-keys", http.MethodGet, "/keys", "List the issued keys"), (*Gateway).listKeys)
	register(api, operation("revoke-key", http.MethodDelete, "/keys/{id}", "Revoke a key"), (*Gateway).revokeKey)
}

func (g *Gateway) describe(k auth.Key) Key {
	state := "active"
	switch err := auth.Validity(k); {
	case errors.Is(err, auth.ErrRevoked):
		state = "revoked"
	case err != nil:
		state = "expired"
	case g.As(k.User) == nil:
		state = "no_user"
	}
	return Key{ID: k.ID, User: k.User, Name: k.Name, State: state, Created: k.Created, Expires: k.Expires, Revoked: k.Revoked, Minted: k.Minted != nil}
}

func (g *Gateway) recordKey(ctx context.Context, method string, k auth.Key) error {
	return g.record(ctx, method, fmt.Sprintf("key %s of user %q in tenant %q", k.ID, k.User, k.Tenant))
}

func (g *Gateway) createKey(ctx context.Context, in *struct{ Body NewKey }) (*reply[Key], error) {
	return g.createIn(ctx, g, in.Body)
}

func (g *Gateway) createIn(ctx context.Context, tenant *Gateway, want NewKey) (*reply[Key], error) {
	if tenant.As(want.User) == nil {
		return nil, noSuchUser(want.User)
	}
	if !want.Expires.IsZero() && want.Expires.Before(time.Now()) {
		return nil, huma.Error422UnprocessableEntity("the expiry is in the past")
	}
	return g.issue(ctx, tenant, "create-key", auth.Key{User: want.User, Name: want.Name, Expires: want.Expires.UTC()})
}

// issue makes a key in a tenant. If that is not the caller's own, both audit logs say so.
func (g *Gateway) issue(ctx context.Context, tenant *Gateway, method string, want auth.Key) (*reply[Key], error) {
	if err := tenant.Room(ctx, len(want.Minted)); err != nil && tenant == g {
		return nil, failed(err)
	}
	k, secret, err := tenant.Keys.Create(ctx, want)
	if err == nil {
		err = g.recordKey(ctx, method, k)
	}
	if err == nil && tenant != g {
		err = g.Audit.Write(audit.Record{Tenant: k.Tenant, Method: "api/" + method, Outcome: audit.OK, Detail: fmt.Sprintf("key %s of user %q, by the operator", k.ID, k.User)})
	}
	if err != nil {
		return nil, failed(err)
	}
	key := tenant.describe(k)
	key.Secret = secret
	return ok(key), nil
}

func (g *Gateway) listKeys(_ context.Context, in *struct{ Paging }) (*reply[Keys], error) {
	var keys []Key
	for _, k := range g.Keys.List() {
		keys = append(keys, g.describe(k))
	}
	keys, more, err := page(keys, in.Paging, func(k Key) string { return k.Created.Format(sortable) + k.ID })
	return ok(Keys{keys, more}), err
}

func (g *Gateway) revokeKey(ctx context.Context, in *struct {
	ID string `path:"id"`
},
) (*reply[Key], error) {
	k, err := g.Keys.Revoke(context.WithoutCancel(ctx), in.ID)
	if errors.Is(err, auth.ErrUnknown) {
		return nil, huma.Error404NotFound("no issued key has that id; `gatehouse key list` shows them, and a key in the config ends when it is taken out")
	}
	g.Recheck()
	if err == nil {
		err = g.recordKey(ctx, "revoke-key", k)
	}
	if err != nil {
		return nil, huma.Error500InternalServerError("the key is refused for now, but: " + err.Error())
	}
	return ok(g.describe(k)), nil
}
