package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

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
	Secret  string    `json:"key,omitempty" doc:"The key itself. It is given once, when the key is created."`
}

// Keys is a list of keys.
type Keys struct {
	Keys []Key `json:"keys"`
}

// NewKey asks for a key.
type NewKey struct {
	User    string    `json:"user" minLength:"1"`
	Name    string    `json:"name,omitempty" maxLength:"100" doc:"What the key is for."`
	Expires time.Time `json:"expires,omitzero" required:"false"`
}

func (g *Gateway) registerKeys(api huma.API) {
	create := operation("create-key", http.MethodPost, "/keys", "Create a key")
	create.DefaultStatus = http.StatusCreated
	huma.Register(api, create, g.createKey)
	huma.Register(api, operation("list-keys", http.MethodGet, "/keys", "List the issued keys"), g.listKeys)
	huma.Register(api, operation("revoke-key", http.MethodDelete, "/keys/{id}", "Revoke a key"), g.revokeKey)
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
	return Key{ID: k.ID, User: k.User, Name: k.Name, State: state, Created: k.Created, Expires: k.Expires, Revoked: k.Revoked}
}

func (g *Gateway) recordKey(ctx context.Context, method string, k auth.Key) error {
	return g.record(ctx, method, fmt.Sprintf("key %s of user %q", k.ID, k.User))
}

func (g *Gateway) createKey(ctx context.Context, in *struct{ Body NewKey }) (*reply[Key], error) {
	want := in.Body
	if g.As(want.User) == nil {
		return nil, noSuchUser(want.User)
	}
	if !want.Expires.IsZero() && want.Expires.Before(time.Now()) {
		return nil, huma.Error422UnprocessableEntity("the expiry is in the past")
	}
	k, secret, err := g.Keys.Create(ctx, want.User, want.Name, want.Expires.UTC())
	if err == nil {
		err = g.recordKey(ctx, "create-key", k)
	}
	if err != nil {
		return nil, huma.Error500InternalServerError(err.Error())
	}
	key := g.describe(k)
	key.Secret = secret
	return ok(key), nil
}

func (g *Gateway) listKeys(context.Context, *struct{}) (*reply[Keys], error) {
	keys := []Key{}
	for _, k := range g.Keys.List() {
		keys = append(keys, g.describe(k))
	}
	return ok(Keys{keys}), nil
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
