// Package config reads the HCL files that describe a gateway into an immutable
// Config. Every mistake that can be found without running anything is found
// here, and reported with its file, line and source.
package config

import (
	"maps"
	"slices"
	"time"

	"gatehouse/internal/redact"
)

// DefaultTenant owns the servers, roles and users at the top level.
const DefaultTenant = "default"

// Separator joins a server's name to the name of its tool or prompt.
const Separator = "__"

// Config is one loaded configuration.
type Config struct {
	Path    string // the file or folder; empty when there is none
	Listen  string
	DataDir string
	Hosts   []string // names, beside loopback, by which clients may reach the gateway
	Origins []string // web pages that may call it
	Drain   time.Duration
	Limits  Limits
	Servers []*Server // sorted by name
	Roles   map[string]*Role
	Users   []*User // in the order written
	Guards  []Rule
	Tests   []Test

	Approvals   Approvals
	Patterns    []*redact.Pattern
	Credentials []string // the values in it that must reach no client and no log

	// Warnings are things that load but are probably not meant.
	Warnings []string

	users map[string]*User
}

// Approvals holds what all approvals have in common.
type Approvals struct {
	Pending int // for each user
	Webhook string
	Secret  string
}

// DefaultPending is how many approvals one user may have pending.
const DefaultPending = 20

// Limits bound what clients and servers can make the gateway hold.
type Limits struct {
	Request   int // bytes in one message from a client
	Result    int // bytes in one message from a server
	Depth     int // levels of JSON nesting
	Tools     int // entries in any one list of a server
	InFlight  int // bytes of requests being served
	Processes int
	Sessions  int // legacy sessions, and open notification streams
}

// DefaultLimits apply where the limits block is silent.
var DefaultLimits = Limits{
	Request: 16 << 20, Result: 64 << 20, Depth: 128, Tools: 10_000, InFlight: 512 << 20, Processes: 256, Sessions: 20_000,
}

// Server is an upstream MCP server.
type Server struct {
	Name string
	Connection
	Timeout      time.Duration
	StartTimeout time.Duration
	Idle         time.Duration
	TrustHints   bool
	Pin          bool
	Labels       []string // of all its results
	Tools        []Tool
}

// Connection holds the settings of a server that cannot change without
// connecting to it again.
type Connection struct {
	Command   []string
	Env       map[string]string
	Dir       string
	URL       string
	Headers   map[string]string
	Transport string // "", TransportHTTP or TransportSSE
	Protocol  string // "", or ProtocolLegacy to skip the probe for the modern era
	Share     Share
	Sampling  bool
	Roots     bool
}

// Values of Connection.Transport and Connection.Protocol.
const (
	TransportHTTP  = "http"
	TransportSSE   = "sse"
	ProtocolLegacy = "legacy"
)

// Share says who uses the same process or session of a server.
type Share string

// The ways to share.
const (
	ShareUser     Share = "user"
	ShareInstance Share = "instance"
	ShareTenant   Share = "tenant"
)

// Risk says what a tool can do.
type Risk string

// The risks.
const (
	RiskRead    Risk = "read"
	RiskWrite   Risk = "write"
	RiskExecute Risk = "execute"
)

// Tool is a tool block. Zero fields were not set.
type Tool struct {
	Pattern     Pattern
	Risk        Risk
	Idempotent  *bool
	Timeout     time.Duration
	Labels      []string
	Description string
}

// Behavior is what the gateway assumes about one tool.
type Behavior struct {
	Risk       Risk
	Idempotent bool
	Timeout    time.Duration
	Labels     []string
}

// Changes reports whether a call can change something.
func (b Behavior) Changes() bool { return b.Risk != RiskRead }

// Repeatable reports whether a second send of a call can do no harm.
func (b Behavior) Repeatable() bool { return !b.Changes() || b.Idempotent }

// Behavior combines the tool blocks that match a tool, the most specific
// last, over the server's own hints where those are trusted.
func (s *Server) Behavior(tool string, readOnlyHint, idempotentHint bool) Behavior {
	b := Behavior{Risk: RiskWrite, Idempotent: s.TrustHints && idempotentHint, Timeout: s.Timeout, Labels: s.Labels}
	if s.TrustHints && readOnlyHint {
		b.Risk = RiskRead
	}
	for _, t := range s.Tools {
		if !t.Pattern.Match(tool) {
			continue
		}
		if t.Risk != "" {
			b.Risk = t.Risk
		}
		if t.Idempotent != nil {
			b.Idempotent = *t.Idempotent
		}
		if t.Timeout != 0 {
			b.Timeout = t.Timeout
		}
		if t.Labels != nil { // they add up, so that a more specific block cannot lose one
			b.Labels = slices.Concat(b.Labels, t.Labels)
		}
	}
	return b
}

// Role is a set of grants.
type Role struct {
	Name      string
	Allow     []Rule
	Deny      []Rule
	Resources []Rule
	Prompts   []Rule
}

// User is someone who may hold keys.
type User struct {
	Name       string
	Roles      []string
	Key        string
	Admin      bool
	Attributes map[string]any
}

// Facts returns what conditions see as user.
func (u *User) Facts() map[string]any {
	roles := []any{}
	for _, role := range u.Roles {
		roles = append(roles, role)
	}
	facts := map[string]any{"name": u.Name, "roles": roles, "tenant": DefaultTenant}
	maps.Copy(facts, u.Attributes)
	return facts
}

// User returns the named user, or nil.
func (c *Config) User(name string) *User { return c.users[name] }

// Server returns the named server, or nil.
func (c *Config) Server(name string) *Server {
	if i := slices.IndexFunc(c.Servers, func(s *Server) bool { return s.Name == name }); i >= 0 {
		return c.Servers[i]
	}
	return nil
}

func (c *Config) labels() (all []string) {
	for _, s := range c.Servers {
		all = append(all, s.Labels...)
		for _, t := range s.Tools {
			all = append(all, t.Labels...)
		}
	}
	return all
}

// FirstAdmin returns the user who gets the admin key. A loaded Config has one.
func (c *Config) FirstAdmin() *User {
	for _, u := range c.Users {
		if u.Admin {
			return u
		}
	}
	return nil
}
