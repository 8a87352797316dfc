package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/audit"
	"gatehouse/internal/call"
)

// AuditPage is a page of the audit log, newest first.
type AuditPage struct {
	Records []audit.Record `json:"records"`
	Next    string         `json:"next,omitempty" doc:"Give this as before to get the next page."`
}

// MaxAuditPage is the most records that one page holds.
const MaxAuditPage = 5000

func registerAudit(api huma.API) {
	register(api, operation("list-audit", http.MethodGet, "/audit", "Search the audit log"), (*Gateway).listAudit)
	register(api, operation("get-audit", http.MethodGet, "/audit/{id}", "Show one audit record"), (*Gateway).getAudit)
}

func (g *Gateway) listAudit(ctx context.Context, in *struct {
	User    string    `query:"user"`
	Tool    string    `query:"tool" doc:"A full name."`
	Outcome string    `query:"outcome" enum:"ok,tool_error,error,started,forbidden,invalid_arguments,approval_pending,approval_rejected,definition_changed,authorization_required,rate_limited,quota_exceeded,locked,circuit_open,sandbox_denied,not_found,unauthenticated,invalid_request,unavailable,outcome_unknown,timeout,too_large,cancelled"`
	Trace   string    `query:"trace"`
	Since   time.Time `query:"since"`
	Before  string    `query:"before" pattern:"^[0-9a-z]{1,12}$" doc:"A record's id."`
	Limit   int       `query:"limit" minimum:"1" maximum:"5000" default:"100"`
},
) (*reply[AuditPage], error) {
	if in.Tool != "*" && strings.Contains(in.Tool, "*") && !strings.Contains(in.Tool, ":") {
		return nil, huma.Error422UnprocessableEntity("the tool filter takes one full name, not a pattern")
	}
	before, _ := call.ParseID(in.Before)
	records, err := g.Audit.List(ctx, audit.Query{
		Tenant: callerOf(ctx).Tenant, User: in.User, Tool: in.Tool, Outcome: in.Outcome, Trace: in.Trace,
		Since: in.Since, Before: before, Limit: in.Limit,
	})
	if err != nil {
		return nil, failed(err)
	}
	page := AuditPage{Records: records}
	if len(records) == in.Limit {
		page.Next = records[len(records)-1].ID
	}
	return ok(page), nil
}

func (g *Gateway) getAudit(ctx context.Context, in *struct {
	ID string `path:"id"`
},
) (*reply[audit.Record], error) {
	record, err := g.Audit.Get(ctx, callerOf(ctx).Tenant, in.ID)
	if err != nil {
		return nil, failed(err)
	}
	if record == nil {
		return nil, huma.Error404NotFound(fmt.Sprintf("there is no audit record %q", in.ID))
	}
	return ok(*record), nil
}
