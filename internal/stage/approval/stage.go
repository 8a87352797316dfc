package approval

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
)

const (
	maxArguments  = 1 << 20 // nobody can review more
	progressEvery = 2 * time.Second
	// A rejection stands this long after its requester has heard of it. Then the call may be asked for again.
	rejectionStands = 10 * time.Minute
)

// Stage holds a call whose Verdict awaits people. Once they have agreed, the
// call passes judge again, under the key, the rules and the labels of that
// moment, and spends the approval.
func (d *Desk) Stage(judge ...call.Stage) call.Stage {
	rejudge := call.Chain(func(context.Context, *call.Call) *call.Result { return nil }, judge...)
	return func(next call.Handler) call.Handler {
		return func(ctx context.Context, c *call.Call) *call.Result {
			if c.Verdict.Awaits == nil {
				return next(ctx, c)
			}
			if len(c.Arguments()) > maxArguments {
				return call.Refuse(call.TooLarge, "This call needs a person's approval, and its arguments are over %d bytes, too many to review. Send less at a time.", maxArguments)
			}
			w := &waiter{Desk: d, call: c, rejudge: rejudge}
			spent, refusal := w.await(ctx)
			if refusal != nil {
				return refusal
			}
			if w.ticks > 0 {
				c.Peer = laterProgress{c.Peer}
			}
			res := next(ctx, c)
			if res.Denial != nil && res.Denial.Unsent {
				d.restore(ctx, spent)
			}
			return res
		}
	}
}

// restore gives back an approval whose call was turned away before it was sent.
func (d *Desk) restore(ctx context.Context, a *sql.Approval) {
	d.mu.Lock()
	defer d.mu.Unlock()
	other, err := d.Store.ApprovalFor(context.WithoutCancel(ctx), a.User, a.Digest)
	if err == nil && other == nil {
		err = d.put(ctx, a)
	}
	if err != nil {
		slog.Warn("could not give back an unused approval", "approval", a.ID, "error", err)
	}
}

// waiter is one call at the desk.
type waiter struct {
	*Desk
	call    *call.Call
	rejudge call.Handler
	ticks   int
}

func (w *waiter) await(ctx context.Context) (spent *sql.Approval, refusal *call.Result) {
	c := w.call
	wait := c.Verdict.Awaits[0][0].Wait
	for _, a := range c.Verdict.Awaits[0] {
		wait = min(wait, a.Wait)
	}
	if c.Parent != nil { // code has only seconds to run
		wait = 0
	}
	patience, tick := time.After(wait), time.Tick(progressEvery)
	for {
		a, changed, refusal := w.look(ctx)
		switch {
		case refusal != nil:
			return nil, refusal
		case a.State == Rejected:
			return nil, w.about(a, call.ApprovalRejected, "%s rejected this call, so nothing was done. Do not repeat it; tell the user.%s", a.Rejecter, reason(a))
		case a.State == Approved:
			asked, rule := c.Verdict, c.Rule
			if spent, refusal := w.spend(ctx, a); spent || refusal != nil {
				return a, refusal
			}
			c.Verdict, c.Rule = asked, rule
			continue
		}
		for waiting := true; waiting; {
			w.report(a, wait)
			select {
			case <-tick:
				waiting = time.Now().Before(a.Expires)
			case <-changed:
				waiting = false
			case <-patience:
				return nil, w.pending(a)
			case <-w.Closing:
				return nil, w.pending(a)
			case <-ctx.Done():
				return nil, call.Refuse(call.Cancelled, "The call was cancelled while it waited for approval.").Because(context.Cause(ctx))
			}
		}
	}
}

func reason(a *sql.Approval) string {
	if a.Reason == "" {
		return ""
	}
	return " The reason given: " + a.Reason
}

func (w *waiter) about(a *sql.Approval, code call.Code, format string, args ...any) *call.Result {
	return call.Refuse(code, format, args...).With("approval_id", mcp.Quote(a.ID))
}

func (w *waiter) pending(a *sql.Approval) *call.Result {
	return w.about(a, call.ApprovalPending, "This call needs the approval of %s, and has not been made. Tell the user that approval %s is pending. "+
		"Once it is given, make the same call again, with exactly the same arguments.", call.Needs(a.Needs), a.ID).
		With("expires", mcp.Quote(a.Expires.Format(time.RFC3339)))
}

// report sends progress in millionths, so that the server's own can follow and still rise.
func (w *waiter) report(a *sql.Approval, wait time.Duration) {
	if wait > 0 && w.call.Client.Progress {
		w.ticks++
		w.call.Peer.Notify(mcp.Progress, mcp.Object{
			{Name: "progress", Value: strconv.AppendFloat(nil, float64(w.ticks)/1e6, 'f', -1, 64)},
			{Name: "message", Value: mcp.Quote(fmt.Sprintf("Waiting for approval %s by %s", a.ID, call.Needs(a.Needs)))},
		})
	}
}

// laterProgress drops a server's progress of 0, which would come after the gateway's own.
type laterProgress struct{ call.Peer }

func (p laterProgress) Notify(method string, params mcp.Object) {
	if n, _ := strconv.ParseFloat(string(params.Get("progress")), 64); method != mcp.Progress || n > 0 {
		p.Peer.Notify(method, params)
	}
}

func broken(err error) *call.Result {
	return call.Refuse(call.Unavailable, "This call needs approval, and the gateway cannot store that. Nothing was done. Tell the user.").Because(err)
}

var errFull = errors.New("too many approvals are pending")

// look returns the call's approval, which it asks for if there is none.
func (w *waiter) look(ctx context.Context) (*sql.Approval, <-chan struct{}, *call.Result) {
	c := w.call
	digest := sha256.Sum256(append(append(mcp.Quote(c.Target.Full), 0), mcp.Canonical(c.Arguments())...))
	w.mu.Lock()
	defer w.mu.Unlock()
	a, err := w.Store.ApprovalFor(context.WithoutCancel(ctx), c.Caller.User, digest[:])
	switch {
	case err != nil:
	case a == nil:
		a, err = w.ask(ctx, digest[:])
	case a.State == Rejected && time.Until(a.Expires) > rejectionStands:
		a.Expires = time.Now().Add(rejectionStands).UTC()
		err = w.Store.PutApproval(context.WithoutCancel(ctx), a)
	case a.State == Pending && len(a.Approvers) == 0 && call.Needs(a.Needs).String() != c.Verdict.Needs().String(): // the rules have changed
		a.Needs, a.Rule = c.Verdict.Needs(), c.Rule
		err = w.put(ctx, a)
	}
	if errors.Is(err, errFull) {
		return nil, nil, call.Refuse(call.QuotaExceeded, "This call needs approval, and you have %d approvals pending already, which is the limit. "+
			"Nothing was done. Ask the user to have those decided first.", w.Config().Approvals.Pending)
	}
	if errors.Is(err, call.ErrStorage) {
		return nil, nil, call.Refuse(call.QuotaExceeded, "This call needs approval, and %v. Nothing was done. Tell the user.", err)
	}
	if err != nil {
		return nil, nil, broken(err)
	}
	c.Approval = a.ID
	return a, w.changes(), nil
}

// ask needs d.mu.
func (w *waiter) ask(ctx context.Context, digest []byte) (*sql.Approval, error) {
	c := w.call
	pending, err := w.Store.CountApprovals(context.WithoutCancel(ctx), c.Caller.User, Pending)
	if err != nil {
		return nil, err
	}
	if pending >= w.Config().Approvals.Pending {
		return nil, errFull
	}
	if err := w.Room(ctx, len(c.Arguments())); err != nil {
		return nil, err
	}
	life := c.Verdict.Awaits[0][0].Expires
	for _, a := range c.Verdict.Awaits[0] {
		life = min(life, a.Expires)
	}
	rules := c.Verdict.RedactArgs // the approver sees what the server will get
	rules.Credentials = w.Masks.ForClients().Credentials
	shown, _ := rules.JSON(c.Arguments())
	a := &sql.Approval{
		ID: newID(), User: c.Caller.User, Tool: c.Target.Full, Digest: digest, Arguments: slices.Clone(shown), Rule: c.Rule,
		Needs: c.Verdict.Needs(), State: Pending, Created: time.Now().UTC(), Expires: time.Now().Add(life).UTC(),
	}
	if err := w.put(ctx, a); err != nil {
		return nil, err
	}
	w.announce(c.Caller.Tenant, a)
	return a, nil
}

// spend reports whether this call got the approval. If it did not, and is not refused, it should look again.
func (w *waiter) spend(ctx context.Context, a *sql.Approval) (spent bool, refusal *call.Result) {
	c := w.call
	if c.Caller.Renew != nil {
		caller, err := c.Caller.Renew()
		if err != nil {
			return false, call.Refuse(call.Forbidden, "The call was approved, but your key stopped working meanwhile. Nothing was done.").Because(err)
		}
		c.Caller = caller
	}
	c.Target.Exists, c.Approvers = false, w.approvers(a) // so that it is looked up again
	if refusal := w.rejudge(ctx, c); refusal != nil {
		return false, refusal
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	now, err := w.Store.Approval(context.WithoutCancel(ctx), a.ID)
	switch {
	case err != nil:
	case now != nil && now.State == Approved && c.Verdict.Awaits == nil:
		err = w.Store.DeleteApproval(context.WithoutCancel(ctx), a.ID)
		spent = err == nil
	case now != nil && now.State == Approved: // today's rules ask for someone else too
		now.State, now.Needs, now.Rule = Pending, c.Verdict.Needs(), c.Rule
		if err = w.put(ctx, now); err == nil {
			w.announce(c.Caller.Tenant, now)
		}
	}
	if err != nil {
		return false, broken(err)
	}
	return spent, nil
}
