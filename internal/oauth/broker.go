package oauth

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
)

// Broker holds one tenant's credentials. There must be one for each Vault,
// kept across reloads: two would both spend a rotating refresh token.
type Broker struct {
	office *Office
	tenant string
	vault  Vault
	hooks  Hooks

	accounts sync.Map // binding to *account
	turns    sync.Map // vault name to a channel that is full while someone decides its value
}

// Broker makes the broker of a tenant.
func (o *Office) Broker(tenant string, v Vault, hooks Hooks) *Broker {
	if hooks.Changed == nil {
		hooks.Changed = func(string, string, bool) {}
	}
	if hooks.Holding == nil {
		hooks.Holding = func(...string) {}
	}
	return &Broker{office: o, tenant: tenant, vault: v, hooks: hooks}
}

// binding is all that a credential is tied to. The server's name is part of it
// because two servers at one origin may be under different policies.
type binding struct {
	server, user, origin string
	kind                 string
	clientID             string
}

func bind(up Upstream, user string) binding {
	b := binding{server: up.Name, user: user, origin: originOf(up.URL), kind: "code", clientID: up.SignIn.ClientID}
	switch {
	case up.takesKey():
		b.kind = "key " + up.SignIn.KeyHeader + " " + up.SignIn.KeyPrefix
	case up.unattended():
		b.kind = "client " + strings.Join(up.SignIn.Scopes, " ")
	}
	return b
}

func (b binding) vaultName() string {
	return vaultName("grant", b.server, b.user, b.origin, b.kind, b.clientID)
}

// vaultName hashes its parts, so that no choice of one can pass for another.
func vaultName(kind string, parts ...string) string {
	var text []byte
	for _, part := range parts {
		text = strconv.AppendQuote(text, part)
	}
	sum := sha256.Sum256(text)
	return kind + "/" + hex.EncodeToString(sum[:])
}

// For returns the credentials of a user, or of the service identity if user is
// empty. It does no I/O. Sources for one user, server and origin share their state.
func (b *Broker) For(up Upstream, user string) *Source {
	key := bind(up, user)
	a, ok := b.accounts.Load(key)
	if !ok {
		a, _ = b.accounts.LoadOrStore(key, &account{broker: b, binding: key})
	}
	return &Source{account: a.(*account), up: up}
}

// latest returns the source under the server's present settings, unless those
// would bind a credential differently.
func (s *Source) latest() (*Source, error) {
	if s.broker.hooks.Current == nil {
		return s, nil
	}
	up, ok := s.broker.hooks.Current(s.server)
	if !ok || bind(up, s.user) != s.binding || up.SignIn.Personal != s.up.SignIn.Personal {
		return nil, errRepointed
	}
	return &Source{account: s.account, up: up}, nil
}

// turn waits until nobody else is deciding the value of a vault name.
func (b *Broker) turn(ctx context.Context, name string) (release func(), err error) {
	entry, _ := b.turns.LoadOrStore(name, make(chan struct{}, 1))
	slot := entry.(chan struct{})
	select {
	case slot <- struct{}{}:
		return func() { <-slot }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// read returns a stored value, or nil. One that cannot be decoded counts as
// absent, so that connecting again replaces it.
func read[T any](ctx context.Context, v Vault, name string) (*T, error) {
	raw, err := v.Get(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("load credentials: %w", err)
	}
	if value := new(T); json.Unmarshal(raw, value) == nil {
		return value, nil
	}
	return nil, nil
}

func write(ctx context.Context, v Vault, name string, value any) error {
	raw, err := json.Marshal(value)
	if err == nil {
		err = v.Put(ctx, name, raw)
	}
	if err != nil {
		return fmt.Errorf("store credentials: %w", err)
	}
	return nil
}
