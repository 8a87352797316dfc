// Package approval holds calls until people agree to them. An approval is for
// one user, one tool and the very same arguments, and is spent by one call.
package approval

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"gatehouse/internal/audit"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/store/sql"
)

// The states of an approval.
const (
	Pending  = "pending"
	Approved = "approved"
	Rejected = "rejected"
)

// Desk is where one tenant's approvals are asked for and decided.
type Desk struct {
	Store  *sql.Tenant
	Audit  *audit.Log
	Masks  *call.Masks
	Config func() *config.Config
	As     func(user string) *call.Caller             // nil if there is no such user
	Room   func(ctx context.Context, bytes int) error // fails if the tenant may not store that much more
	Life   context.Context                            // bounds the delivery of notices

	// Closing is closed when calls should stop waiting.
	Closing <-chan struct{}

	mu      sync.Mutex // held from reading an approval to storing it
	changed chan struct{}
}

// Why a decision is not taken.
var (
	ErrUnknown   = errors.New("there is no such approval; it may have been used, or have expired")
	ErrForbidden = errors.New("you may not decide it")
	ErrDecided   = errors.New("it is decided already")
)

// changes returns a channel that is closed at the next decision. It needs d.mu.
func (d *Desk) changes() <-chan struct{} {
	if d.changed == nil {
		d.changed = make(chan struct{})
	}
	return d.changed
}

// put stores a change and wakes the calls that wait. It needs d.mu.
func (d *Desk) put(ctx context.Context, a *sql.Approval) error {
	if err := d.Store.PutApproval(context.WithoutCancel(ctx), a); err != nil {
		return fmt.Errorf("store approval: %w", err)
	}
	if d.changed != nil && a.State != Pending {
		close(d.changed)
		d.changed = nil
	}
	return nil
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

func (d *Desk) approvers(a *sql.Approval) (present []*call.Caller) {
	for _, who := range a.Approvers {
		if c := d.As(who.User); c != nil {
			c.Roles = slices.Concat(c.Roles, who.Roles)
			present = append(present, c)
		} else if who.Roles != nil {
			present = append(present, &call.Caller{User: who.User, Guest: true, Roles: who.Roles})
		}
	}
	return present
}

func concerns(a *sql.Approval, c *call.Caller) bool {
	return c.Admin || c.User == a.User || call.Needs(a.Needs).Includes(c)
}

// List returns the approvals that the caller asked for or may decide. An admin sees all.
func (d *Desk) List(ctx context.Context, c *call.Caller) ([]sql.Approval, error) {
	all, err := d.Store.Approvals(ctx)
	return slices.DeleteFunc(all, func(a sql.Approval) bool { return !concerns(&a, c) }), err
}

// Approve adds the caller's approval. The state stays Pending while others must give theirs.
func (d *Desk) Approve(ctx context.Context, c *call.Caller, id string) (*sql.Approval, error) {
	return d.decide(ctx, c, id, "api/approve", func(a *sql.Approval) error {
		needs := call.Needs(a.Needs)
		switch {
		case c.User == a.User:
			return fmt.Errorf("%w: nobody can approve a call of their own", ErrForbidden)
		case !needs.Includes(c):
			return fmt.Errorf("%w: it needs %s; set GATEHOUSE_KEY to the key of such a user", ErrForbidden, needs)
		case a.State != Pending || slices.ContainsFunc(a.Approvers, func(who sql.Approver) bool { return who.User == c.User }):
			return ErrDecided
		}
		who := sql.Approver{User: c.User, Roles: c.Roles}
		if known := d.As(c.User); known != nil { // whose own roles count for as long as the config gives them
			who.Roles = slices.DeleteFunc(slices.Clone(c.Roles), func(role string) bool { return slices.Contains(known.Roles, role) })
		}
		if a.Approvers = append(a.Approvers, who); needs.MetBy(d.approvers(a)) {
			a.State = Approved
		}
		return nil
	})
}

// Reject ends an approval that is pending, or given and not yet spent.
func (d *Desk) Reject(ctx context.Context, c *call.Caller, id, reason string) (*sql.Approval, error) {
	return d.decide(ctx, c, id, "api/reject", func(a *sql.Approval) error {
		if a.State == Rejected {
			return ErrDecided
		}
		if c.User == a.User && !c.Admin { // or else asking and withdrawing would flood the approvers
			return fmt.Errorf("%w: it needs %s, or an admin", ErrForbidden, call.Needs(a.Needs))
		}
		a.State, a.Rejecter, a.Reason = Rejected, c.User, reason
		return nil
	})
}

func (d *Desk) decide(ctx context.Context, c *call.Caller, id, method string, change func(*sql.Approval) error) (*sql.Approval, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a, err := d.Store.Approval(ctx, id)
	if err != nil {
		return nil, err
	}
	if a == nil || !concerns(a, c) {
		return nil, ErrUnknown
	}
	if err := change(a); err != nil {
		if errors.Is(err, ErrForbidden) {
			d.Audit.Refuse(c, method, a.Tool, call.Forbidden, fmt.Sprintf("approval %s: %v", id, err))
		}
		return nil, err
	}
	err = d.Audit.Write(audit.Record{
		Tenant: c.Tenant, User: c.User, Key: c.KeyID, Method: method, Tool: a.Tool, Outcome: audit.OK, Approval: a.ID,
		Detail: strings.TrimSpace(fmt.Sprintf("The call of %q is now %s. %s", a.User, a.State, d.Masks.ForLogs().Text(a.Reason))),
	})
	if err == nil {
		err = d.put(ctx, a)
	}
	if err == nil && a.State != Pending {
		d.announce(c.Tenant, a)
	}
	return a, err
}
