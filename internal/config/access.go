package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
)

const shortKey = 16

func (b *body) warn(summary, format string, args ...any) {
	b.report(hcl.DiagWarning, b.at, summary, format, args...)
}

// decodeAccess reads the roles and users. The servers must be known by now.
func (c *Config) decodeAccess(top *body) {
	top.uniqueBlocks("role", func(b *body) {
		b.isNew(c.Roles[b.label] != nil)
		c.Roles[b.label] = c.decodeRole(b)
	})
	top.blocks("guard", func(b *body) {
		c.checkToolPattern(b, Pattern(b.label), b.at, hcl.DiagError)
		name := fmt.Sprintf("guard %q", b.label)
		guard := Rule{Pattern: Pattern(b.label), Source: fmt.Sprintf("%s (%s)", name, lineOf(b.at))}
		c.decodeConstraints(b, &guard, name)
		c.Guards = append(c.Guards, guard)
	})
	top.uniqueBlocks("user", func(b *body) {
		b.isNew(c.users[b.label] != nil)
		u := c.decodeUser(b)
		if other, taken := top.keys[u.Key]; taken && u.Key != "" {
			b.invalid("key", "User %q has the same key.", other)
		}
		top.keys[u.Key] = u.Name
		c.Users, c.users[u.Name] = append(c.Users, u), u
	})
}

func (c *Config) decodeRole(role *body) *Role {
	r := &Role{Name: role.label}
	name := func(blockType string, b *body) string {
		return fmt.Sprintf("role %q: %s %q", r.Name, blockType, b.label)
	}
	rule := func(blockType string, b *body) Rule {
		return Rule{Pattern: Pattern(b.label), Source: fmt.Sprintf("%s (%s)", name(blockType, b), lineOf(b.at))}
	}
	role.blocks("allow", func(b *body) {
		grant := rule("allow", b)
		c.decodeConstraints(b, &grant, name("allow", b))
		b.get("allow_masks", &grant.AllowMasks)
		c.checkToolPattern(b, Pattern(b.label), b.at, hcl.DiagWarning)
		r.Allow = append(r.Allow, grant)
	})
	role.blocks("deny", func(b *body) {
		// A misspelled allow fails safe. A misspelled deny would not.
		c.checkToolPattern(b, Pattern(b.label), b.at, hcl.DiagError)
		r.Deny = append(r.Deny, rule("deny", b))
	})
	byServer := func(blockType, narrowing string, rules *[]Rule) {
		role.blocks(blockType, func(b *body) {
			grant := rule(blockType, b)
			if !slices.ContainsFunc(c.serverNames(), grant.Pattern.Match) && grant.Pattern != "*" {
				b.warn("No such server", "%q matches no server.%s", b.label, suggest(b.label, c.serverNames()))
			}
			if b.get(narrowing, &grant.Only) && grant.Only == nil {
				grant.Only = []Pattern{}
			}
			grant.Redact = c.decodeKinds(b, "redact")
			*rules = append(*rules, grant)
		})
	}
	r.Searches = role.choice("discovery", "list", "search") == "search"
	c.decodePins(role, r)
	byServer("resources", "uris", &r.Resources)
	byServer("prompts", "names", &r.Prompts)
	return r
}

func (c *Config) serverNames() []string {
	names := make([]string, len(c.Servers))
	for i, s := range c.Servers {
		names[i] = s.Name
	}
	return names
}

// checkToolPattern reports a pattern that no tool can ever match. One that
// looks like a slip gets the given severity. One that names a server unlike any
// here gets a warning, so that a server can be taken out for a while.
func (c *Config) checkToolPattern(b *body, p Pattern, at hcl.Range, severity hcl.DiagnosticSeverity) {
	reaches := func(s *Server) bool { return p.MatchPrefix(s.Name + Separator) }
	if slices.ContainsFunc(c.Servers, reaches) || slices.ContainsFunc(BuiltinTools, p.Match) || strings.HasPrefix(string(p), "*") {
		return
	}
	hint := suggest(string(p), BuiltinTools)
	if server, _, ok := strings.Cut(string(p), Separator); ok {
		if hint = suggest(server, c.serverNames()); hint == "" {
			severity = hcl.DiagWarning
		}
	}
	b.report(severity, at, "No such tool", "%q matches no server's tools, which are named SERVER__TOOL.%s", p, hint)
}

func (c *Config) decodeRoleNames(b *body, key string, names *[]string) {
	b.get(key, names)
	b.later(func() {
		for _, role := range *names {
			if c.Roles[role] == nil {
				b.invalid(key, "There is no role %q.%s", role, suggest(role, slices.Sorted(maps.Keys(c.Roles))))
			}
		}
	})
}

func (c *Config) decodeUser(b *body) *User {
	u := &User{Name: b.label}
	if !WellFormedUser(u.Name) {
		b.fail(b.at, "Invalid user name", "Use at most 128 bytes of printable text.")
	}
	b.get("admin", &u.Admin)
	c.decodeRoleNames(b, "roles", &u.Roles)
	u.Attributes = b.object("attributes")
	b.checkAttributeNames(slices.Collect(maps.Keys(u.Attributes)))
	b.get("sso", &u.SSO)
	b.get("mints", &u.Mints)
	b.later(func() {
		for _, name := range u.Mints {
			if c.User(name) == nil {
				b.invalid("mints", "There is no user %q.", name)
			}
		}
	})
	b.operatorOnly("key") // one that is chosen could be made to collide with another tenant's
	if b.get("key", &u.Key) {
		switch {
		case !WellFormedKey(u.Key):
			b.invalid("key", "A key is printable ASCII with no spaces or line breaks, and is not empty.")
		case len(u.Key) < shortKey:
			b.warn("Short key", "A key of under %d characters can be guessed. Use: gatehouse key create %s", shortKey, u.Name)
		}
	}
	return u
}

// WellFormedKey reports whether key could be one: printable ASCII with no spaces.
func WellFormedKey(key string) bool {
	return key != "" && !strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' })
}

// WellFormedUser reports whether name could be a user's.
func WellFormedUser(name string) bool {
	return len(name) <= 128 && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

// ReservedAttributes are the members of user that Gatehouse sets itself.
var ReservedAttributes = []string{"name", "roles", "tenant"}

func (b *body) checkAttributeNames(names []string) {
	for _, name := range names {
		if slices.ContainsFunc(ReservedAttributes, func(reserved string) bool { return strings.EqualFold(name, reserved) }) {
			b.invalid("attributes", "Gatehouse sets user.%s itself.", name)
		}
	}
}
