package config

import (
	"strings"
	"time"

	"gatehouse/internal/expr"
	"gatehouse/internal/mcp"
)

// Test is a call, and what the rules should make of it.
type Test struct {
	Name   string
	Source string
	User   string
	Tool   string
	Args   mcp.Raw
	Seen   []string  // the labels that the user has just seen
	Now    time.Time // zero for the present
	Expect string
}

// What a test may expect.
const (
	ExpectAllow    = "allow"
	ExpectDeny     = "deny"
	ExpectApproval = "approval"
)

func (c *Config) decodeTest(b *body) {
	t := Test{Name: b.label, Source: lineOf(b.at), Args: mcp.Raw("{}"), Expect: b.choice("expect", ExpectAllow, ExpectDeny, ExpectApproval)}
	for _, name := range []string{"user", "tool", "expect"} {
		if !b.has(name) {
			b.fail(b.at, "Missing "+name, "A test needs a user, a tool and what to expect.")
		}
	}
	// A misspelled name would be denied, and so pass a test that proves nothing.
	if b.get("user", &t.User) && c.User(t.User) == nil {
		b.invalid("user", "There is no user %q.", t.User)
	}
	if b.get("tool", &t.Tool) {
		if server, _, _ := strings.Cut(t.Tool, Separator); c.Server(server) == nil && !isBuiltin(t.Tool) {
			b.invalid("tool", "It must be the full name of a tool, SERVER__TOOL.%s", suggest(server, c.serverNames()))
		}
	}
	if args := b.object("args"); args != nil {
		t.Args = expr.Encode(args)
	}
	b.get("seen", &t.Seen)
	var now string
	if b.get("now", &now) {
		var err error
		if t.Now, err = time.Parse(time.RFC3339, now); err != nil {
			b.invalid("now", `It must be a time such as "2030-01-31T09:00:00Z".`)
		}
	}
	c.Tests = append(c.Tests, t)
}
