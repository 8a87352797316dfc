package sql

import (
	"context"
	"time"

	"gatehouse/internal/store/sql/scoped"
)

// Sighting says that a user has had a result with a label.
type Sighting struct{ User, Label string }

// PutSighting notes the latest time of a sighting.
func (t *Tenant) PutSighting(ctx context.Context, s Sighting, when time.Time) error {
	return t.rows.Put(ctx, "sighting", s.User, s.Label, toMicros(when))
}

// Sightings returns the latest time of each.
func (t *Tenant) Sightings(ctx context.Context) (map[Sighting]time.Time, error) {
	all := map[Sighting]time.Time{}
	return all, t.rows.Select(ctx, scoped.Query{Columns: "owner, label, time", Table: "sighting"}, func(scan scanner) error {
		var s Sighting
		var when int64
		err := scan(&s.User, &s.Label, &when)
		all[s] = fromMicros(when)
		return err
	})
}
