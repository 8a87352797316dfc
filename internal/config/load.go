package config

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

//go:embed default.hcl
var defaultText string

// Load checks a Source and returns the Config that it describes.
func Load(src Source) (*Config, error) {
	top, err := parse(src)
	if err != nil {
		return nil, err
	}
	c := &Config{
		Tenant: DefaultTenant, Settings: Settings{Listen: "127.0.0.1:7420", Limits: DefaultLimits}, Approvals: Approvals{Pending: DefaultPending},
		Roles: map[string]*Role{}, users: map[string]*User{}, Tenants: map[string]*Config{},
	}
	if len(src.Files) > 0 {
		c.Path = src.Path
	}
	top.secrets = src.Secrets
	c.decodeSettings(top)
	c.decodeContent(top)
	top.uniqueBlocks("tenant", c.decodeTenant)
	c.decodeIssuers(top)
	if err := c.conclude(top, src); err != nil {
		return nil, err
	}
	return c, nil
}

// decodeContent reads the blocks that belong to one tenant.
func (c *Config) decodeContent(b *body) {
	b.operatorOnly("listen", "data_dir", "public_url", "hosts", "origins", "drain", "workspaces", "limits", "code", "results", "oidc", "tenant", "quota", "tools", "network")
	first := len(b.expressions)
	b.uniqueBlocks("server", c.decodeServer)
	slices.SortFunc(c.Servers, func(a, b *Server) int { return cmp.Compare(a.Name, b.Name) })
	b.uniqueBlocks("pattern", c.decodePattern)
	if c.decodeAccess(b); c.Ceiling == nil && c.FirstAdmin() == nil {
		c.addDefaultAdmin(b)
	}
	b.uniqueBlocks("limit", c.decodeLimit)
	b.uniqueBlocks("test", c.decodeTest)
	b.block("approvals", c.decodeApprovals)
	expressions := slices.Clone(b.expressions[first:])
	b.later(func() { c.checkReferences(b, expressions) })
	c.Credentials = c.credentials()
}

func (c *Config) decodeApprovals(b *body) {
	b.isNew(c.Approvals.Webhook != "")
	if b.operatorOnly("pending") {
		b.count("pending", &c.Approvals.Pending, 10_000)
	}
	c.Approvals.Webhook, c.Approvals.Guarded = b.url("webhook"), b.untrusted
	if b.get("secret", &c.Approvals.Secret); b.has("webhook") && len(c.Approvals.Secret) < shortKey {
		b.invalid("secret", "A webhook needs a secret of at least %d characters, with which its notices are signed.", shortKey)
	}
}

// conclude makes the checks that need the whole text, and returns its errors or keeps its warnings.
func (c *Config) conclude(top *body, src Source) error {
	top.finish()
	top.issuers = c.Issuers
	for _, check := range top.postponed {
		check()
	}
	if top.diags.HasErrors() {
		return explain(src, *top.diags)
	}
	for _, d := range *top.diags {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s:%d: %s. %s", d.Subject.Filename, d.Subject.Start.Line, d.Summary, d.Detail))
	}
	slices.Sort(top.missing)
	for _, name := range slices.Compact(top.missing) {
		c.Warnings = append(c.Warnings, fmt.Sprintf("The secret %q is not set, so what uses it does not work. Run: gatehouse secret set %[1]s", name))
	}
	return nil
}

// DataDir reads only data_dir, so that a command can find a running gateway
// without the environment that the rest of the config needs, and while the
// rest is broken.
func DataDir(src Source) (string, error) {
	top, syntaxErr := parse(src)
	*top.diags = nil
	dir := top.path("data_dir")
	switch {
	case top.diags.HasErrors():
		return "", explain(src, *top.diags)
	case dir != "":
		return dir, nil
	case syntaxErr != nil && slices.ContainsFunc(src.Files, func(f File) bool { return strings.Contains(f.Text, "data_dir") }):
		return "", syntaxErr
	}
	return defaultDataDir()
}

// parse merges the files into one body. After an error the body holds what
// could be read.
func parse(src Source) (*body, error) {
	top := &body{Body: &hclsyntax.Body{Attributes: hclsyntax.Attributes{}}, loading: newLoading()}
	for _, f := range src.Files {
		if strings.HasPrefix(strings.TrimSpace(f.Text), "{") {
			top.fail(hcl.Range{Filename: f.Path, Start: hcl.InitialPos}, "Not HCL", `This looks like JSON. Write each server as: server "NAME" { command = ["…"] }`)
			continue
		}
		file, diags := hclsyntax.ParseConfig([]byte(f.Text), f.Path, hcl.InitialPos)
		*top.diags = append(*top.diags, diags...)
		part := file.Body.(*hclsyntax.Body)
		top.Blocks = append(top.Blocks, part.Blocks...)
		for name, a := range part.Attributes {
			if first := top.Attributes[name]; first != nil {
				top.fail(a.NameRange, "Duplicate "+name, "It is already set in %s on line %d.", first.NameRange.Filename, first.NameRange.Start.Line)
			}
			top.Attributes[name] = a
		}
	}
	if top.diags.HasErrors() {
		return top, explain(src, *top.diags)
	}
	return top, nil
}

func (c *Config) decodeSettings(top *body) {
	if top.get("listen", &c.Listen) {
		_, port, err := net.SplitHostPort(c.Listen)
		if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
			top.invalid("listen", `It must be a host and a port, such as "127.0.0.1:7420".`)
		}
	}
	if c.DataDir = top.path("data_dir"); c.DataDir == "" {
		var err error
		if c.DataDir, err = defaultDataDir(); err != nil {
			top.invalid("data_dir", "%s.", err)
		}
	}
	top.get("hosts", &c.Hosts)
	for i, host := range c.Hosts {
		c.Hosts[i] = strings.ToLower(host)
		if host == "" || strings.ContainsAny(host, ":/* ") {
			top.invalid("hosts", `%q is not a bare host name, such as "gateway.example.com".`, host)
		}
	}
	top.get("origins", &c.Origins)
	for i, origin := range c.Origins {
		c.Origins[i] = strings.ToLower(origin)
		if u, err := url.Parse(origin); err != nil || u.Host == "" || u.Scheme+"://"+u.Host != origin || strings.Contains(origin, "*") {
			top.invalid("origins", `%q is not a scheme and a host, such as "https://app.example.com".`, origin)
		}
	}
	c.Drain = top.duration("drain", 30*time.Second)
	if c.PublicURL = strings.TrimRight(top.url("public_url"), "/"); c.PublicURL != "" {
		u, err := url.Parse(c.PublicURL)
		if err != nil || u.Scheme+"://"+u.Host != c.PublicURL {
			top.invalid("public_url", `It must be a scheme and a host, such as "https://gateway.example.com".`)
		} else {
			c.Hosts = append(c.Hosts, strings.ToLower(u.Hostname()))
		}
	}
	c.Workspaces = top.paths("workspaces")
	top.block("code", c.decodeCode)
	top.block("results", func(b *body) {
		b.size("threshold", &c.Results.Threshold)
		b.size("quota", &c.Results.Quota)
		c.Results.TTL = b.duration("ttl", 0)
	})
	top.block("limits", func(b *body) {
		b.size("cache", &c.Limits.Cache)
		b.size("request", &c.Limits.Request)
		b.size("result", &c.Limits.Result)
		b.size("in_flight", &c.Limits.InFlight)
		b.count("depth", &c.Limits.Depth, 5000)
		b.count("tools", &c.Limits.Tools, 1_000_000)
		b.count("processes", &c.Limits.Processes, 1_000_000)
		b.count("sessions", &c.Limits.Sessions, 10_000_000)
		if c.Limits.InFlight < 2*c.Limits.Request {
			b.invalid("in_flight", "It must be at least twice the limit on one request.")
		}
	})
}

func (c *Config) addDefaultAdmin(top *body) {
	for _, block := range top.Blocks {
		if block.Type == "user" && slices.Equal(block.Labels, []string{"admin"}) && !top.diags.HasErrors() {
			top.fail(block.DefRange(), "No admin", "Some user must run Gatehouse. Add admin = true to this user or to another.")
			return
		}
	}
	builtin, _ := parse(Source{Files: []File{{"built-in", defaultText}}})
	c.decodeAccess(builtin)
}

// literalKey finds a secret that was written into the config, since errors go to logs.
var literalKey = regexp.MustCompile(`(?i)((?:key|token|secret|password|authorization)"?\s*[=:]\s*)"[^"$]*"`)

// explain renders errors in the order of the text, each with its source.
func explain(src Source, diags hcl.Diagnostics) error {
	const most = 10
	diags = slices.DeleteFunc(slices.Clone(diags), func(d *hcl.Diagnostic) bool { return d.Severity != hcl.DiagError })
	rank := func(d *hcl.Diagnostic) int { // a misspelled key is the cause of what seems missing
		if d.Summary == "Unknown key" {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(diags, func(a, b *hcl.Diagnostic) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Subject.Filename, b.Subject.Filename), cmp.Compare(a.Subject.Start.Byte, b.Subject.Start.Byte))
	})
	var out []string
	for _, d := range diags[:min(len(diags), most)] {
		at := d.Subject
		if at.Filename == "" {
			out = append(out, d.Summary+". "+d.Detail)
			continue
		}
		text := fmt.Sprintf("%s:%d:%d: %s. %s", at.Filename, at.Start.Line, at.Start.Column, d.Summary, d.Detail)
		if i := slices.IndexFunc(src.Files, func(f File) bool { return f.Path == at.Filename }); i >= 0 {
			lines := strings.Split(src.Files[i].Text, "\n")
			line := literalKey.ReplaceAllString(lines[min(at.Start.Line, len(lines))-1], `$1"…"`)
			text += fmt.Sprintf("\n%6d | %.200s", at.Start.Line, line)
		}
		out = append(out, text)
	}
	if len(diags) > most {
		out = append(out, fmt.Sprintf("and %d more", len(diags)-most))
	}
	return errors.New(strings.Join(out, "\n"))
}
