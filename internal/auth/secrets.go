package auth

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"
	"sync"

	"gatehouse/internal/datadir"
	"gatehouse/internal/store/sql"
)

// MasterKey returns the key that seals secrets, as 64 hex digits:
// $GATEHOUSE_MASTER_KEY, or else a file in the data folder, which it writes if there is none.
func MasterKey(dir datadir.Dir) (string, error) {
	key, source := strings.TrimSpace(os.Getenv("GATEHOUSE_MASTER_KEY")), "GATEHOUSE_MASTER_KEY"
	if key == "" {
		var err error
		if key, err = dir.Read(datadir.MasterKey); errors.Is(err, fs.ErrNotExist) {
			fresh := make([]byte, 32)
			_, _ = rand.Read(fresh) // it cannot fail
			key = hex.EncodeToString(fresh)
			err = dir.Write(datadir.MasterKey, key)
		}
		if source = dir.Path(datadir.MasterKey); err != nil {
			return "", fmt.Errorf("get master key: %w", err)
		}
	}
	if raw, err := hex.DecodeString(key); err != nil || len(raw) != 32 {
		return "", fmt.Errorf("%s must hold 64 hex digits, as from `openssl rand -hex 32`", source)
	}
	return key, nil
}

// Secrets holds one tenant's secrets, which are sealed wherever they are stored.
type Secrets struct {
	shelf  sql.Shelf
	tenant string
	seal   cipher.AEAD

	mu     sync.Mutex
	values map[string]string
}

// OpenSecrets loads and opens the stored secrets.
func OpenSecrets(ctx context.Context, store *sql.Tenant, tenant, masterKey string) (*Secrets, error) {
	key, _ := hex.DecodeString(masterKey)
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	s := &Secrets{shelf: store.Secrets(), tenant: tenant, values: map[string]string{}}
	if s.seal, err = cipher.NewGCMWithRandomNonce(block); err != nil {
		return nil, err
	}
	sealed, err := s.shelf.All(ctx)
	if err != nil {
		return nil, fmt.Errorf("load secrets: %w", err)
	}
	for name, body := range sealed {
		value, err := s.seal.Open(nil, nil, body, s.place(name))
		if err != nil {
			return nil, fmt.Errorf("the secret %q was sealed with another master key: set GATEHOUSE_MASTER_KEY to that key, or put back %s", name, datadir.MasterKey)
		}
		s.values[name] = string(value)
	}
	return s, nil
}

// place ties a sealed value to its row, so that it cannot be moved to another.
func (s *Secrets) place(name string) []byte { return []byte(s.tenant + "\x00" + name) }

// All returns a copy of the secrets.
func (s *Secrets) All() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.values)
}

// Set stores a secret.
func (s *Secrets) Set(ctx context.Context, name, value string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.shelf.Put(ctx, name, s.seal.Seal(nil, nil, []byte(value), s.place(name))); err != nil {
		return fmt.Errorf("store secret: %w", err)
	}
	s.values[name] = value
	return nil
}

// Delete removes a secret.
func (s *Secrets) Delete(ctx context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.shelf.Delete(ctx, name); err != nil {
		return fmt.Errorf("delete secret: %w", err)
	}
	delete(s.values, name)
	return nil
}
