package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/call"
	"gatehouse/internal/stage/approval"
	"gatehouse/internal/store/sql"
)

// Approval is a call that needs people's agreement. It is gone once it is spent or has expired.
type Approval struct {
	ID        string          `json:"id"`
	State     string          `json:"state" enum:"pending,approved,rejected"`
	User      string          `json:"user"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	Rule      string          `json:"rule" doc:"The config block that asks for it."`
	Needs     string          `json:"needs" doc:"Who must approve."`
	Approvers []string        `json:"approved_by,omitempty"`
	Rejecter  string          `json:"rejected_by,omitempty"`
	Reason    string          `json:"reason,omitempty"`
	Created   time.Time       `json:"created"`
	Expires   time.Time       `json:"expires"`
}

// Approvals is a list of approvals, oldest first.
type Approvals struct {
	Approvals []Approval `json:"approvals"`
	More
}

// Rejection says why a call is rejected.
type Rejection struct {
	Reason string `json:"reason,omitempty" maxLength:"1000" doc:"The caller is told it."`
}

func registerApprovals(api huma.API) {
	forParties := func(id, method, path, summary string) huma.Operation {
		op := forAnyUser(operation(id, method, "/approvals"+path, summary))
		op.Description = "For admins, and for the users who asked for an approval or may give it."
		return op
	}
	register(api, forParties("list-approvals", http.MethodGet, "", "List approvals"), (*Gateway).listApprovals)
	register(api, forParties("approve", http.MethodPost, "/{id}/approve", "Approve a call"), (*Gateway).approve)
	register(api, forParties("reject", http.MethodPost, "/{id}/reject", "Reject a call"), (*Gateway).reject)
}

func describeApproval(a *sql.Approval) Approval {
	var approvers []string
	for _, who := range a.Approvers {
		approvers = append(approvers, who.User)
	}
	return Approval{a.ID, a.State, a.User, a.Tool, a.Arguments, a.Rule, call.Needs(a.Needs).String(), approvers, a.Rejecter, a.Reason, a.Created, a.Expires}
}

func (g *Gateway) listApprovals(ctx context.Context, in *struct {
	State string `query:"state" enum:"pending,approved,rejected,all" default:"pending"`
	Paging
},
) (*reply[Approvals], error) {
	all, err := g.Desk.List(ctx, callerOf(ctx))
	if err != nil {
		return nil, failed(err)
	}
	list := []Approval{}
	for i := range all {
		if in.State == "all" || in.State == all[i].State {
			list = append(list, describeApproval(&all[i]))
		}
	}
	list, more, err := page(list, in.Paging, func(a Approval) string { return a.Created.Format(sortable) + a.ID })
	return ok(Approvals{list, more}), err
}

func (g *Gateway) approve(ctx context.Context, in *struct {
	ID string `path:"id"`
},
) (*reply[Approval], error) {
	return decided(g.Desk.Approve(ctx, callerOf(ctx), in.ID))
}

func (g *Gateway) reject(ctx context.Context, in *struct {
	ID   string `path:"id"`
	Body *Rejection
},
) (*reply[Approval], error) {
	var reason string
	if in.Body != nil {
		reason = in.Body.Reason
	}
	return decided(g.Desk.Reject(ctx, callerOf(ctx), in.ID, reason))
}

func decided(a *sql.Approval, err error) (*reply[Approval], error) {
	switch {
	case errors.Is(err, approval.ErrUnknown):
		return nil, huma.Error404NotFound(err.Error())
	case errors.Is(err, approval.ErrForbidden):
		return nil, huma.Error403Forbidden(err.Error())
	case errors.Is(err, approval.ErrDecided):
		return nil, huma.Error409Conflict(err.Error())
	case err != nil:
		return nil, failed(err)
	}
	return ok(describeApproval(a)), nil
}
