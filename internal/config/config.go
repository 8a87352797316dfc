// Package config reads the HCL files that describe a gateway into an immutable
// Config. Every mistake that can be found without running anything is found
// here, and reported with its file, line and source.
package config

import (
	"time"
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

	// Warnings are things that load but are probably not meant.
	Warnings []string
}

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
	Pattern    Pattern
	Risk       Risk
	Idempotent *bool
	Timeout    time.Duration
}

// Behavior is what the gateway assumes about one tool.
type Behavior struct {
	Risk       Risk
	Idempotent bool
	Timeout    time.Duration
}

// Changes reports whether a call can change something.
func (b Behavior) Changes() bool { return b.Risk != RiskRead }

// Repeatable reports whether a second send of a call can do no harm.
func (b Behavior) Repeatable() bool { return !b.Changes() || b.Idempotent }

// Behavior combines the tool blocks that match a tool, the most specific
// last, over the server's own hints where those are trusted.
func (s *Server) Behavior(tool string, readOnlyHint, idempotentHint bool) Behavior {
	b := Behavior{Risk: RiskWrite, Idempotent: s.TrustHints && idempotentHint, Timeout: s.Timeout}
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

// Rule is one block of a role.
type Rule struct {
	Pattern Pattern   // over full tool names; for resources and prompts, over server names
	Only    []Pattern // the URIs or prompt names that it is narrowed to; nil for all
	Source  string    // the block and its place, for people
}

// User is someone who may hold keys.
type User struct {
	Name  string
	Roles []string
	Key   string
	Admin bool
}

// User returns the named user, or nil.
func (c *Config) User(name string) *User {
	for _, u := range c.Users {
		if u.Name == name {
			return u
		}
	}
	return nil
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
