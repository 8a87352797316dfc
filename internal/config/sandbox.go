package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"gatehouse/internal/egress"
)

// Workspace stands for the client's folder in a Connection, until a process is started for one.
const Workspace = "/\uE000workspace"

// Isolations are the ways to confine a program. The first is the default.
var Isolations = []string{"native", "gvisor", "landlock", IsolationNone}

// IsolationNone confines nothing.
const IsolationNone = "none"

// Sandbox is what a local server may touch. Zero limits stand for the defaults.
type Sandbox struct {
	Isolation      string // empty if the config does not say
	Image          string
	Executes       bool // it has a tool whose risk is execute
	Read, Write    []string
	Network        []string
	Credentials    []egress.Credential
	Memory         int
	CPUs           float64
	Processes      int
	Ephemeral      bool
	Scripts        bool
	InstallNetwork []string
}

// Code is how run_code runs.
type Code struct {
	Isolation  string
	Timeout    time.Duration
	Memory     int
	Python     []string // packages
	JavaScript []string
}

// UsesWorkspace reports whether the server runs once for each client folder.
func (c *Connection) UsesWorkspace() (uses bool) {
	c.eachText(func(text string) string {
		uses = uses || strings.Contains(text, Workspace)
		return text
	})
	return uses
}

// In returns the connection for one folder.
func (c *Connection) In(folder string) Connection {
	return c.eachText(func(text string) string { return strings.ReplaceAll(text, Workspace, folder) })
}

func (c *Connection) eachText(change func(string) string) Connection {
	each := func(texts []string) (changed []string) {
		for _, text := range texts {
			changed = append(changed, change(text))
		}
		return changed
	}
	out := *c
	out.Command, out.Dir, out.Env = each(c.Command), change(c.Dir), map[string]string{}
	out.Sandbox.Read, out.Sandbox.Write = each(c.Sandbox.Read), each(c.Sandbox.Write)
	for name, value := range c.Env {
		out.Env[name] = change(value)
	}
	return out
}

// paths reads a list of paths that are relative to the file that holds it.
func (b *body) paths(name string) (paths []string) {
	b.get(name, &paths)
	for i, p := range paths {
		if paths[i] = filepath.Clean(b.resolve(name, p)); p == "" {
			b.invalid(name, "A path is empty.")
		}
		if strings.Contains(p, Workspace) && !strings.HasPrefix(paths[i]+"/", Workspace+"/") {
			b.invalid(name, `A path that uses workspace must lie in it, as in "${workspace}/docs".`)
		}
	}
	return paths
}

// decodeConfinement reads the keys that may stand in a server or in its sandbox block.
func (s *Sandbox) decodeConfinement(b *body) {
	for name, set := range map[string]bool{"isolation": s.Isolation != "", "image": s.Image != ""} {
		if set && b.has(name) {
			b.invalid(name, "The server sets it already.")
		}
	}
	s.Isolation = cmp.Or(b.choice("isolation", Isolations...), s.Isolation)
	if b.get("image", &s.Image) && (s.Image == "" || strings.HasPrefix(s.Image, "-")) {
		b.invalid("image", `It must name an image, such as "example.com/tools/server:1.2".`)
	}
	b.get("ephemeral", &s.Ephemeral)
}

func (s *Sandbox) decode(server *body) {
	s.decodeConfinement(server)
	server.block("sandbox", func(b *body) {
		s.decodeConfinement(b)
		s.Read, s.Write = b.paths("read"), b.paths("write")
		b.size("memory", &s.Memory)
		b.count("processes", &s.Processes, 1_000_000)
		if b.get("cpus", &s.CPUs) && s.CPUs < 0.01 {
			b.invalid("cpus", "It must be a number of cores, such as 0.5 or 2.")
		}
		b.get("install_scripts", &s.Scripts)
		b.get("install_network", &s.InstallNetwork)
		if _, err := egress.ParseAllowlist(s.InstallNetwork); err != nil {
			b.invalid("install_network", "%s.", err)
		}
		b.get("network", &s.Network)
		allowed, err := egress.ParseAllowlist(s.Network)
		if err != nil {
			b.invalid("network", "%s.", err)
		}
		b.uniqueBlocks("credential", func(b *body) { s.decodeCredential(b, allowed, err == nil) })
		for _, name := range []string{"read", "write", "network", "memory", "cpus", "processes"} {
			if s.Isolation == IsolationNone && b.has(name) {
				b.warn("No sandbox", `With isolation = "none", nothing holds the server to %s.`, name)
			}
		}
		if s.Isolation == "landlock" && len(s.Network) > 0 {
			b.invalid("network", `Isolation "landlock" cannot hold an allowlist of hosts.`)
		}
	})
	if s.Image != "" && cmp.Or(s.Isolation, Isolations[0]) != Isolations[0] {
		server.fail(server.at, "Invalid server", "An image is confined by its container engine: leave isolation out.")
	}
}

func (s *Sandbox) decodeCredential(b *body, allowed egress.Allowlist, checkHosts bool) {
	c := egress.Credential{Name: b.label}
	if b.get("value", &c.Value) && (c.Value == "" || !httpguts.ValidHeaderFieldValue(c.Value)) {
		b.invalid("value", "It is empty, or holds a line break or another control character.")
	}
	if b.get("header", &c.Header) && !httpguts.ValidHeaderFieldName(c.Header) {
		b.invalid("header", "It is not a header name.")
	}
	if b.get("hosts", &c.Hosts); !b.has("value") || len(c.Hosts) == 0 {
		b.fail(b.at, "Invalid credential", "It needs a value, and the hosts that may get it.")
	}
	for _, host := range c.Hosts {
		if checkHosts && !allowed.AllowsHost(host) {
			b.invalid("hosts", "The sandbox's network does not reach %q. Hosts have no port here; add \"%[1]s:443\" to network.", host)
		}
	}
	if s.Isolation == IsolationNone {
		b.fail(b.at, "Invalid credential", `With isolation = "none" the gateway is not between the server and its hosts. Pass the value in env, or confine the server.`)
	}
	s.Credentials = append(s.Credentials, c)
}

// DefaultDir is the config's folder where the command or its lack of a sandbox
// calls for that. Otherwise it is empty, which stands for the server's home.
func (c *Connection) DefaultDir(configDir string) string {
	isThere := func(word string) bool {
		_, err := os.Stat(filepath.Join(configDir, word))
		return err == nil && word != "" && !filepath.IsAbs(word)
	}
	if c.Sandbox.Isolation == IsolationNone || c.Sandbox.Image == "" && len(c.Command) > 0 && slices.ContainsFunc(c.Command[1:], isThere) {
		return configDir
	}
	return ""
}

func (c *Config) decodeCode(b *body) {
	if c.Code.Isolation = b.choice("isolation", Isolations...); c.Code.Isolation == IsolationNone {
		b.warn("No sandbox", "Generated code runs as the gateway's user, and can read its keys.")
	}
	c.Code.Timeout = b.duration("timeout", 0)
	b.size("memory", &c.Code.Memory)
	var packages map[string][]string
	if a := b.Attributes["packages"]; a != nil {
		if v, _ := a.Expr.Value(b.context); v.Type().IsTupleType() {
			b.get("packages", &c.Code.Python)
			return
		}
	}
	b.get("packages", &packages)
	for language, list := range packages {
		switch language {
		case "python":
			c.Code.Python = list
		case "javascript":
			c.Code.JavaScript = list
		default:
			b.invalid("packages", `Write it as { python = ["…"], javascript = ["…"] }, or as a list for Python.`)
		}
	}
}
