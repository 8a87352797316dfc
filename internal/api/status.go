package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/breaker"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream"
)

// Overview is the state of the gateway. Only admins get the fields after Servers.
type Overview struct {
	Version string            `json:"version"`
	User    string            `json:"user"`
	Tenant  string            `json:"tenant"`
	Started time.Time         `json:"started"`
	Servers []upstream.Status `json:"servers"`

	Config        string         `json:"config,omitempty" doc:"The file or folder in use."`
	ConfigError   string         `json:"config_error,omitempty" doc:"Why the config on disk was refused."`
	Warnings      []string       `json:"warnings,omitempty"`
	Stopped       []breaker.Stop `json:"stopped,omitempty"`
	DocumentError string         `json:"document_error,omitempty" doc:"Why the tenant's document no longer loads. Until it does, nobody is granted anything."`
	AuditError    string         `json:"audit_error,omitempty" doc:"Why the audit journal cannot be written."`
}

// Logs is a part of a server's log.
type Logs struct {
	Lines []upstream.LogLine `json:"lines"`
}

func registerStatus(api huma.API) {
	register(api, forAnyKey(operation("get-status", http.MethodGet, "/status", "Show the gateway and its servers")), (*Gateway).status)
	register(api, operation("get-logs", http.MethodGet, "/servers/{server}/logs", "Read a server's latest log lines"), (*Gateway).logs)
	register(api, operation("upgrade-server", http.MethodPost, "/servers/{server}/upgrade", "Upgrade a server's npx or uvx package"), (*Gateway).upgrade)
}

func (g *Gateway) status(ctx context.Context, _ *struct{}) (*reply[Overview], error) {
	caller := callerOf(ctx)
	o := Overview{Version: mcp.Build, User: caller.User, Tenant: caller.Tenant, Started: g.Operator.Started(), Servers: g.Pool.Status(caller, caller.Admin)}
	if caller.Admin {
		if o.Stopped, o.DocumentError = g.stops(), errorText(g.Documents.Broken()); g.Config() != g.Operator.Config() {
			o.Warnings = g.Config().Warnings
		}
		for i := range o.Servers {
			o.Servers[i].ExpiredLocks = g.Locks.Expired(o.Servers[i].Name)
		}
	}
	if cfg := g.Operator.Config(); caller.IsOperator() {
		o.Config, o.Warnings = cfg.Path, slices.Concat(cfg.Warnings, o.Warnings)
		for _, name := range g.Operator.Broken() {
			o.Warnings = append(o.Warnings, "The document of the tenant "+name+" does not load under this config, so its calls are refused. The log says why.")
		}
		o.ConfigError, o.AuditError = errorText(g.Operator.ConfigError()), errorText(g.Audit.Err())
	}
	return ok(o), nil
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (g *Gateway) logs(_ context.Context, in *struct {
	Server string `path:"server"`
	After  int64  `query:"after" minimum:"0" doc:"Leave out the lines up to this number."`
},
) (*reply[Logs], error) {
	lines, found := g.Pool.Logs(in.Server, in.After)
	if !found {
		return nil, huma.Error404NotFound(fmt.Sprintf("there is no server %q", in.Server))
	}
	return ok(Logs{lines}), nil
}

// Upgrades lists what an upgrade did, for each version of a server.
type Upgrades struct {
	Upgrades []upstream.Upgrade `json:"upgrades"`
}

func (g *Gateway) upgrade(ctx context.Context, in *struct {
	Server string `path:"server"`
},
) (*reply[Upgrades], error) {
	done, err := g.Pool.Upgrade(ctx, in.Server)
	for _, u := range done {
		err = errors.Join(err, g.record(ctx, "upgrade-server", fmt.Sprintf("%s: %s from %q to %q", u.Server, u.Package, u.From, u.To)))
	}
	if errors.Is(err, upstream.ErrNoPackage) {
		return nil, huma.Error404NotFound(err.Error())
	}
	if err != nil {
		return nil, huma.Error502BadGateway(err.Error())
	}
	return ok(Upgrades{done}), nil
}
