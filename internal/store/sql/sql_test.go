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
	own, ownErr := a.Keys(ctx)
	others, othersErr := b.Keys(ctx)
	if len(own) != 1 || !own[0].Revoked.IsZero() || len(others) != 0 {
		t.Errorf("got %v and %v (%v)", own, others, errors.Join(ownErr, othersErr))
	}

	_, err = r.db.ExecContext(ctx, `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)`)
	if err := errors.Join(err, r.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenRecords(ctx, path); err == nil || !strings.Contains(err.Error(), "upgrade Gatehouse") {
		t.Errorf("got %v", err)
	}
}
