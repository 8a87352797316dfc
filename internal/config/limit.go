package config

import (
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"gatehouse/internal/expr"
)

// Limit is a limit block. Zero amounts are not limited.
type Limit struct {
	Name  string
	Tools Pattern
	Per   []string
	Roles []string // whom it binds; none for everyone

	OnlyLent bool // a limit of the operator's, which in another tenant binds only what is lent

	Calls, Errors, Tokens int // in each period
	Every                 time.Duration
	Calendar              string // Day or Month in UTC, in place of Every
	Concurrent            int
	Suspend               bool
}

// What a limit may count by, and its calendar periods.
const (
	PerUser   = "user"
	PerTenant = "tenant"
	PerServer = "server"
	PerTool   = "tool"

	Day   = "day"
	Month = "month"
)

const longestPeriod = 366 * 24 * time.Hour

func (c *Config) decodeLimit(b *body) {
	l := &Limit{Name: b.label, Tools: "*", Per: []string{PerUser}}
	b.isNew(slices.ContainsFunc(c.Quotas, func(other *Limit) bool { return other.Name == l.Name }))
	if b.get("tools", &l.Tools) { // a misspelled one would limit nothing
		c.checkToolPattern(b, l.Tools, b.place("tools"), hcl.DiagError)
	}
	b.oneOrMore("per", &l.Per)
	for _, per := range l.Per {
		if options := []string{PerUser, PerTenant, PerServer, PerTool}; !slices.Contains(options, per) {
			b.invalid("per", "It must be one or more of %v.%s", options, suggest(per, options))
		}
	}
	c.decodeRoleNames(b, "roles", &l.Roles)
	b.get("suspend", &l.Suspend)
	if !l.decodeAmounts(b) {
		b.fail(b.at, "Invalid limit", "It needs calls, errors, tokens or concurrent.")
	}
	c.Quotas = append(c.Quotas, l)
}

// decodeAmounts reports whether the block limits anything.
func (l *Limit) decodeAmounts(b *body) bool {
	const most = 1 << 50
	b.count("calls", &l.Calls, most)
	b.count("errors", &l.Errors, most)
	b.count("tokens", &l.Tokens, most)
	b.count("concurrent", &l.Concurrent, most)
	var every string
	if b.get("every", &every) {
		var err error
		if every == Day || every == Month {
			l.Calendar = every
		} else if l.Every, err = expr.ParseDuration(every); err != nil || l.Every <= 0 || l.Every > longestPeriod {
			b.invalid("every", `It must be "day", "month", or a duration of up to a year, such as "1m" or "7d".`)
		}
	}
	periodic := b.has("calls") || b.has("errors") || b.has("tokens")
	if periodic != b.has("every") {
		b.fail(b.at, "Invalid limit", `The keys calls, errors and tokens go with a period, as in: every = "1m"`)
	}
	return periodic || b.has("concurrent")
}
