package config

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"time"
)

// BaseVersion names what a server block itself connects to.
const BaseVersion = "base"

// Version is one release of a server. A server with no version blocks has only its base.
type Version struct {
	Name      string
	Weight    float64 // its share of users, relative to the others'
	Roles     []string
	Endpoints []Connection
	Primaries int // the endpoints after these stand by
}

// Breaker says when calls to an endpoint are stopped.
type Breaker struct {
	Failures, Window int // so many failures among the latest Window calls
	Cooldown         time.Duration
	Manual           bool
}

var versionName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,31}$`)

// decodeEndpoints reads where a server or a version is. It returns nil if the block does not say.
func decodeEndpoints(b *body, shared Connection) *Version {
	var urls, standby []string
	b.oneOrMore("url", &urls)
	b.oneOrMore("standby", &standby)
	v := &Version{Name: BaseVersion, Primaries: max(1, len(urls))}
	all := slices.Concat(urls, standby)
	for i, url := range all {
		if b.checkURL(map[bool]string{true: "url", false: "standby"}[i < len(urls)], url); slices.Contains(all[:i], url) {
			b.fail(b.at, "Invalid server", "It lists a URL twice.")
		}
		v.Endpoints = append(v.Endpoints, Connection{
			URL: url, Headers: shared.Headers, Transport: shared.Transport, Protocol: shared.Protocol,
			Share: shared.Share, Sampling: shared.Sampling, Roots: shared.Roots,
			SignIn: shared.SignIn, OpenAPI: shared.OpenAPI, Operations: shared.Operations, Guarded: shared.Guarded, Reach: shared.Reach,
		})
	}
	switch local := b.has("command") || shared.Sandbox.Image != "" && !b.has("url"); {
	case b.has("url") && local:
		b.fail(b.at, "Invalid server", "Give it either a command or a url.")
	case b.has("standby") && !b.has("url"):
		b.invalid("standby", "It applies only beside a url.")
	case local:
		shared.Headers, shared.Dir = nil, cmp.Or(shared.Dir, shared.DefaultDir(b.folder()))
		v.Endpoints = []Connection{shared}
	}
	if v.Endpoints == nil {
		return nil
	}
	return v
}

func (c *Config) decodeVersions(server *body, s *Server, shared Connection) {
	base := decodeEndpoints(server, shared)
	if base != nil {
		base.Weight, s.Versions = 100, []*Version{base}
	}
	total := 0.0
	server.uniqueBlocks("version", func(b *body) {
		b.operatorOnly(localKeys...)
		own := shared
		own.Env, own.Headers = maps.Clone(shared.Env), maps.Clone(shared.Headers)
		own.decodeProgram(b)
		own.decodeHeaders(b)
		if b.get("image", &own.Sandbox.Image); !b.has("image") && !b.has("command") {
			own.Sandbox.Image = ""
		}
		v := decodeEndpoints(b, own)
		if v == nil {
			b.fail(b.at, "Invalid version", "Give it a url, a command or an image.")
			v = new(Version)
		}
		if v.Name = b.label; !versionName.MatchString(v.Name) || v.Name == BaseVersion {
			b.fail(b.at, "Invalid version name", "Use at most 32 letters, digits, dots and dashes. The name %q is that of the server's own url or command.", BaseVersion)
		}
		if b.get("weight", &v.Weight) && (v.Weight < 0 || v.Weight > 100) {
			b.invalid("weight", "It must be a percentage of users.")
		}
		c.decodeRoleNames(b, "roles", &v.Roles)
		s.Versions, total = append(s.Versions, v), total+v.Weight
	})
	switch {
	case len(s.Versions) == 0:
		server.fail(server.at, "Invalid server", "Give it either a command or a url.")
	case base != nil && total > 100:
		server.fail(server.at, "Invalid weights", "The versions' weights are percentages, and add up to %g.", total)
	case base != nil:
		base.Weight -= total
	case !server.hasIn("version", "weight", 0): // the first is the stable one, and takes the rest
		s.Versions[0].Weight = max(0, 100-total)
	}
}

// hasIn reports whether the nth block of a type sets an attribute.
func (b *body) hasIn(blockType, name string, n int) bool {
	for _, block := range b.Blocks {
		if block.Type == blockType {
			if n--; n < 0 {
				return block.Body.Attributes[name] != nil
			}
		}
	}
	return false
}

func decodeBreaker(server *body) Breaker {
	breaker, rate := Breaker{Window: 20, Cooldown: 5 * time.Second}, 0.5
	server.block("breaker", func(b *body) {
		if b.get("error_rate", &rate) && (rate <= 0 || rate > 1) {
			b.invalid("error_rate", "It must be above 0 and at most 1.")
		}
		b.count("window", &breaker.Window, 100_000)
		breaker.Cooldown = b.duration("cooldown", breaker.Cooldown)
		breaker.Manual = b.choice("reset", "auto", "manual") == "manual"
	})
	breaker.Failures = int(math.Ceil(rate * float64(breaker.Window)))
	return breaker
}

func (c *Config) decodePins(b *body, r *Role) {
	b.get("versions", &r.Versions)
	for server, version := range r.Versions {
		if s := c.Server(server); s == nil {
			b.invalid("versions", "There is no server %q.%s", server, suggest(server, c.serverNames()))
		} else if b.untrusted && s.Lent {
			b.invalid("versions", "Only the operator chooses the versions of a server that is lent.")
		} else if !slices.ContainsFunc(s.Versions, func(v *Version) bool { return v.Name == version }) {
			b.invalid("versions", "The server %q has no version %q. Its own url or command is the version %q.", server, version, BaseVersion)
		}
	}
}
