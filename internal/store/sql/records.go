package sql

import (
	"context"
	"database/sql"
	"time"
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

// Tenant is one tenant's part of the records, and the only way to reach them.
type Tenant struct {
	db   *sql.DB
	name string
}

// Tenant returns the named tenant's records.
func (r *Records) Tenant(name string) *Tenant { return &Tenant{r.db, name} }

// exec runs a statement whose first parameter is the tenant.
func (t *Tenant) exec(ctx context.Context, statement string, args ...any) error {
	_, err := t.db.ExecContext(ctx, statement, append([]any{t.name}, args...)...)
	return err
}

// Key is a stored API key. Zero times mean never.
type Key struct {
	ID      string
	Hash    []byte
	User    string
	Name    string
	Created time.Time
	Expires time.Time
	Revoked time.Time
}

// Keys returns every key, oldest first.
func (t *Tenant) Keys(ctx context.Context) ([]Key, error) {
	return collect(ctx, t.db, func(rows *sql.Rows, k *Key) error {
		var created, expires, revoked int64
		err := rows.Scan(&k.ID, &k.Hash, &k.User, &k.Name, &created, &expires, &revoked)
		k.Created, k.Expires, k.Revoked = fromMicros(created), fromMicros(expires), fromMicros(revoked)
		return err
	}, `SELECT id, hash, owner, name, created, expires, revoked FROM api_key WHERE tenant = ? ORDER BY created`, t.name)
}

// AddKey stores a new key.
func (t *Tenant) AddKey(ctx context.Context, k Key) error {
	return t.exec(ctx, `INSERT INTO api_key VALUES (?, ?, ?, ?, ?, ?, ?, 0)`,
		k.ID, k.Hash, k.User, k.Name, toMicros(k.Created), toMicros(k.Expires))
}

// RevokeKey marks a key as revoked.
func (t *Tenant) RevokeKey(ctx context.Context, id string, when time.Time) error {
	return t.exec(ctx, `UPDATE api_key SET revoked = ?3 WHERE tenant = ?1 AND id = ?2`, id, toMicros(when))
}

// Catalog is what a server last listed.
type Catalog struct {
	Server      string
	Fingerprint string // of the settings under which it did
	Body        []byte
}

// Catalogs returns every remembered catalog.
func (t *Tenant) Catalogs(ctx context.Context) ([]Catalog, error) {
	return collect(ctx, t.db, func(rows *sql.Rows, c *Catalog) error {
		return rows.Scan(&c.Server, &c.Fingerprint, &c.Body)
	}, `SELECT server, fingerprint, body FROM catalog WHERE tenant = ?`, t.name)
}

// PutCatalog replaces a server's remembered catalog.
func (t *Tenant) PutCatalog(ctx context.Context, c Catalog) error {
	return t.exec(ctx, `INSERT OR REPLACE INTO catalog VALUES (?, ?, ?, ?)`, c.Server, c.Fingerprint, c.Body)
}

// Use names someone who had state in a server.
type Use struct{ Server, User, Instance string }

// PutUse notes a use.
func (t *Tenant) PutUse(ctx context.Context, u Use, when time.Time) error {
	return t.exec(ctx, `INSERT OR REPLACE INTO server_use VALUES (?, ?, ?, ?, ?)`, u.Server, u.User, u.Instance, toMicros(when))
}

// ForgetUses removes the uses noted before a time.
func (t *Tenant) ForgetUses(ctx context.Context, before time.Time) error {
	return t.exec(ctx, `DELETE FROM server_use WHERE tenant = ? AND time < ?`, toMicros(before))
}

// Uses returns the uses noted since a time.
func (t *Tenant) Uses(ctx context.Context, since time.Time) ([]Use, error) {
	return collect(ctx, t.db, func(rows *sql.Rows, u *Use) error {
		return rows.Scan(&u.Server, &u.User, &u.Instance)
	}, `SELECT server, owner, instance FROM server_use WHERE tenant = ? AND time >= ?`, t.name, toMicros(since))
}
