// Package auth issues API keys and recognizes them. Only a hash of each key is
// kept, and recognizing one makes no database query.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/store/sql"
)

// Why a key is not accepted.
var (
	ErrUnknown = errors.New("the key is not known")
	ErrRevoked = errors.New("the key was revoked")
	ErrExpired = errors.New("the key has expired")
)

// Key describes a key without revealing it.
type Key = sql.Key

// Hash is how a key is known. Issued keys hold 130 random bits, so a fast hash
// gives nothing away.
type Hash [sha256.Size]byte

// HashOf hashes a key.
func HashOf(secret string) Hash { return sha256.Sum256([]byte(secret)) }

// ConfigKeyID is the id of every key that a user block sets.
const ConfigKeyID = "config"

// Keys holds one tenant's keys.
type Keys struct {
	store *sql.Tenant

	mu         sync.RWMutex
	issued     map[Hash]Key
	configured map[Hash]Key
}

// Open loads the stored keys.
func Open(ctx context.Context, store *sql.Tenant) (*Keys, error) {
	stored, err := store.Keys(ctx)
	if err != nil {
		return nil, fmt.Errorf("load keys: %w", err)
	}
	k := &Keys{store: store, issued: map[Hash]Key{}}
	for _, key := range stored {
		k.issued[Hash(key.Hash)] = key
	}
	return k, nil
}

// Configure replaces the keys that user blocks set.
func (k *Keys) Configure(users []*config.User) {
	configured := map[Hash]Key{}
	for _, u := range users {
		if u.Key != "" {
			configured[HashOf(u.Key)] = Key{ID: ConfigKeyID, User: u.Name}
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.configured = configured
}

// Check returns the key with this hash. With ErrRevoked and ErrExpired it
// still says which key it was.
func (k *Keys) Check(hash Hash) (Key, error) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	// An issued key comes first, so that copying it into the config does not
	// put it beyond revoking.
	key, ok := k.issued[hash]
	if !ok {
		key, ok = k.configured[hash]
	}
	if !ok {
		return key, ErrUnknown
	}
	return key, Validity(key)
}

// Validity returns nil, ErrRevoked or ErrExpired.
func Validity(key Key) error {
	switch {
	case !key.Revoked.IsZero():
		return ErrRevoked
	case !key.Expires.IsZero() && !time.Now().Before(key.Expires):
		return ErrExpired
	}
	return nil
}

// Create issues a key. The secret is returned once and stored nowhere.
func (k *Keys) Create(ctx context.Context, user, name string, expires time.Time) (key Key, secret string, err error) {
	id := strings.ToLower(rand.Text()[:10])
	secret = "gh_" + id + "_" + strings.ToLower(rand.Text())
	hash := HashOf(secret)
	key = Key{ID: id, Hash: hash[:], User: user, Name: name, Created: time.Now().UTC(), Expires: expires}
	if err := k.store.AddKey(ctx, key); err != nil {
		return Key{}, "", fmt.Errorf("store key: %w", err)
	}
	k.put(key)
	return key, secret, nil
}

func (k *Keys) put(key Key) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.issued[Hash(key.Hash)] = key
}

// Revoke ends an issued key. If the store fails, the key stays refused until
// the gateway restarts, and Revoke may be tried again.
func (k *Keys) Revoke(ctx context.Context, id string) (Key, error) {
	keys := k.List()
	i := slices.IndexFunc(keys, func(key Key) bool { return key.ID == id })
	if i < 0 {
		return Key{}, ErrUnknown
	}
	key := keys[i]
	if key.Revoked.IsZero() {
		key.Revoked = time.Now().UTC()
	}
	k.put(key)
	if err := k.store.RevokeKey(ctx, id, key.Revoked); err != nil {
		return key, fmt.Errorf("store revocation: %w", err)
	}
	return key, nil
}

// List returns the issued keys, oldest first.
func (k *Keys) List() []Key {
	k.mu.RLock()
	keys := make([]Key, 0, len(k.issued))
	for _, key := range k.issued {
		keys = append(keys, key)
	}
	k.mu.RUnlock()
	slices.SortFunc(keys, func(a, b Key) int { return a.Created.Compare(b.Created) })
	return keys
}
