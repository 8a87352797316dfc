package config

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/net/http/httpguts"

	"gatehouse/internal/expr"
)

// A server's name must survive at the front of a published name of 48
// characters, and must end where the first "__" starts.
var serverName = regexp.MustCompile(`^[A-Za-z0-9]+(?:(?:-+|_)[A-Za-z0-9]+)*$`)

const maxServerName = 32

// Defaults for a server.
const (
	DefaultTimeout      = 60 * time.Second
	DefaultStartTimeout = 60 * time.Second
	DefaultIdle         = 30 * time.Minute
	DefaultHeartbeat    = 30 * time.Second
)

// localKeys concern a program on the gateway's machine.
var localKeys = []string{"command", "image", "env", "dir", "sandbox", "isolation", "ephemeral"}

func (c *Config) decodeServer(b *body) {
	s := &Server{Name: b.label, Pin: true}
	if !serverName.MatchString(s.Name) || len(s.Name) > maxServerName {
		b.fail(b.at, "Invalid server name", "Use at most %d letters and digits, joined by - or a single _.", maxServerName)
	}
	if s.Name == "workflow" {
		b.fail(b.at, "Invalid server name", "The name %q is reserved.", s.Name)
	}
	b.isNew(c.Server(s.Name) != nil)
	b.operatorOnly(append(localKeys, "tenants")...)
	if c.Ceiling == nil && b.get("tenants", &s.Tenants) {
		b.later(func() { c.checkLending(b, s) })
	}
	s.TrustHints = b.has("openapi") // its hints are the gateway's own, from the HTTP method
	b.get("trust_hints", &s.TrustHints)
	b.get("pin", &s.Pin)
	b.get("labels", &s.Labels)
	s.Timeout = b.duration("timeout", DefaultTimeout)
	s.StartTimeout = b.duration("start_timeout", DefaultStartTimeout)
	s.Idle = b.duration("idle", DefaultIdle)
	s.Heartbeat = b.duration("heartbeat", DefaultHeartbeat)
	if b.untrusted && s.Heartbeat < leastHeartbeat {
		b.invalid("heartbeat", "In a document it is at least %s.", leastHeartbeat)
	}
	s.Breaker = decodeBreaker(b)
	b.uniqueBlocks("tool", s.decodeTool)
	slices.SortStableFunc(s.Tools, func(a, b Tool) int { return cmp.Compare(a.Pattern.specificity(), b.Pattern.specificity()) })

	b.context.Variables = map[string]cty.Value{"workspace": cty.StringVal(Workspace)}
	missing, read := len(b.missing), len(b.held.values)
	shared := s.decodeConnection(b)
	if shared.Guarded = b.untrusted; b.untrusted {
		shared.Reach = c.Network()
	}
	c.decodeVersions(b, s, shared)
	credentials, endpoints := held{slices.Clone(b.held.values[read:]), b.untrusted}, 0
	for e := range s.Endpoints() {
		credentials.endpoint(e)
		endpoints++
	}
	if s.held = credentials.values; b.untrusted && endpoints > maxOwnEndpoints {
		b.fail(b.at, "Invalid server", "In a document it has at most %d URLs.", maxOwnEndpoints)
	}
	b.context.Variables = nil
	if len(b.missing) > missing {
		s.MissingSecret = b.missing[missing]
	}
	c.checkEndpoints(b, s)
	c.Servers = append(c.Servers, s)
}

// decodeConnection reads what a server's endpoints have in common.
func (s *Server) decodeConnection(b *body) (c Connection) {
	c.decodeProgram(b)
	c.decodeHeaders(b)
	c.Sandbox.decode(b)
	c.Sandbox.Executes = slices.ContainsFunc(s.Tools, func(t Tool) bool { return t.Risk == RiskExecute })
	c.Transport = b.choice("transport", TransportHTTP, TransportSSE)
	c.Protocol = b.choice("protocol", ProtocolLegacy)
	c.Share = cmp.Or(Share(b.choice("share", string(ShareUser), string(ShareInstance), string(ShareTenant))), ShareUser)
	b.get("sampling", &c.Sampling)
	b.get("roots", &c.Roots)
	if c.SignIn = decodeSignIn(b); c.SignIn != nil {
		if c.SignIn.Personal && c.Share == ShareTenant {
			b.invalid("share", "Users who each sign in cannot share a session.")
		}
		for name := range c.Headers {
			if strings.EqualFold(name, cmp.Or(c.SignIn.KeyHeader, "Authorization")) {
				b.invalid("headers", "Signing in sets %s.", name)
			}
		}
	}
	if b.get("openapi", &c.OpenAPI) {
		if isURL := strings.Contains(c.OpenAPI, "://"); isURL || b.untrusted {
			b.checkURL("openapi", c.OpenAPI)
		} else {
			c.OpenAPI = b.resolve("openapi", c.OpenAPI)
		}
	}
	if b.get("operations", &c.Operations) && (c.OpenAPI == "" || len(c.Operations) == 0) {
		b.invalid("operations", "It lists some operations of the document that openapi names.")
	}
	for _, credential := range c.Sandbox.Credentials {
		if _, set := c.Env[credential.Name]; set {
			b.invalid("env", "%s is a credential, whose placeholder the gateway sets.", credential.Name)
		}
	}
	return c
}

// checkEndpoints refuses settings that none of the server's endpoints can use.
func (c *Config) checkEndpoints(b *body, s *Server) {
	has := map[string]bool{}
	for e := range s.Endpoints() {
		has["url"], has["command"] = has["url"] || e.URL != "", has["command"] || e.URL == ""
		if e.UsesWorkspace() && len(c.Workspaces) == 0 {
			b.fail(b.at, "No workspaces", `It uses workspace, so the config must say where one may lie, as in: workspaces = ["~/code"]`)
		}
		if strings.Contains(e.URL+strings.Join(slices.Collect(maps.Values(e.Headers)), ""), Workspace) {
			b.fail(b.at, "Invalid server", "Only a server with a command can use workspace.")
		}
	}
	for _, pair := range [][2]string{{"env", "command"}, {"dir", "command"}, {"isolation", "command"}, {"image", "command"}, {"headers", "url"}, {"transport", "url"}, {"openapi", "url"}} {
		if b.has(pair[0]) && !has[pair[1]] && len(has) > 0 {
			b.invalid(pair[0], "It applies only to a server with a %s.", pair[1])
		}
	}
	for _, block := range b.Blocks {
		if block.Type == "sandbox" && has["url"] && !has["command"] {
			b.fail(block.DefRange(), "Invalid sandbox", "It applies only to a server with a command.")
		}
		if (block.Type == "oauth" || block.Type == "personal_key") && has["command"] {
			b.fail(block.DefRange(), "Invalid "+block.Type, "It applies only to a server with a url.")
		}
	}
}

var lockScope = expr.Scope{Variables: conditionScope.Variables}

func (s *Server) decodeTool(b *body) {
	t := Tool{
		Pattern: Pattern(b.label),
		Risk:    Risk(b.choice("risk", string(RiskRead), string(RiskWrite), string(RiskExecute))),
		Timeout: b.duration("timeout", 0),
		Lock:    b.expression("lock", lockScope, expr.Any&^expr.Null),
	}
	b.get("idempotent", &t.Idempotent)
	b.get("compact", &t.Compact)
	b.get("labels", &t.Labels)
	if b.get("description", &t.Description) && (!t.Pattern.IsLiteral() || t.Description == "") {
		b.invalid("description", "It must be some text, for one tool that the block names in full.")
	}
	if cache := b.span("cache", 0, 0); b.has("cache") {
		t.Cache = &cache
		b.later(func() {
			if cache > 0 && (t.Pattern.IsLiteral() || t.Risk != "") && s.Behavior(b.label, true, false).Changes() {
				b.invalid("cache", `Only a tool with risk = "read" can be cached.`)
			}
		})
	}
	if own, ok := strings.CutPrefix(b.label, s.Name+Separator); ok {
		b.report(hcl.DiagWarning, b.at, "Prefixed tool name", "Inside a server, tools go by their own names. Did you mean %q?", own)
	}
	s.Tools = append(s.Tools, t)
}

func (c *Connection) decodeProgram(b *body) {
	var command []string
	if b.get("command", &command) {
		switch c.Command = command; {
		case len(command) == 0 || command[0] == "":
			b.invalid("command", `It must name a program, then its arguments: ["npx", "-y", "some-server"].`)
		case strings.Contains(command[0], "/") && (len(command) > 1 || !strings.Contains(command[0], " -")):
			command[0] = b.resolve("command", command[0])
		case strings.Contains(command[0], " "):
			b.invalid("command", `No shell reads it, so each word is a string of its own: ["npx", "-y", "some-server"].`)
		}
	}
	c.Dir = cmp.Or(b.path("dir"), c.Dir)
	for name, value := range b.merge("env", &c.Env) {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			b.invalid("env", "%q cannot be set in an environment.", name)
		}
	}
}

// merge adds an attribute's entries to a map, and returns them.
func (b *body) merge(name string, into *map[string]string) (added map[string]string) {
	if b.get(name, &added) && *into != nil {
		maps.Copy(*into, added)
	} else if added != nil {
		*into = added
	}
	return added
}

func (b *body) url(name string) (text string) {
	if b.get(name, &text) {
		b.checkURL(name, text)
	}
	return text
}

func (b *body) checkURL(name, text string) {
	switch u, err := url.Parse(text); {
	case strings.HasPrefix(text, unknownSecret):
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		b.invalid(name, `It must be an http or https URL, such as "https://example.com/mcp".`)
	case u.User != nil:
		b.invalid(name, "Put credentials in headers, not in the URL.")
	}
}

func (c *Connection) decodeHeaders(b *body) {
	for name, value := range b.merge("headers", &c.Headers) {
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			b.invalid("headers", "%q is not a header name.", name)
		case !httpguts.ValidHeaderFieldValue(value):
			b.invalid("headers", "The value of %s holds a line break or another control character.", name)
		case isOwnHeader(name):
			b.invalid("headers", "Gatehouse sets %s itself.", name)
		}
	}
}

func isOwnHeader(name string) bool {
	name = strings.ToLower(name)
	return strings.HasPrefix(name, "mcp-") ||
		slices.Contains([]string{"host", "content-length", "content-type", "accept", "accept-encoding", "connection", "transfer-encoding"}, name)
}
