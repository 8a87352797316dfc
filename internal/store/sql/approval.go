package sql

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/mcp"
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
	Approvers []string
	State     string
	Rejecter  string
	Reason    string
	Created   time.Time
	Expires   time.Time
}

// PutApproval stores an approval, in place of any for the same call.
func (t *Tenant) PutApproval(ctx context.Context, a *Approval) error {
	return t.exec(ctx, `INSERT OR REPLACE INTO approval VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		a.ID, a.User, a.Tool, a.Digest, a.Arguments, a.Rule, string(mcp.Marshal(a.Needs)), string(mcp.Marshal(a.Approvers)),
		a.State, a.Rejecter, a.Reason, toMicros(a.Created), toMicros(a.Expires))
}

// DeleteApproval removes an approval.
func (t *Tenant) DeleteApproval(ctx context.Context, id string) error {
	return t.exec(ctx, `DELETE FROM approval WHERE tenant = ? AND id = ?`, id)
}

// ForgetApprovals removes those that have expired.
func (t *Tenant) ForgetApprovals(ctx context.Context) error {
	return t.exec(ctx, `DELETE FROM approval WHERE tenant = ? AND expires <= ?`, toMicros(time.Now()))
}

// CountApprovals counts a user's approvals in a state.
func (t *Tenant) CountApprovals(ctx context.Context, user, state string) (n int, err error) {
	err = t.db.QueryRowContext(ctx, `SELECT count(*) FROM approval WHERE tenant = ? AND owner = ? AND state = ? AND expires > ?`,
		t.name, user, state, toMicros(time.Now())).Scan(&n)
	return n, err
}

// Approvals returns those that have not expired, oldest first.
func (t *Tenant) Approvals(ctx context.Context) ([]Approval, error) {
	return t.approvals(ctx, `ORDER BY created`)
}

// Approval returns the one with the id, or nil.
func (t *Tenant) Approval(ctx context.Context, id string) (*Approval, error) {
	return first(t.approvals(ctx, `AND id = ?`, id))
}

// ApprovalFor returns the one for a call, or nil.
func (t *Tenant) ApprovalFor(ctx context.Context, user string, digest []byte) (*Approval, error) {
	return first(t.approvals(ctx, `AND owner = ? AND digest = ?`, user, digest))
}

func first[T any](all []T, err error) (*T, error) {
	if len(all) == 0 {
		return nil, err
	}
	return &all[0], err
}

func (t *Tenant) approvals(ctx context.Context, rest string, args ...any) ([]Approval, error) {
	return collect(ctx, t.db, func(rows *sql.Rows, a *Approval) error {
		var needs, approvers []byte
		var created, expires int64
		err := rows.Scan(&a.ID, &a.User, &a.Tool, &a.Digest, &a.Arguments, &a.Rule, &needs, &approvers, &a.State, &a.Rejecter, &a.Reason, &created, &expires)
		a.Created, a.Expires = fromMicros(created), fromMicros(expires)
		return errors.Join(err, json.Unmarshal(needs, &a.Needs), json.Unmarshal(approvers, &a.Approvers))
	}, `SELECT id, owner, tool, digest, arguments, rule, needs, approvers, state, rejecter, reason, created, expires
		FROM approval WHERE tenant = ? AND expires > ? `+rest, append([]any{t.name, toMicros(time.Now())}, args...)...)
}
