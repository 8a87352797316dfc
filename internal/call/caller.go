package call

import (
	"context"
	"slices"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/redact"
)

// Caller is who is calling, as their key proved.
type Caller struct {
	Tenant    string
	User      string
	KeyID     string
	Admin     bool
	Instance  string            // the client window, if it named one
	Workspace string            // the folder that its client works in, as the client says
	Versions  map[string]string // by server, the version that its roles pin
	Searches  bool              // it is listed find_tools in place of the catalog
	Masks     *Masks            // its tenant's
	Guest     bool              // it is known only by its token, so its name stands for no user of the config
	Minted    bool              // its key has attributes of its own, and only some of the user's roles
	Bound     []string          // the roles whose limits bind it, which a minted key does not shed
	Mints     []string          // the users for whom it may mint keys
	Roles     []string
	Facts     map[string]any // what conditions see as user
	Grants    Grants
	Renew     Identity // looks at the key again; nil if there is none
}

// IsOperator reports whether the caller runs the gateway, as opposed to one tenant of it.
func (c *Caller) IsOperator() bool { return c.Admin && c.Tenant == config.DefaultTenant }

// IsAmong reports whether the caller is one of the roles and users that an
// approval block names. An empty list stands for the admins.
func (c *Caller) IsAmong(by []string) bool {
	return len(by) == 0 && c.Admin || slices.ContainsFunc(by, func(name string) bool { return name == c.User && !c.Guest || slices.Contains(c.Roles, name) })
}

// Is reports whether both are the same user, whatever their keys.
func (c *Caller) Is(other *Caller) bool { return c.Tenant == other.Tenant && c.User == other.User }

// Grants answers what one user may reach.
type Grants interface {
	// Decide judges a target by its Kind, Server, Name and Full.
	Decide(t *Target) Decision

	// Reaches reports whether any grant of the kind concerns the server.
	Reaches(kind mcp.Kind, server string) bool

	// Shapes reports whether any rule filters or masks what the server sends.
	Shapes(server string) bool
}

// Sees reports whether the caller has any grant on the server.
func (c *Caller) Sees(server string) bool {
	return c.Grants.Reaches(mcp.Tools, server) || c.Grants.Reaches(mcp.Prompts, server) || c.Grants.Reaches(mcp.Resources, server)
}

// Decision is the answer, and the config block behind it.
type Decision struct {
	Allowed bool
	Rule    string
	Redact  redact.Rules
	Shaped  bool // results may lose fields, or be masked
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
