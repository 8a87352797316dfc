package api

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/config"
)

// Operator is the part of the gateway that belongs to no tenant.
type Operator interface {
	Config() *config.Config
	ConfigError() error      // why the config on disk is not the one running
	Refresh(context.Context) // applies a config that was saved a moment ago
	Gateway(tenant string) (*Gateway, error)
	Started() time.Time
	Broken() []string // the open tenants whose documents do not load
}

// Tenant is a tenant as the operator wrote it.
type Tenant struct {
	Name   string   `json:"name"`
	Admins []string `json:"admins"`
	Lent   []string `json:"lent" doc:"The servers that it borrows."`
}

// Tenants is a list of tenants.
type Tenants struct {
	Tenants []Tenant `json:"tenants"`
	More
}

func registerTenants(api huma.API) {
	register(api, forOperators(operation("list-tenants", http.MethodGet, "/tenants", "List the tenants")), (*Gateway).listTenants)
	create := forOperators(operation("create-tenant-key", http.MethodPost, "/tenants/{tenant}/keys", "Create a key in a tenant, such as its admin's first"))
	create.DefaultStatus = http.StatusCreated
	register(api, create, (*Gateway).createTenantKey)
}

func (g *Gateway) listTenants(_ context.Context, in *struct{ Paging }) (*reply[Tenants], error) {
	var all []Tenant
	for _, cfg := range g.Operator.Config().All() {
		t := Tenant{cfg.Tenant, []string{}, []string{}}
		for _, u := range cfg.Users {
			if u.Admin {
				t.Admins = append(t.Admins, u.Name)
			}
		}
		for _, s := range cfg.Servers {
			if s.Lent {
				t.Lent = append(t.Lent, s.Name)
			}
		}
		all = append(all, t)
	}
	all, more, err := page(all, in.Paging, func(t Tenant) string { return t.Name })
	return ok(Tenants{all, more}), err
}

func (g *Gateway) createTenantKey(ctx context.Context, in *struct {
	Tenant string `path:"tenant"`
	Body   NewKey
},
) (*reply[Key], error) {
	if g.Operator.Config().Of(in.Tenant) == nil {
		return nil, huma.Error404NotFound(fmt.Sprintf("there is no tenant %q", in.Tenant))
	}
	other, err := g.Operator.Gateway(in.Tenant)
	if err != nil {
		return nil, failed(err)
	}
	return g.createIn(ctx, other, in.Body)
}
