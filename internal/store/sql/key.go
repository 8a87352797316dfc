package sql

import (
	"context"
	"database/sql"
	"time"
)

// Key is a stored API key. Zero times mean never.
type Key struct {
	Tenant  string
	ID      string
	Hash    []byte
	User    string
	Name    string
	Created time.Time
	Expires time.Time
	Revoked time.Time
	Minted  []byte // nil unless the key has roles and attributes of its own
}

// Keys returns the keys of every tenant, since it is the key that says which tenant a request is for.
func (r *Records) Keys(ctx context.Context) ([]Key, error) {
	return collect(ctx, r.db, func(rows *sql.Rows, k *Key) error {
		var created, expires, revoked int64
		err := rows.Scan(&k.Tenant, &k.ID, &k.Hash, &k.User, &k.Name, &created, &expires, &revoked, &k.Minted)
		k.Created, k.Expires, k.Revoked = fromMicros(created), fromMicros(expires), fromMicros(revoked)
		return err
	}, `SELECT tenant, id, hash, owner, name, created, expires, revoked, minted FROM api_key`)
}

// AddKey stores a new key.
func (t *Tenant) AddKey(ctx context.Context, k Key) error {
	return t.rows.Insert(ctx, "api_key", k.ID, k.Hash, k.User, k.Name, toMicros(k.Created), toMicros(k.Expires), 0, k.Minted)
}

// RevokeKey marks a key as revoked.
func (t *Tenant) RevokeKey(ctx context.Context, id string, when time.Time) error {
	return t.rows.Set(ctx, "api_key", "revoked", toMicros(when), "id = ?", id)
}

// ForgetMintedKeys removes those that expired before a time.
func (t *Tenant) ForgetMintedKeys(ctx context.Context, before time.Time) error {
	return t.rows.Delete(ctx, "api_key", "minted IS NOT NULL AND expires < ?", toMicros(before))
}
