package sql

import (
	"context"
	"database/sql"
	"time"

	"gatehouse/internal/store/sql/scoped"
)

// Records is the database of what must outlast the process.
type Records struct{ db *sql.DB }

// OpenRecords opens the database, creating it if need be.
func OpenRecords(ctx context.Context, path string) (*Records, error) {
	db, err := open(ctx, path, "records", "FULL")
	if err != nil {
		return nil, err
	}
	return &Records{db}, nil
}

// Close closes the database.
func (r *Records) Close() error { return r.db.Close() }

// Tenant is one tenant's part of the records. It has no way to any other's.
type Tenant struct{ rows scoped.Rows }

// Tenant returns the named tenant's records.
func (r *Records) Tenant(name string) *Tenant { return &Tenant{scoped.Of(r.db, name)} }

type scanner = func(into ...any) error

// list runs a query and scans each row.
func list[T any](ctx context.Context, rows scoped.Rows, q scoped.Query, scan func(scanner, *T) error, args ...any) (all []T, _ error) {
	err := rows.Select(ctx, q, func(into scanner) error {
		all = append(all, *new(T))
		return scan(into, &all[len(all)-1])
	}, args...)
	return all, err
}

func first[T any](all []T, err error) (*T, error) {
	if len(all) == 0 || err != nil {
		return nil, err
	}
	return &all[0], nil
}

// StoredBytes returns about how much the tenant's users and admins have put in the records.
func (t *Tenant) StoredBytes(ctx context.Context) (total int64, _ error) {
	for table, column := range map[string]string{"document": "body", "secret": "body", "credential": "body", "approval": "arguments", "api_key": "minted", "pin": "body", "catalog": "body"} {
		q := scoped.Query{Columns: `coalesce(sum(200 + coalesce(octet_length(` + column + `), 0)), 0)`, Table: table}
		n, err := first(list(ctx, t.rows, q, func(scan scanner, n *int64) error { return scan(n) }))
		if err != nil {
			return 0, err
		}
		total += *n
	}
	return total, nil
}

// Catalog is what a server last listed.
type Catalog struct {
	Server      string
	Fingerprint string // of the settings under which it did
	Body        []byte
}

// Catalogs returns every remembered catalog.
func (t *Tenant) Catalogs(ctx context.Context) ([]Catalog, error) {
	return list(ctx, t.rows, scoped.Query{Columns: "server, fingerprint, body", Table: "catalog"}, func(scan scanner, c *Catalog) error {
		return scan(&c.Server, &c.Fingerprint, &c.Body)
	})
}

// PutCatalog replaces a server's remembered catalog.
func (t *Tenant) PutCatalog(ctx context.Context, c Catalog) error {
	return t.rows.Put(ctx, "catalog", c.Server, c.Fingerprint, c.Body)
}

// DeleteCatalog forgets what a server listed.
func (t *Tenant) DeleteCatalog(ctx context.Context, server string) error {
	return t.rows.Delete(ctx, "catalog", "server = ?", server)
}

// Use names someone who had state in a server.
type Use struct{ Server, User, Instance string }

// PutUse notes a use.
func (t *Tenant) PutUse(ctx context.Context, u Use, when time.Time) error {
	return t.rows.Put(ctx, "server_use", u.Server, u.User, u.Instance, toMicros(when))
}

// ForgetUses removes the uses noted before a time.
func (t *Tenant) ForgetUses(ctx context.Context, before time.Time) error {
	return t.rows.Delete(ctx, "server_use", "time < ?", toMicros(before))
}

// Uses returns the uses noted since a time.
func (t *Tenant) Uses(ctx context.Context, since time.Time) ([]Use, error) {
	return list(ctx, t.rows, scoped.Query{Columns: "server, owner, instance", Table: "server_use", Where: "time >= ?"}, func(scan scanner, u *Use) error {
		return scan(&u.Server, &u.User, &u.Instance)
	}, toMicros(since))
}
