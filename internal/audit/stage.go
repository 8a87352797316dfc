package audit

import (
	"context"
	"sync"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

// Stage is the first stage. It lets no result leave before its record is written.
func (l *Log) Stage(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) *call.Result {
		l.open.Add(1)
		defer l.open.Add(-1)
		start := time.Now()
		c.AuditID = l.newID(start)
		if c.Trace == "" {
			c.Trace = newTrace(c.AuditID)
		}
		peer := &watchedPeer{Peer: c.Peer, log: l, call: c}
		c.Peer = peer

		res := next(ctx, c)

		peer.mu.Lock()
		defer peer.mu.Unlock()
		peer.ended = true
		r := describe(c)
		r.ID, r.Time = call.FormatID(c.AuditID), start.UTC()
		r.Duration = float64(time.Since(start).Microseconds()) / 1000
		r.conclude(res, c.Caller.Masks)
		var err error
		if c.Passed || c.Audited {
			_, err = l.append(&r)
		} else {
			c.AuditID, err = l.refuse(&r)
		}
		if err != nil {
			return unrecorded(c, res)
		}
		return res
	}
}

// unrecorded withholds a result whose record could not be written.
func unrecorded(c *call.Call, res *call.Result) *call.Result {
	if withheld := res.Withhold(c, "the gateway cannot write its audit log"); c.Passed && !c.Target.Repeatable() {
		return withheld
	}
	if !c.Audited {
		c.AuditID = 0
	}
	return call.Refuse(call.Unavailable, "The gateway cannot write its audit log, so it refuses calls. Tell the user: its disk may be full.")
}

// Commit is the last stage before a call is forwarded. One that can change
// something goes no further until the disk has a record of it.
func (l *Log) Commit(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) *call.Result {
		// While the journal is failing, a read proves first that it can be recorded.
		if c.Target.Exists && c.Target.Changes() || l.Err() != nil {
			b, err := l.start(c)
			if err == nil {
				err = l.journal.wait(b)
			}
			if err != nil {
				return unrecorded(c, &call.Result{}).Because(err)
			}
		}
		c.Passed = c.Target.Exists
		return next(ctx, c)
	}
}

func (l *Log) start(c *call.Call) (*batch, error) {
	r := describe(c)
	r.ID, r.Time, r.Outcome = call.FormatID(c.AuditID), time.UnixMicro(c.AuditID).UTC(), Started
	b, err := l.append(&r)
	c.Audited = err == nil
	return b, err
}

// watchedPeer records a call as started before a question or a task handle
// reaches the client, since each is an answer of a kind.
type watchedPeer struct {
	call.Peer
	log  *Log
	call *call.Call

	mu    sync.Mutex
	ended bool
}

func (p *watchedPeer) record() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended && !p.call.Audited {
		_, err = p.log.start(p.call)
	}
	return err
}

func (p *watchedPeer) Ask(ctx context.Context, questions mcp.Object) (mcp.Object, error) {
	if err := p.record(); err != nil {
		return nil, err
	}
	return p.Peer.Ask(ctx, questions)
}

func (p *watchedPeer) Working(status string) error {
	if err := p.record(); err != nil {
		return err
	}
	return p.Peer.Working(status)
}
