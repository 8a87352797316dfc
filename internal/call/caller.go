package call

import (
	"context"

	"gatehouse/internal/mcp"
)

// Caller is who is calling, as their key proved.
type Caller struct {
	Tenant   string
	User     string
	KeyID    string
	Admin    bool
	Instance string // the client window, if it named one
	Grants   Grants
}

// Is reports whether both are the same user, whatever their keys.
func (c *Caller) Is(other *Caller) bool { return c.Tenant == other.Tenant && c.User == other.User }

// Grants answers what one user may reach.
type Grants interface {
	// Decide judges a target by its Kind, Server, Name and Full.
	Decide(t *Target) Decision

	// Reaches reports whether any grant of the kind concerns the server.
	Reaches(kind mcp.Kind, server string) bool
}

// Sees reports whether the caller has any grant on the server.
func (c *Caller) Sees(server string) bool {
	return c.Grants.Reaches(mcp.Tools, server) || c.Grants.Reaches(mcp.Prompts, server) || c.Grants.Reaches(mcp.Resources, server)
}

// Decision is the answer, and the config block behind it.
type Decision struct {
	Allowed bool
	Rule    string
}

// Identity returns the caller that a request's key stands for now. It fails
// once the key is revoked or has expired, or its user is gone, so whatever
// outlives a request asks again.
type Identity func() (*Caller, error)

type identityKey struct{}

// WithIdentity attaches an authenticated identity to a request's context.
func WithIdentity(ctx context.Context, id Identity) context.Context {
	return context.WithValue(ctx, identityKey{}, id)
}

// IdentityOf returns what WithIdentity attached.
func IdentityOf(ctx context.Context) Identity { return ctx.Value(identityKey{}).(Identity) }
