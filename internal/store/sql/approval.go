package sql

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql/scoped"
)

// Approval is a call that waits for people, or that they have decided on.
type Approval struct {
	ID        string
	User      string
	Tool      string
	Digest    []byte
	Arguments []byte
	Rule      string
	Needs     [][][]string
	Approvers []Approver
	State     string
	Rejecter  string
	Reason    string
	Created   time.Time
	Expires   time.Time
}

// Approver is someone who has approved. Roles are kept for one who is not in the config.
type Approver struct {
	User  string   `json:"user"`
	Roles []string `json:"roles,omitempty"`
}

// PutApproval stores an approval, in place of any for the same call.
func (t *Tenant) PutApproval(ctx context.Context, a *Approval) error {
	return t.rows.Put(ctx, "approval", a.ID, a.User, a.Tool, a.Digest, a.Arguments, a.Rule, string(mcp.Marshal(a.Needs)), string(mcp.Marshal(a.Approvers)),
		a.State, a.Rejecter, a.Reason, toMicros(a.Created), toMicros(a.Expires))
}

// DeleteApproval removes an approval.
func (t *Tenant) DeleteApproval(ctx context.Context, id string) error {
	return t.rows.Delete(ctx, "approval", "id = ?", id)
}

// ForgetApprovals removes those that have expired.
func (t *Tenant) ForgetApprovals(ctx context.Context) error {
	return t.rows.Delete(ctx, "approval", "expires <= ?", toMicros(time.Now()))
}

// CountApprovals counts a user's approvals in a state.
func (t *Tenant) CountApprovals(ctx context.Context, user, state string) (n int, err error) {
	err = t.rows.Select(ctx, scoped.Query{Columns: "count(*)", Table: "approval", Where: "owner = ? AND state = ? AND expires > ?"},
		func(scan scanner) error { return scan(&n) }, user, state, toMicros(time.Now()))
	return n, err
}

// Approvals returns those that have not expired, oldest first.
func (t *Tenant) Approvals(ctx context.Context) ([]Approval, error) { return t.approvals(ctx, "") }

// Approval returns the one with the id, or nil.
func (t *Tenant) Approval(ctx context.Context, id string) (*Approval, error) {
	return first(t.approvals(ctx, " AND id = ?", id))
}

// ApprovalFor returns the one for a call, or nil.
func (t *Tenant) ApprovalFor(ctx context.Context, user string, digest []byte) (*Approval, error) {
	return first(t.approvals(ctx, " AND owner = ? AND digest = ?", user, digest))
}

func (t *Tenant) approvals(ctx context.Context, and string, args ...any) ([]Approval, error) {
	q := scoped.Query{
		Columns: "id, owner, tool, digest, arguments, rule, needs, approvers, state, rejecter, reason, created, expires",
		Table:   "approval", Where: "expires > ?" + and, Order: "created",
	}
	return list(ctx, t.rows, q, func(scan scanner, a *Approval) error {
		var needs, approvers []byte
		var created, expires int64
		err := scan(&a.ID, &a.User, &a.Tool, &a.Digest, &a.Arguments, &a.Rule, &needs, &approvers, &a.State, &a.Rejecter, &a.Reason, &created, &expires)
		a.Created, a.Expires = fromMicros(created), fromMicros(expires)
		return errors.Join(err, json.Unmarshal(needs, &a.Needs), json.Unmarshal(approvers, &a.Approvers))
	}, append([]any{toMicros(time.Now())}, args...)...)
}
