// Package config reads the HCL files that describe a gateway into an immutable
// Config. Every mistake that can be found without running anything is found
// here, and reported with its file, line and source.
package config

import (
	"iter"
	"maps"
	"slices"
	"time"

	"gatehouse/internal/redact"
)

// DefaultTenant owns the servers, roles and users at the top level.
const DefaultTenant = "default"

// Separator joins a server's name to the name of its tool or prompt.
const Separator = "__"

// Config is one tenant's configuration. The one that Load returns is the
// default tenant's, and holds the others'.
type Config struct {
	Settings
	Tenant  string
	Ceiling *Ceiling  // nil for the default tenant
	Servers []*Server // sorted by name
	Roles   map[string]*Role
	Users   []*User // in the order written
	Guards  []Rule
	Quotas  []*Limit
	Tests   []Test

	Approvals   Approvals
	Patterns    []*redact.Pattern
	Credentials []string // the values in it that must reach no client and no log

	Tenants map[string]*Config
	Issuers []*Issuer

	// Warnings are things that load but are probably not meant.
	Warnings []string

	users map[string]*User
}

// Settings are the operator's, and the same for every tenant.
type Settings struct {
	Path       string // the file or folder; empty when there is none
	Listen     string
	PublicURL  string // with no slash at the end; may be empty
	DataDir    string
	Hosts      []string // names, beside loopback, by which clients may reach the gateway
	Origins    []string // web pages that may call it
	Drain      time.Duration
	Limits     Limits   // for each tenant
	Workspaces []string // the folders under which a client's may lie
	Code       Code
	Results    Results
}

// Approvals holds what all approvals have in common.
type Approvals struct {
	Pending int // for each user
	Webhook string
	Secret  string
	Guarded bool // a document set the webhook
}

// Results says which results are stored in place of being sent to a model. Zero fields stand for the defaults.
type Results struct {
	Threshold, Quota int
	TTL              time.Duration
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
	Cache     int // bytes of cached results
	Processes int
	Sessions  int // legacy sessions, and open notification streams
}

// DefaultLimits apply where the limits block is silent.
var DefaultLimits = Limits{
	Request: 16 << 20, Result: 64 << 20, Depth: 128, Tools: 10_000, InFlight: 512 << 20, Cache: 64 << 20, Processes: 256, Sessions: 20_000,
}

// Server is an upstream MCP server.
type Server struct {
	Name          string
	Versions      []*Version // the stable one first
	MissingSecret string     // one that it needs, and is not set
	Tenants       []Pattern  // that may borrow it
	Lent          bool       // it is the operator's, in another tenant's config
	held          []string   // its credentials
	Heartbeat     time.Duration
	Breaker       Breaker
	Timeout       time.Duration
	StartTimeout  time.Duration
	Idle          time.Duration
	TrustHints    bool
	Pin           bool
	Labels        []string // of all its results
	Tools         []Tool
}

// Endpoints yields every place where the server can be reached.
func (s *Server) Endpoints() iter.Seq[*Connection] {
	return func(yield func(*Connection) bool) {
		for _, v := range s.Versions {
			for i := range v.Endpoints {
				if !yield(&v.Endpoints[i]) {
					return
				}
			}
		}
	}
}

// Connection holds the settings of an endpoint that cannot change without
// connecting to it again.
type Connection struct {
	Command    []string
	Env        map[string]string
	Dir        string
	Sandbox    Sandbox
	URL        string
	Headers    map[string]string
	SignIn     *SignIn
	OpenAPI    string // the path or URL of a document, which makes it a REST API
	Operations []Pattern
	Guarded    bool // a document wrote it, so it reaches only public addresses and Reach
	Reach      []string
	Transport  string // "", TransportHTTP or TransportSSE
	Protocol   string // "", or ProtocolLegacy to skip the probe for the modern era
	Share      Share
	Sampling   bool
	Roots      bool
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

// Role is a set of grants.
type Role struct {
	Name      string
	Allow     []Rule
	Deny      []Rule
	Resources []Rule
	Prompts   []Rule
	Searches  bool              // its users are listed find_tools in place of the catalog
	Versions  map[string]string // by server, the version that its users get
}

// User is someone who may hold keys.
type User struct {
	Name       string
	Roles      []string
	Key        string
	Admin      bool
	Attributes map[string]any
	SSO        bool     // a token with this name is this user
	Mints      []string // the users for whom it may mint keys
}

// Facts returns what conditions see as user.
func (u *User) Facts(tenant string) map[string]any {
	roles := []any{}
	for _, role := range u.Roles {
		roles = append(roles, role)
	}
	facts := map[string]any{"name": u.Name, "roles": roles, "tenant": tenant}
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
