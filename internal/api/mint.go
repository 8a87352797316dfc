package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/auth"
	"gatehouse/internal/config"
	"gatehouse/internal/expr"
	"gatehouse/internal/mcp"
)

// Mint asks for a short-lived key that acts for one user in one situation.
type Mint struct {
	User       string          `json:"user" minLength:"1"`
	TTL        string          `json:"ttl,omitempty" doc:"How long it lasts: by default 15m, and at most 24h."`
	Roles      []string        `json:"roles,omitempty" doc:"Those of the user's roles that it keeps; by default all. The denies and limits of the others still hold."`
	Attributes json.RawMessage `json:"attributes,omitempty" doc:"An object, whose members rules see as user.NAME, over the user's own."`
	Name       string          `json:"name,omitempty" maxLength:"100"`
}

const (
	defaultMinted = 15 * time.Minute
	longestMinted = 24 * time.Hour
)

func registerMint(api huma.API) {
	op := forAnyUser(operation("mint-key", http.MethodPost, "/keys/mint", "Mint a short-lived key with attributes of its own"))
	op.Description, op.DefaultStatus, op.MaxBodyBytes = "For admins, and for users whose mints names the user.", http.StatusCreated, 64<<10
	register(api, op, (*Gateway).mintKey)
}

func (g *Gateway) mintKey(ctx context.Context, in *struct{ Body Mint }) (*reply[Key], error) {
	want, caller := in.Body, callerOf(ctx)
	if !caller.Admin && !slices.Contains(caller.Mints, want.User) {
		return nil, g.forbid(ctx, "mint-key", "this needs the key of an admin, or of a user whose mints names that user")
	}
	user := g.As(want.User)
	if user == nil {
		return nil, noSuchUser(want.User)
	}
	ttl := defaultMinted
	if want.TTL != "" {
		var err error
		if ttl, err = expr.ParseDuration(want.TTL); err != nil || ttl <= 0 || ttl > longestMinted {
			return nil, huma.Error422UnprocessableEntity(`ttl must be a duration of up to a day, such as "15m"`)
		}
	}
	m := auth.Minted{Roles: want.Roles, Attributes: mcp.Raw("{}")}
	if m.Roles == nil {
		m.Roles = user.Roles
	}
	if i := slices.IndexFunc(m.Roles, func(role string) bool { return !slices.Contains(user.Roles, role) }); i >= 0 {
		return nil, huma.Error422UnprocessableEntity(fmt.Sprintf("the user does not have the role %q", m.Roles[i]))
	}
	if len(want.Attributes) > 0 {
		m.Attributes = mcp.Raw(want.Attributes)
	}
	if err := checkAttributes(m.Attributes); err != nil {
		return nil, huma.Error422UnprocessableEntity("attributes: " + err.Error())
	}
	return g.issue(ctx, g, "mint-key", auth.Key{User: want.User, Name: want.Name, Expires: time.Now().Add(ttl).UTC(), Minted: mcp.Marshal(m)})
}

func checkAttributes(attributes mcp.Raw) error {
	if attributes.Kind() != '{' {
		return fmt.Errorf("they must be an object, not %.40s", []byte(attributes))
	}
	if err := mcp.CheckArguments(attributes, 16); err != nil {
		return err
	}
	for _, m := range mcp.AsObject(attributes) {
		if slices.ContainsFunc(config.ReservedAttributes, func(name string) bool { return strings.EqualFold(name, m.Name) }) {
			return fmt.Errorf("the gateway sets user.%s itself", m.Name)
		}
	}
	_, err := mcp.Decode(attributes)
	return err
}
