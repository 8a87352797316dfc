package audit

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/store/sql"
)

// maxBatch bounds the memory that indexing takes when it is far behind.
const maxBatch = 100_000

// catchUp indexes the journal to its end. It syncs first, so that the index
// never points at a record that a loss of power could take away.
func (l *Log) catchUp(ctx context.Context) error {
	l.indexing.Lock()
	defer l.indexing.Unlock()
	end, err := l.journal.sync()
	var entries []sql.Entry
	var dec entryDecoder
	for err == nil && l.indexed < end {
		var reached place
		entries = entries[:0]
		latest := map[int64]int{} // a call's start and end often share a batch
		reached, err = l.journal.scan(l.indexed, end, func(at place, line []byte) bool {
			e, ok := dec.decode(line, at)
			if !ok {
				slog.Warn("the audit journal has a damaged line", "file", l.journal.path(at.segment()), "byte", at.offset())
			} else if i, seen := latest[e.ID]; seen {
				entries[i] = e
			} else {
				if e.Outcome == Started {
					latest[e.ID] = len(entries)
				}
				entries = append(entries, e)
			}
			return len(entries) < maxBatch
		})
		if err == nil {
			err = l.index.Add(ctx, entries, int64(reached))
		}
		if err == nil {
			l.indexed = reached
		}
	}
	if err != nil {
		return fmt.Errorf("index journal: %w", err)
	}
	return nil
}

// Query selects records of one tenant. Zero fields select everything.
type Query struct {
	Tenant, User, Tool, Outcome, Trace string
	Since                              time.Time
	Before                             int64 // an id, for the next page
	Limit                              int
}

// List returns the matching records, newest first, one for each call. It sees
// every record that was written before it was called.
func (l *Log) List(ctx context.Context, q Query) ([]Record, error) {
	s := sql.Search{User: q.User, Tool: q.Tool, Outcome: q.Outcome, Trace: q.Trace, Before: q.Before, Limit: q.Limit}
	if !q.Since.IsZero() {
		s.From = q.Since.UnixMicro()
	}
	records, err := l.find(ctx, q.Tenant, s)
	id := idInTrace(q.Trace)
	if err != nil || id <= 0 || len(records) == q.Limit || id < s.From || s.Before > 0 && id >= s.Before {
		return records, err
	}
	// The call that began a trace of the gateway's own is older than any that joined it.
	s.Trace, s.From, s.Before = "", id, id+1
	first, err := l.find(ctx, q.Tenant, s)
	return append(records, slices.DeleteFunc(first, func(r Record) bool { return r.Trace != q.Trace })...), err
}

// Get returns the record with an id, or nil.
func (l *Log) Get(ctx context.Context, tenant, id string) (*Record, error) {
	n, err := call.ParseID(id)
	if err != nil || n <= 0 {
		return nil, nil //nolint:nilerr // what is not an id names no record
	}
	records, err := l.find(ctx, tenant, sql.Search{From: n, Before: n + 1, Limit: 1})
	if len(records) == 0 {
		return nil, err
	}
	return &records[0], nil
}

func (l *Log) find(ctx context.Context, tenant string, s sql.Search) ([]Record, error) {
	if err := l.writeCounts(); err != nil {
		return nil, err
	}
	if err := l.catchUp(context.WithoutCancel(ctx)); err != nil {
		return nil, err
	}
	places, err := l.index.Find(ctx, tenant, s)
	if err != nil {
		return nil, fmt.Errorf("search audit index: %w", err)
	}
	return l.journal.read(places)
}
