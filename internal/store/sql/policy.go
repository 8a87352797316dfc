package sql

import (
	"context"
	"database/sql"
	"time"
)

// Sighting says that a user has had a result with a label.
type Sighting struct{ User, Label string }

// PutSighting notes the latest time of a sighting.
func (t *Tenant) PutSighting(ctx context.Context, s Sighting, when time.Time) error {
	return t.exec(ctx, `INSERT OR REPLACE INTO sighting VALUES (?, ?, ?, ?)`, s.User, s.Label, toMicros(when))
}

// Sightings returns the latest time of each.
func (t *Tenant) Sightings(ctx context.Context) (map[Sighting]time.Time, error) {
	all := map[Sighting]time.Time{}
	_, err := collect(ctx, t.db, func(rows *sql.Rows, s *Sighting) error {
		var when int64
		err := rows.Scan(&s.User, &s.Label, &when)
		all[*s] = fromMicros(when)
		return err
	}, `SELECT owner, label, time FROM sighting WHERE tenant = ?`, t.name)
	return all, err
}

// PutPins replaces the pinned definitions of a server.
func (t *Tenant) PutPins(ctx context.Context, server string, body []byte) error {
	return t.exec(ctx, `INSERT OR REPLACE INTO pin VALUES (?, ?, ?)`, server, body)
}

// Pins returns the pinned definitions by server.
func (t *Tenant) Pins(ctx context.Context) (map[string][]byte, error) {
	return t.named(ctx, `SELECT server, body FROM pin WHERE tenant = ?`)
}

// named runs a query for names and their bytes, whose one parameter is the tenant.
func (t *Tenant) named(ctx context.Context, query string) (map[string][]byte, error) {
	all := map[string][]byte{}
	_, err := collect(ctx, t.db, func(rows *sql.Rows, name *string) error {
		var body []byte
		err := rows.Scan(name, &body)
		all[*name] = body
		return err
	}, query, t.name)
	return all, err
}
