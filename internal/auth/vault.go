package auth

import (
	"context"
	"errors"

	"gatehouse/internal/store/sql"
)

// Vault keeps one tenant's credentials for servers, sealed like its secrets.
type Vault struct {
	shelf   sql.Shelf
	secrets *Secrets
}

// Vault returns the tenant's vault.
func (s *Secrets) Vault(store *sql.Tenant) Vault { return Vault{store.Credentials(), s} }

// place differs from that of any secret, whose name has no NUL.
func (v Vault) place(name string) []byte { return v.secrets.place("\x00" + name) }

// Get returns a value, or nil.
func (v Vault) Get(ctx context.Context, name string) ([]byte, error) {
	sealed, err := v.shelf.Get(ctx, name)
	if sealed == nil || err != nil {
		return nil, err
	}
	value, err := v.secrets.seal.Open(nil, nil, sealed, v.place(name))
	if err != nil {
		return nil, errors.New("a stored credential was sealed with another master key")
	}
	return value, nil
}

// Put stores a value.
func (v Vault) Put(ctx context.Context, name string, value []byte) error {
	return v.shelf.Put(ctx, name, v.secrets.seal.Seal(nil, nil, value, v.place(name)))
}

// Delete removes a value.
func (v Vault) Delete(ctx context.Context, name string) error { return v.shelf.Delete(ctx, name) }
