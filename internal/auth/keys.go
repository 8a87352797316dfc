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
	"gatehouse/internal/mcp"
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

// Keys recognizes the keys of every tenant.
type Keys struct {
	records *sql.Records

	mu         sync.RWMutex
	issued     map[Hash]Key
	byTenant   map[string]map[string]Hash // and then by id
	configured map[Hash]Key
}

// Open loads the stored keys.
func Open(ctx context.Context, records *sql.Records) (*Keys, error) {
	stored, err := records.Keys(ctx)
	if err != nil {
		return nil, fmt.Errorf("load keys: %w", err)
	}
	k := &Keys{records: records, issued: map[Hash]Key{}, byTenant: map[string]map[string]Hash{}}
	for _, key := range stored {
		k.put(key)
	}
	return k, nil
}

// Configure replaces the keys that user blocks set.
func (k *Keys) Configure(cfg *config.Config) {
	configured := map[Hash]Key{}
	for _, tenant := range cfg.All() {
		for _, u := range tenant.Users {
			if u.Key != "" {
				configured[HashOf(u.Key)] = Key{Tenant: tenant.Tenant, ID: ConfigKeyID, User: u.Name}
			}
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

func (k *Keys) put(key Key) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byTenant[key.Tenant] == nil {
		k.byTenant[key.Tenant] = map[string]Hash{}
	}
	k.issued[Hash(key.Hash)], k.byTenant[key.Tenant][key.ID] = key, Hash(key.Hash)
}

// Ring is one tenant's keys.
type Ring struct {
	keys   *Keys
	tenant string
	store  *sql.Tenant
}

// Of returns a tenant's keys.
func (k *Keys) Of(tenant string) Ring { return Ring{k, tenant, k.records.Tenant(tenant)} }

// Create issues a key with the user, name, expiry and Minted of want. The secret is returned once and stored nowhere.
func (r Ring) Create(ctx context.Context, want Key) (key Key, secret string, err error) {
	key = want
	key.Tenant, key.ID = r.tenant, strings.ToLower(rand.Text()[:10])
	secret = "gh_" + key.ID + "_" + strings.ToLower(rand.Text())
	hash := HashOf(secret)
	key.Hash, key.Created = hash[:], time.Now().UTC()
	if err := r.store.AddKey(ctx, key); err != nil {
		return Key{}, "", fmt.Errorf("store key: %w", err)
	}
	r.keys.put(key)
	return key, secret, nil
}

// Revoke ends an issued key. If the store fails, the key stays refused until
// the gateway restarts, and Revoke may be tried again.
func (r Ring) Revoke(ctx context.Context, id string) (Key, error) {
	r.keys.mu.RLock()
	key, found := r.keys.issued[r.keys.byTenant[r.tenant][id]]
	r.keys.mu.RUnlock()
	if !found {
		return Key{}, ErrUnknown
	}
	if key.Revoked.IsZero() {
		key.Revoked = time.Now().UTC()
	}
	r.keys.put(key)
	if err := r.store.RevokeKey(ctx, id, key.Revoked); err != nil {
		return key, fmt.Errorf("store revocation: %w", err)
	}
	return key, nil
}

// List returns the issued keys, in no order.
func (r Ring) List() (keys []Key) {
	r.keys.mu.RLock()
	defer r.keys.mu.RUnlock()
	for _, hash := range r.keys.byTenant[r.tenant] {
		keys = append(keys, r.keys.issued[hash])
	}
	return keys
}

// ForgetMinted removes the minted keys that expired an hour ago, of which an application makes no end.
func (r Ring) ForgetMinted(ctx context.Context) error {
	before := time.Now().Add(-time.Hour)
	old := slices.DeleteFunc(r.List(), func(k Key) bool { return k.Minted == nil || !k.Expires.Before(before) })
	if len(old) == 0 {
		return nil
	}
	r.keys.mu.Lock()
	for _, key := range old {
		delete(r.keys.issued, Hash(key.Hash))
		delete(r.keys.byTenant[r.tenant], key.ID)
	}
	r.keys.mu.Unlock()
	return r.store.ForgetMintedKeys(ctx, before)
}

// Minted is what a minted key has in place of, or over, its user's.
type Minted struct {
	Roles      []string `json:"roles"` // those of the user's that it keeps
	Attributes mcp.Raw  `json:"attributes"`
}
