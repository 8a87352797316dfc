package sql

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestTenantsAreApartAndANewerFormatIsRefused(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "odd ?#% name.db")
	r, err := OpenRecords(ctx, path)
	if err != nil {
		t.Fatal(err)
	}
	a, b := r.Tenant("a"), r.Tenant("b")
	if err := errors.Join(a.AddKey(ctx, Key{ID: "k", Hash: []byte{1}}), b.RevokeKey(ctx, "k", time.Now())); err != nil {
		t.Fatal(err)
	}
	if keys, err := r.Keys(ctx); len(keys) != 1 || keys[0].Tenant != "a" || !keys[0].Revoked.IsZero() {
		t.Errorf("got %v (%v)", keys, err)
	}
	// A key that left out the tenant would let one tenant's row replace another's.
	var tables, loose int
	err = r.db.QueryRowContext(ctx, `
		SELECT count(*), count(*) FILTER (WHERE NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE cid = 0 AND name = 'tenant' AND pk = 1)
			OR EXISTS (SELECT 1 FROM pragma_index_list(t.name) i, pragma_index_info(i.name) c WHERE i."unique" AND c.seqno = 0 AND c.name NOT IN ('tenant', 'hash')))
		FROM sqlite_schema t WHERE type = 'table' AND name NOT LIKE 'goose%' AND name NOT LIKE 'sqlite%'`).Scan(&tables, &loose)
	if err != nil || tables < 5 || loose > 0 {
		t.Errorf("%d of %d tables have a key that does not begin with the tenant (%v)", loose, tables, err)
	}

	_, err = r.db.ExecContext(ctx, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)`)
	if err := errors.Join(err, r.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenRecords(ctx, path); err == nil || !strings.Contains(err.Error(), "upgrade Gatehouse") {
		t.Errorf("got %v", err)
	}
}
