package sql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"gatehouse/internal/store/sql/scoped"
)

// AuditIndex finds records in the audit journal. It holds nothing that cannot
// be rebuilt from the journal.
type AuditIndex struct {
	db    *sql.DB
	users atomic.Int64
}

// Users returns how many the last batch had. Each of them costs it a page.
func (x *AuditIndex) Users() int { return int(x.users.Load()) }

// Entry is a row of the index.
type Entry struct {
	ID                          int64
	Tenant, User, Tool, Outcome string
	Trace                       string // empty to leave it out of the index
	Place                       int64  // where the record is in the journal
}

// OpenAuditIndex opens the index, creating it if need be.
func OpenAuditIndex(ctx context.Context, path string) (*AuditIndex, error) {
	db, err := open(ctx, path, "audit", "NORMAL")
	if err != nil {
		return nil, err
	}
	return &AuditIndex{db: db}, nil
}

// Close closes the index.
func (x *AuditIndex) Close() error { return x.db.Close() }

// Progress returns the place up to which the journal is indexed, and the highest id.
func (x *AuditIndex) Progress(ctx context.Context) (place, lastID int64, err error) {
	err = x.db.QueryRowContext(ctx, `SELECT place, (SELECT coalesce(max(id), 0) FROM entry) FROM progress`).Scan(&place, &lastID)
	return place, lastID, err
}

// rowsPerInsert spreads the cost of running a statement over many rows.
const rowsPerInsert = 32

// Add stores entries, each replacing any with the same id, together with the
// place that the indexing has reached.
func (x *AuditIndex) Add(ctx context.Context, entries []Entry, reached int64) error {
	if err := x.makeRoom(ctx, entries); err != nil {
		return err
	}
	tx, err := x.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	var insert *sql.Stmt
	var args []any
	for batch := range slices.Chunk(entries, rowsPerInsert) {
		if insert == nil || len(batch) < rowsPerInsert {
			values := strings.Repeat(",(?,?,?,?,?,nullif(?,''),?)", len(batch))[1:]
			if insert, err = tx.PrepareContext(ctx, `INSERT OR REPLACE INTO entry VALUES `+values); err != nil {
				return err
			}
		}
		args = args[:0]
		for _, e := range batch {
			args = append(args, e.ID, e.Tenant, e.User, e.Tool, e.Outcome, e.Trace, e.Place)
		}
		if _, err := insert.ExecContext(ctx, args...); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, `UPDATE progress SET place = ?`, reached); err != nil {
		return err
	}
	return tx.Commit()
}

// makeRoom fits SQLite's cache and log to a batch, which changes a page for each
// user in it. With thousands of users, the defaults would have every such page
// read, written and checkpointed again for each batch.
func (x *AuditIndex) makeRoom(ctx context.Context, entries []Entry) error {
	const defaultPages, maxPages = 500, 8192
	users := map[[2]string]bool{}
	for _, e := range entries {
		users[[2]string{e.Tenant, e.User}] = true
	}
	x.users.Store(int64(len(users)))
	pages := min(2*len(users), maxPages)
	if pages <= defaultPages {
		return nil
	}
	_, err := x.db.ExecContext(ctx, fmt.Sprintf(`PRAGMA cache_size = %d; PRAGMA wal_autocheckpoint = %d`, pages, 2*pages))
	return err
}

// Search selects entries. Zero fields select everything.
type Search struct {
	User, Tool, Outcome, Trace string
	From, Before               int64 // ids
	Limit                      int
}

// Find returns the places of a tenant's matching entries, newest first.
func (x *AuditIndex) Find(ctx context.Context, tenant string, s Search) ([]int64, error) {
	// With no statistics SQLite cannot tell which index is narrowest.
	q, args := scoped.Query{Columns: "place", Table: "entry NOT INDEXED", Where: "id >= ?", Order: "id DESC LIMIT ?"}, []any{s.From}
	for _, f := range [][2]string{{"owner", s.User}, {"tool", s.Tool}, {"outcome", s.Outcome}, {"trace", s.Trace}} {
		column, value := f[0], f[1]
		if value == "" {
			continue
		}
		q.Where, args = q.Where+` AND `+column+` = ?`, append(args, value)
		if column == "outcome" {
			if value == "ok" {
				continue
			}
			q.Where += ` AND outcome <> 'ok'`
		}
		q.Table = `entry INDEXED BY entry_` + column
	}
	if s.Before > 0 {
		q.Where, args = q.Where+` AND id < ?`, append(args, s.Before)
	}
	return list(ctx, scoped.Of(x.db, tenant), q, func(scan scanner, place *int64) error { return scan(place) }, append(args, s.Limit)...)
}

// WithOutcome returns the places of every tenant's entries that have the
// outcome, which must not be "ok".
func (x *AuditIndex) WithOutcome(ctx context.Context, outcome string) ([]int64, error) {
	return collect(ctx, x.db, scanPlace, `SELECT place FROM entry INDEXED BY entry_outcome WHERE outcome = ? AND outcome <> 'ok'`, outcome)
}

func scanPlace(rows *sql.Rows, place *int64) error { return rows.Scan(place) }
