package audit

import (
	"errors"
	"sync"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/sandbox"
)

// So that no caller can fill the disk with refusals, only the first few of a
// minute are written one by one. The rest are counted.
const (
	refusalWindow = time.Minute
	sameRefusals  = 20  // for one user, tool and outcome
	userRefusals  = 200 // for one user
	countEvery    = 5 * time.Second
)

type refusalKey struct{ tenant, user, method, tool, outcome string }

type refusals struct {
	mu      sync.Mutex
	since   time.Time
	written map[refusalKey]int
	counted map[refusalKey]*Record
}

// count reports whether the refusal was counted rather than left to be
// written, and if so the id of the record that will stand for it.
func (f *refusals) count(r Record) (id string, counted bool) {
	same := refusalKey{r.Tenant, r.User, r.Method, cut(r.Tool, maxText), r.Outcome}
	user := refusalKey{tenant: r.Tenant, user: r.User}
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.since) >= refusalWindow {
		f.since, f.written = time.Now(), map[refusalKey]int{}
	}
	if f.written[same] < sameRefusals {
		if f.written[user] < userRefusals {
			f.written[same]++
			f.written[user]++
			return "", false
		}
		// A caller can make up any number of names, so these share one count.
		r.Method, r.Tool, r.Server, r.Rule = "*", "*", "", ""
		same.method, same.tool = r.Method, r.Tool
	}
	if f.counted[same] == nil {
		if f.counted == nil {
			f.counted = map[refusalKey]*Record{}
		}
		r.Tool, r.Arguments, r.ArgumentsSize = same.tool, "", 0
		f.counted[same] = &r
	}
	f.counted[same].Count++
	return f.counted[same].ID, true
}

func (l *Log) writeCounts() error {
	l.refusals.mu.Lock()
	counted := l.refusals.counted
	l.refusals.counted = nil
	l.refusals.mu.Unlock()
	var errs error
	for _, r := range counted {
		_, err := l.append(r)
		errs = errors.Join(errs, err)
	}
	return errs
}

// refuse writes or counts a refusal, and returns the id under which it is kept.
func (l *Log) refuse(r *Record) (int64, error) {
	id, counted := l.refusals.count(*r)
	if !counted {
		if _, err := l.append(r); err != nil {
			return 0, err
		}
		id = r.ID
	}
	return call.ParseID(id)
}

// Refuse records a request that was turned away before it became a call.
func (l *Log) Refuse(c *call.Caller, method, name string, code call.Code, detail string) {
	r := Record{
		Tenant: c.Tenant, User: c.User, Key: c.KeyID, Method: cut(method, 64), Tool: cut(c.Masks.ForClients().Text(name), maxText),
		Outcome: string(code), Detail: cut(c.Masks.Cause(detail), maxText),
	}
	l.stamp(&r)
	_, _ = l.refuse(&r) // append has logged it, and the request is refused either way
}

// Blocked records something that a sandbox refused. Its host, path or system call stands where a call has its tool.
func (l *Log) Blocked(c *call.Caller, server string, d sandbox.Denial) {
	r := Record{
		Tenant: c.Tenant, User: c.User, Method: "sandbox/" + d.Kind, Server: server, Tool: cut(c.Masks.Cause(d.What), maxText),
		Outcome: string(call.SandboxDenied), Detail: c.Masks.Cause(d.Reason),
	}
	l.stamp(&r)
	_, _ = l.refuse(&r) // append has logged it, and it was blocked either way
}
