package config

import (
	"cmp"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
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
)

func decodeServer(b *body) *Server {
	s := &Server{Name: b.label}
	if !serverName.MatchString(s.Name) || len(s.Name) > maxServerName {
		b.fail(b.at, "Invalid server name", "Use at most %d letters and digits, joined by - or a single _.", maxServerName)
	}
	if s.Name == "workflow" {
		b.fail(b.at, "Invalid server name", "The name %q is reserved.", s.Name)
	}
	s.decodeCommand(b)
	s.decodeURL(b)
	if b.has("command") == b.has("url") {
		b.fail(b.at, "Invalid server", "Give it either a command or a url.")
	}
	for _, pair := range [][2]string{{"env", "command"}, {"dir", "command"}, {"headers", "url"}, {"transport", "url"}} {
		if b.has(pair[0]) && !b.has(pair[1]) {
			b.invalid(pair[0], "It applies only to a server with a %s.", pair[1])
		}
	}
	s.Protocol = b.choice("protocol", ProtocolLegacy)
	s.Share = cmp.Or(Share(b.choice("share", string(ShareUser), string(ShareInstance), string(ShareTenant))), ShareUser)
	b.get("sampling", &s.Sampling)
	b.get("roots", &s.Roots)
	b.get("trust_hints", &s.TrustHints)
	s.Pin = true
	b.get("pin", &s.Pin)
	b.get("labels", &s.Labels)
	s.Timeout = b.duration("timeout", DefaultTimeout)
	s.StartTimeout = b.duration("start_timeout", DefaultStartTimeout)
	s.Idle = b.duration("idle", DefaultIdle)
	b.uniqueBlocks("tool", func(b *body) {
		t := Tool{
			Pattern: Pattern(b.label),
			Risk:    Risk(b.choice("risk", string(RiskRead), string(RiskWrite), string(RiskExecute))),
			Timeout: b.duration("timeout", 0),
		}
		b.get("idempotent", &t.Idempotent)
		b.get("labels", &t.Labels)
		if b.get("description", &t.Description) && (!t.Pattern.IsLiteral() || t.Description == "") {
			b.invalid("description", "It must be some text, for one tool that the block names in full.")
		}
		if own, ok := strings.CutPrefix(b.label, s.Name+Separator); ok {
			b.warn("Prefixed tool name", "Inside a server, tools go by their own names. Did you mean %q?", own)
		}
		s.Tools = append(s.Tools, t)
	})
	slices.SortStableFunc(s.Tools, func(a, b Tool) int { return cmp.Compare(a.Pattern.specificity(), b.Pattern.specificity()) })
	return s
}

func (s *Server) decodeCommand(b *body) {
	if b.get("command", &s.Command) {
		switch {
		case len(s.Command) == 0 || s.Command[0] == "":
			b.invalid("command", `It must name a program, then its arguments: ["npx", "-y", "some-server"].`)
		case strings.Contains(s.Command[0], "/") && (len(s.Command) > 1 || !strings.Contains(s.Command[0], " -")):
			s.Command[0] = b.resolve("command", s.Command[0])
		case strings.Contains(s.Command[0], " "):
			b.invalid("command", `No shell reads it, so each word is a string of its own: ["npx", "-y", "some-server"].`)
		}
		s.Dir = filepath.Dir(b.at.Filename)
	}
	s.Dir = cmp.Or(b.path("dir"), s.Dir)
	b.get("env", &s.Env)
	for name, value := range s.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			b.invalid("env", "%q cannot be set in an environment.", name)
		}
	}
}

func (b *body) url(name string) (text string) {
	if b.get(name, &text) {
		b.checkURL(name, text)
	}
	return text
}

func (b *body) checkURL(name, text string) {
	switch u, err := url.Parse(text); {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		b.invalid(name, `It must be an http or https URL, such as "https://example.com/mcp".`)
	case u.User != nil:
		b.invalid(name, "Put credentials in headers, not in the URL.")
	}
}

func (s *Server) decodeURL(b *body) {
	s.URL = b.url("url")
	s.Transport = b.choice("transport", TransportHTTP, TransportSSE)
	b.get("headers", &s.Headers)
	for name, value := range s.Headers {
		lower := strings.ToLower(name)
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			b.invalid("headers", "%q is not a header name.", name)
		case !httpguts.ValidHeaderFieldValue(value):
			b.invalid("headers", "The value of %s holds a line break or another control character.", name)
		case strings.HasPrefix(lower, "mcp-") || slices.Contains([]string{"host", "content-length", "content-type", "accept", "accept-encoding", "connection", "transfer-encoding"}, lower):
			b.invalid("headers", "Gatehouse sets %s itself.", name)
		}
	}
}
