// Package api is the HTTP API under /api. It expects requests that the front
// has authenticated.
package api

import (
	"context"
	"errors"
	"net/http"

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

// Gateway is one tenant's part of the gateway. A handler gets that of its caller, and no other.
type Gateway struct {
	Operator  Operator
	Documents Documents
	Config    func() *config.Config
	As        func(user string) *call.Caller                              // nil if there is no such user
	Recheck   func()                                                      // makes open streams look again at their keys and lists
	PutSecret func(ctx context.Context, name string, value *string) error // nil deletes it
	Room      func(ctx context.Context, bytes int) error                  // fails if the tenant may not store that much more
	Secrets   *auth.Secrets
	Board     *breaker.Board
	Limiter   *limit.Limiter
	Locks     *lock.Table
	Path      call.Handler
	Pool      *upstream.Pool
	Keys      auth.Ring
	Audit     *audit.Log
	Desk      *approval.Desk
	World     policy.World
}

// New returns the API's handler.
func New(gatewayOf func(tenant string) (*Gateway, error)) http.Handler {
	cfg := huma.DefaultConfig("Gatehouse", mcp.Build)
	cfg.OpenAPIPath = "/api/openapi"
	cfg.DocsPath, cfg.SchemasPath, cfg.CreateHooks = "", "", nil // the docs page would load scripts from elsewhere
	cfg.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}}
	cfg.Security = []map[string][]string{{"key": {}}}
	mux := http.NewServeMux()
	api := humago.New(mux, cfg)
	api.UseMiddleware(authorize(api, gatewayOf))
	registerStatus(api)
	registerTools(api)
	registerKeys(api)
	registerAudit(api)
	registerApprovals(api)
	registerPins(api)
	registerSecrets(api)
	registerBreakers(api)
	registerDocuments(api)
	registerMint(api)
	registerConnections(api)
	registerTenants(api)
	return mux
}

// audience is who may use a route. Each includes those after it.
type audience int

const (
	mintedKeys audience = iota
	users
	admins
	operators
)

const audienceKey = "audience"

func (a audience) admits(c *call.Caller) bool {
	return []bool{true, !c.Minted, c.Admin, c.IsOperator()}[a]
}

var needs = map[audience]string{
	users: "a minted key can only list and call tools", admins: needsAdmin, operators: "this needs the key of an admin of the default tenant",
}

const needsAdmin = "this needs the key of a user with admin = true"

func (a audience) on(op huma.Operation, description string) huma.Operation {
	op.Description, op.Metadata = description, map[string]any{audienceKey: a}
	return op
}

// operation describes a route for a tenant's admins, which is what every route is unless it is passed through one of those below.
func operation(id, method, path, summary string) huma.Operation {
	return admins.on(huma.Operation{OperationID: id, Method: method, Path: "/api" + path, Summary: summary}, "For admins.")
}

func forAnyKey(op huma.Operation) huma.Operation {
	return mintedKeys.on(op, "For any user, with a minted key too.")
}
func forAnyUser(op huma.Operation) huma.Operation { return users.on(op, "For any user.") }
func forOperators(op huma.Operation) huma.Operation {
	return operators.on(op, "For admins of the default tenant.")
}

// visit is who makes a request, and the gateway of their tenant.
type visit struct {
	caller  *call.Caller
	gateway *Gateway
}

type visitKey struct{}

func callerOf(ctx context.Context) *call.Caller { return ctx.Value(visitKey{}).(visit).caller }

func register[I, O any](api huma.API, op huma.Operation, handle func(*Gateway, context.Context, *I) (*O, error)) {
	huma.Register(api, op, func(ctx context.Context, in *I) (*O, error) {
		return handle(ctx.Value(visitKey{}).(visit).gateway, ctx, in)
	})
}

func authorize(api huma.API, gatewayOf func(string) (*Gateway, error)) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		identity := call.IdentityOf(ctx.Context())
		var g *Gateway
		caller, err := identity()
		if err == nil {
			g, err = gatewayOf(caller.Tenant)
		}
		if err == nil && caller.IsOperator() { // who has often just edited the config
			g.Operator.Refresh(ctx.Context())
			caller, err = identity()
		}
		if err != nil {
			_ = huma.WriteErr(api, ctx, http.StatusUnauthorized, err.Error())
			return
		}
		ctx = huma.WithValue(ctx, visitKey{}, visit{caller, g})
		if a := ctx.Operation().Metadata[audienceKey].(audience); !a.admits(caller) {
			_ = huma.WriteErr(api, ctx, http.StatusForbidden, g.forbid(ctx.Context(), ctx.Operation().OperationID, needs[a]).Error())
			return
		}
		next(ctx)
	}
}

// forbid records a refusal, and returns its problem.
func (g *Gateway) forbid(ctx context.Context, method, why string) error {
	g.Audit.Refuse(callerOf(ctx), "api/"+method, "", call.Forbidden, why)
	return huma.Error403Forbidden(why)
}

// failed is the problem of an act that the request was not to blame for.
func failed(err error) error {
	if errors.Is(err, call.ErrStorage) {
		return huma.NewError(http.StatusInsufficientStorage, err.Error())
	}
	return huma.Error500InternalServerError(err.Error())
}

// reply is a response whose body is JSON.
type reply[T any] struct{ Body T }

func ok[T any](body T) *reply[T] { return &reply[T]{body} }

// record writes an admin's act to the audit log.
func (g *Gateway) record(ctx context.Context, method, detail string) error {
	c := callerOf(ctx)
	return g.Audit.Write(audit.Record{Tenant: c.Tenant, User: c.User, Key: c.KeyID, Method: "api/" + method, Outcome: audit.OK, Detail: detail})
}
