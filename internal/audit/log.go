package audit

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/store/sql"
)

const (
	syncEvery  = 50 * time.Millisecond
	indexEvery = 250 * time.Millisecond
)

// Log is the audit log.
type Log struct {
	journal  *journal
	index    *sql.AuditIndex
	refusals refusals
	lastID   atomic.Int64
	open     atomic.Int64 // calls inside Stage
	failure  atomic.Pointer[error]

	indexing sync.Mutex
	indexed  place

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open opens the log in the data folder and settles what a crash left open.
func Open(ctx context.Context, dataDir string) (*Log, error) {
	j, err := openJournal(filepath.Join(dataDir, "audit"))
	if err != nil {
		return nil, fmt.Errorf("open journal: %w", err)
	}
	index, err := sql.OpenAuditIndex(ctx, filepath.Join(dataDir, "audit-index.db"))
	if err != nil {
		return nil, fmt.Errorf("%w; if the file is damaged, delete it and it is rebuilt from the journal", err)
	}
	l := &Log{journal: j, index: index}
	if err := l.recover(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("recover audit log: %w", err), j.close(), index.Close())
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.every(ctx, syncEvery, j.urgent, func() error { _, err := j.sync(); return err })
	l.every(ctx, indexEvery, nil, l.indexer(context.WithoutCancel(ctx)))
	l.every(ctx, countEvery, nil, l.writeCounts)
	return l, nil
}

// indexer lets more records gather the more users they are spread over, for up
// to five seconds. A search indexes what is left first, so it misses nothing.
func (l *Log) indexer(ctx context.Context) func() error {
	const usersForATurn, mostTurns = 250, 20
	turns := 0
	return func() error {
		if turns++; turns < min(l.index.Users()/usersForATurn, mostTurns) {
			return nil
		}
		turns = 0
		return l.catchUp(ctx)
	}
}

// every runs work on a period, and at once when asked. It logs an error when
// the work starts to fail, not each time.
func (l *Log) every(ctx context.Context, period time.Duration, now <-chan struct{}, work func() error) {
	l.workers.Go(func() {
		tick := time.NewTicker(period)
		defer tick.Stop()
		for failing := false; ; {
			select {
			case <-ctx.Done():
				return
			case <-tick.C:
			case <-now:
			}
			err := work()
			if err != nil && !failing {
				slog.Error("audit log", "error", err)
			}
			failing = err != nil
		}
	})
}

// recover indexes what is left, and closes the calls that never ended.
func (l *Log) recover(ctx context.Context) error {
	indexed, _, err := l.index.Progress(ctx)
	if err != nil {
		return err
	}
	if l.indexed = place(indexed); l.indexed > l.journal.end {
		return errors.New("the journal is shorter than its index says: records were removed; restore them, or delete audit-index.db to go on without them")
	}
	if err := l.catchUp(ctx); err != nil {
		return err
	}
	_, lastID, err := l.index.Progress(ctx)
	if err != nil {
		return err
	}
	l.lastID.Store(lastID)
	places, err := l.index.WithOutcome(ctx, Started)
	if err != nil {
		return err
	}
	open, err := l.journal.read(places)
	if err != nil {
		return err
	}
	for _, r := range open {
		r.Outcome, r.Detail, r.Hash = string(call.OutcomeUnknown), "The gateway stopped before the call ended.", ""
		if _, err := l.append(&r); err != nil {
			return err
		}
	}
	return nil
}

// Close writes what is pending and closes the log.
func (l *Log) Close() error {
	counts := l.writeCounts()
	l.stop()
	l.workers.Wait()
	return errors.Join(counts, l.journal.close(), l.catchUp(context.Background()), l.index.Close())
}

// Unfinished returns how many calls have begun and not yet been recorded as ended.
func (l *Log) Unfinished() int64 { return l.open.Load() }

// Err returns why the last record could not be written, or nil if it was.
func (l *Log) Err() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Probe is Err, but tries a failing journal again. A node that is taken out of
// service gets no calls to find out that its disk has room.
func (l *Log) Probe() error {
	if err := l.Err(); err != nil {
		return l.Write(Record{Tenant: config.DefaultTenant, Method: "audit/resume", Outcome: OK, Detail: "Calls were refused after: " + err.Error()})
	}
	return nil
}

// newID returns the time in microseconds, raised if need be to stay unique.
// That makes the index, which is ordered by id, an index on time as well.
func (l *Log) newID(now time.Time) int64 {
	for {
		last := l.lastID.Load()
		if id := max(last+1, now.UnixMicro()); l.lastID.CompareAndSwap(last, id) {
			return id
		}
	}
}

// newTrace makes a trace id that begins with the record's id, so that it can
// be found with no index of its own.
func newTrace(id int64) string {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:], uint64(id))
	binary.BigEndian.PutUint64(b[8:], rand.Uint64())
	return hex.EncodeToString(b[:])
}

// idInTrace undoes newTrace. For any other trace id, the result is meaningless.
func idInTrace(trace string) int64 {
	var b [8]byte
	_, _ = hex.Decode(b[:], []byte(trace[:min(len(trace), 16)]))
	return int64(binary.BigEndian.Uint64(b[:]))
}

// stamp gives an id, a time and a trace to a record that is not a call's.
func (l *Log) stamp(r *Record) {
	r.Time = time.Now().UTC()
	id := l.newID(r.Time)
	r.ID, r.Trace = call.FormatID(id), newTrace(id)
}

// Write durably records an act that is not a call, such as issuing a key.
func (l *Log) Write(r Record) error {
	l.stamp(&r)
	b, err := l.append(&r)
	if err != nil {
		return err
	}
	return l.journal.wait(b)
}

func (l *Log) append(r *Record) (*batch, error) {
	b, err := l.journal.append(r, l.open.Load() > 2)
	switch failing := l.failure.Load() != nil; {
	case err != nil && !failing:
		slog.Error("the audit journal cannot be written, so calls are refused", "error", err)
		l.failure.Store(new(err))
	case err == nil && failing:
		slog.Info("the audit journal can be written again")
		l.failure.Store(nil)
	}
	return b, err
}

// Connection records that a user, or with no user the tenant's service identity, was connected to a server or signed out.
func (l *Log) Connection(tenant, user, server string, connected bool) {
	method := map[bool]string{true: "login", false: "logout"}[connected]
	_ = l.Write(Record{Tenant: tenant, User: user, Method: method, Server: server, Tool: server, Outcome: OK}) // append has logged a failure
}
