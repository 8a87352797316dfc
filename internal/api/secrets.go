package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/config"
)

// Secret names a stored secret. No route gives its value back.
type Secret struct {
	Name string `json:"name"`
}

// Secrets is a list of secrets.
type Secrets struct {
	Secrets []Secret `json:"secrets"`
	More
}

// SecretValue is what a secret is set to.
type SecretValue struct {
	Value string `json:"value" minLength:"1" maxLength:"65536"`
}

func registerSecrets(api huma.API) {
	register(api, operation("list-secrets", http.MethodGet, "/secrets", "List the names of the secrets"), (*Gateway).listSecrets)
	register(api, operation("set-secret", http.MethodPut, "/secrets/{name}", "Store a secret"), (*Gateway).setSecret)
	register(api, operation("delete-secret", http.MethodDelete, "/secrets/{name}", "Delete a secret"), (*Gateway).deleteSecret)
}

func (g *Gateway) listSecrets(_ context.Context, in *struct{ Paging }) (*reply[Secrets], error) {
	var list []Secret
	for name := range g.Secrets.All() {
		list = append(list, Secret{name})
	}
	list, more, err := page(list, in.Paging, func(s Secret) string { return s.Name })
	return ok(Secrets{list, more}), err
}

func (g *Gateway) setSecret(ctx context.Context, in *struct {
	Name string `path:"name"`
	Body SecretValue
},
) (*reply[Secret], error) {
	if !config.SecretName.MatchString(in.Name) {
		return nil, huma.Error422UnprocessableEntity("a secret's name is at most 128 letters, digits, dots, dashes and underscores")
	}
	return g.changeSecret(ctx, "set-secret", in.Name, &in.Body.Value)
}

func (g *Gateway) deleteSecret(ctx context.Context, in *struct {
	Name string `path:"name"`
},
) (*reply[Secret], error) {
	if _, found := g.Secrets.All()[in.Name]; !found {
		return nil, huma.Error404NotFound(fmt.Sprintf("there is no secret %q", in.Name))
	}
	return g.changeSecret(ctx, "delete-secret", in.Name, nil)
}

func (g *Gateway) changeSecret(ctx context.Context, method, name string, value *string) (*reply[Secret], error) {
	if err := g.record(ctx, method, "secret "+name); err != nil {
		return nil, failed(err)
	}
	if err := g.PutSecret(context.WithoutCancel(ctx), name, value); err != nil {
		return nil, huma.Error422UnprocessableEntity(err.Error())
	}
	return ok(Secret{name}), nil
}
