// Package api is the HTTP API under /api. It expects requests that the front
// has authenticated.
package api

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"gatehouse/internal/audit"
	"gatehouse/internal/auth"
	"gatehouse/internal/breaker"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/stage/approval"
	"gatehouse/internal/stage/limit"
	"gatehouse/internal/stage/lock"
	"gatehouse/internal/stage/policy"
	"gatehouse/internal/upstream"
)

// Gateway is what the API acts on.
type Gateway struct {
	Config      func() *config.Config
	ConfigError func() error                                                // why the config on disk is not the one running
	As          func(user string) *call.Caller                              // nil if there is no such user
	Recheck     func()                                                      // makes open streams look again at their keys and lists
	PutSecret   func(ctx context.Context, name string, value *string) error // nil deletes it
	Secrets     *auth.Secrets
	Board       *breaker.Board
	Limiter     *limit.Limiter
	Locks       *lock.Table
	Refresh     func(context.Context) // applies a config that was saved a moment ago
	Started     time.Time
	Path        call.Handler
	Pool        *upstream.Pool
	Keys        *auth.Keys
	Audit       *audit.Log
	Desk        *approval.Desk
	World       policy.World
}

// New returns the API's handler.
func New(g *Gateway) http.Handler {
	cfg := huma.DefaultConfig("Gatehouse", mcp.Build)
	cfg.OpenAPIPath = "/api/openapi"
	cfg.DocsPath, cfg.SchemasPath, cfg.CreateHooks = "", "", nil // the docs page would load scripts from elsewhere
	cfg.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}
	cfg.Security = []map[string][]string{{"key": {}}}
	mux := http.NewServeMux()
	api := humago.New(mux, cfg)
	api.UseMiddleware(g.authorize(api))
	g.registerStatus(api)
	g.registerTools(api)
	g.registerKeys(api)
	g.registerAudit(api)
	g.registerApprovals(api)
	g.registerPins(api)
	g.registerSecrets(api)
	g.registerBreakers(api)
	return mux
}

const anyUser = "anyUser"

// operation describes a route for admins only, which is what every route is
// unless it is passed through forAnyUser.
func operation(id, method, path, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: method, Path: "/api" + path, Summary: summary, Description: "For admins."}
}

func forAnyUser(op huma.Operation) huma.Operation {
	op.Description, op.Metadata = "For any user.", map[string]any{anyUser: true}
	return op
}

type callerKey struct{}

func callerOf(ctx context.Context) *call.Caller { return ctx.Value(callerKey{}).(*call.Caller) }

func (g *Gateway) authorize(api huma.API) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		identity := call.IdentityOf(ctx.Context())
		caller, err := identity()
		if err == nil && caller.Admin { // who has often just edited the config
			g.Refresh(ctx.Context())
			caller, err = identity()
		}
		switch {
		case err != nil:
			_ = huma.WriteErr(api, ctx, http.StatusUnauthorized, err.Error())
		case !caller.Admin && ctx.Operation().Metadata[anyUser] == nil:
			g.Audit.Refuse(caller, "api/"+ctx.Operation().OperationID, "", call.Forbidden, needsAdmin)
			_ = huma.WriteErr(api, ctx, http.StatusForbidden, needsAdmin)
		default:
			next(huma.WithValue(ctx, callerKey{}, caller))
		}
	}
}

const needsAdmin = "this needs the key of a user with admin = true"

// reply is a response whose body is JSON.
type reply[T any] struct{ Body T }

func ok[T any](body T) *reply[T] { return &reply[T]{body} }

// record writes an admin's act to the audit log.
func (g *Gateway) record(ctx context.Context, method, detail string) error {
	c := callerOf(ctx)
	return g.Audit.Write(audit.Record{Tenant: c.Tenant, User: c.User, Key: c.KeyID, Method: "api/" + method, Outcome: audit.OK, Detail: detail})
}
