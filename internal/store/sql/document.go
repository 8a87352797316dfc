package sql

import (
	"context"
	"math"
	"time"

	"gatehouse/internal/store/sql/scoped"
)

// Document is one version of a tenant's own config.
type Document struct {
	Version int
	Author  string
	Time    time.Time
	Text    string
}

// AddDocument stores a version. It fails if there is one of that number.
func (t *Tenant) AddDocument(ctx context.Context, d Document) error {
	return t.rows.Insert(ctx, "document", d.Version, d.Author, toMicros(d.Time), d.Text)
}

// Document returns a version, or for 0 the latest. It returns nil if there is none.
func (t *Tenant) Document(ctx context.Context, version int) (*Document, error) {
	return first(t.documents(ctx, "body", "? IN (0, version)", version, 1))
}

// Documents returns, without their text, the latest versions that are older than before, which may be 0.
func (t *Tenant) Documents(ctx context.Context, before, limit int) ([]Document, error) {
	if before == 0 {
		before = math.MaxInt
	}
	return t.documents(ctx, "''", "version < ?", before, limit)
}

func (t *Tenant) documents(ctx context.Context, text, where string, args ...any) ([]Document, error) {
	q := scoped.Query{Columns: "version, author, time, " + text, Table: "document", Where: where, Order: "version DESC LIMIT ?"}
	return list(ctx, t.rows, q, func(scan scanner, d *Document) error {
		var when int64
		err := scan(&d.Version, &d.Author, &when, &d.Text)
		d.Time = fromMicros(when)
		return err
	}, args...)
}
