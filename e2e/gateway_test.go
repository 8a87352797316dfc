package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

// everyone is two users who may reach everything, and one who may reach nothing.
const everyone = `
role "all" {
  allow "*" {}
  resources "*" {}
  prompts "*" {}
}
user "ana" {
  roles = ["all"]
  key   = "key-of-ana-0123456789"
}
user "bob" {
  roles = ["all"]
  key   = "key-of-bob-0123456789"
}
user "eve" {
  key = "key-of-eve-0123456789"
}
`

func keyOf(user string) string { return "key-of-" + user + "-0123456789" }

// syncBuffer is output that a test reads while a process writes it.
type syncBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (s *syncBuffer) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.Write(b)
}

func (s *syncBuffer) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.b.String()
}

// gateway is the real binary, in a home folder of its own.
type gateway struct {
	t      *testing.T
	home   string
	url    string
	env    []string
	prefix []string // a command that runs the gateway
	cmd    *exec.Cmd
	exited chan struct{}
	output *syncBuffer
}

func newGateway(t *testing.T) *gateway {
	t.Helper()
	home := t.TempDir()
	g := &gateway{t: t, home: home, env: []string{
		"HOME=" + home, "XDG_CONFIG_HOME=" + home, "XDG_STATE_HOME=" + filepath.Join(home, "state"), "PATH=" + os.Getenv("PATH"),
		"GORACE=atexit_sleep_ms=0 halt_on_error=1", "PLANTED=in-the-gateway's-environment",
	}}
	t.Cleanup(func() {
		if g.cmd != nil {
			g.stop()
		}
	})
	return g
}

// serve starts a gateway with the config and waits until it is ready.
func serve(t *testing.T, config ...string) *gateway {
	t.Helper()
	g := newGateway(t)
	g.configure(config...)
	g.start()
	return g
}

func (g *gateway) configPath() string { return filepath.Join(g.home, "gatehouse.hcl") }
func (g *gateway) dataPath(name string) string {
	return filepath.Join(g.home, "state", "gatehouse", name)
}

func (g *gateway) configure(config ...string) {
	g.t.Helper()
	if _, err := os.Stat(g.configPath()); err != nil {
		g.env = append(g.env, "GATEHOUSE_CONFIG="+g.configPath())
	}
	writeFile(g.t, g.configPath()+".new", strings.Join(config, "\n"))
	if err := os.Rename(g.configPath()+".new", g.configPath()); err != nil {
		g.t.Fatal(err)
	}
}

// reload saves a config and waits for the gateway to notice.
func (g *gateway) reload(config ...string) {
	g.t.Helper()
	before := strings.Count(g.output.String(), "config reloaded")
	g.configure(config...)
	eventually(g.t, "a reload", func() bool { return strings.Count(g.output.String(), "config reloaded") > before })
}

func (g *gateway) launch() {
	g.t.Helper()
	args := append(append([]string{}, g.prefix...), binary, "serve", "--listen", "127.0.0.1:0")
	cmd, exited := exec.Command(args[0], args[1:]...), make(chan struct{})
	g.cmd, g.exited, g.output = cmd, exited, new(syncBuffer)
	cmd.Env, cmd.Stdout, cmd.Stderr = g.env, g.output, g.output
	if err := cmd.Start(); err != nil {
		g.t.Fatal(err)
	}
	go func() { _ = cmd.Wait(); close(exited) }()
	eventually(g.t, "the gateway's start", func() bool {
		select {
		case <-exited:
			g.t.Fatalf("the gateway ended:\n%s", g.output)
		default:
		}
		_, rest, _ := strings.Cut(g.output.String(), "serving MCP at ")
		var found bool
		g.url, _, found = strings.Cut(rest, "/mcp\n")
		return found
	})
}

func (g *gateway) start() {
	g.t.Helper()
	g.launch()
	eventually(g.t, "readiness", func() bool { status, _ := g.get("/readyz", ""); return status == http.StatusOK })
}

func (g *gateway) signal(s syscall.Signal) {
	g.t.Helper()
	if err := g.cmd.Process.Signal(s); err != nil {
		g.t.Errorf("signal the gateway: %v", err)
	}
}

// stop drains the gateway, and fails the test if it did not end well.
func (g *gateway) stop() {
	g.t.Helper()
	g.signal(syscall.SIGTERM)
	g.wait()
}

func (g *gateway) wait() {
	g.t.Helper()
	<-g.exited
	if out := g.output.String(); !g.cmd.ProcessState.Success() || strings.Contains(out, "panic") {
		g.t.Errorf("the gateway ended with %v:\n%s", g.cmd.ProcessState, out)
	} else if g.t.Failed() {
		g.t.Logf("the gateway's output:\n%s", out)
	}
	g.cmd = nil
}

func (g *gateway) kill() {
	g.t.Helper()
	g.signal(syscall.SIGKILL)
	<-g.exited
	lacks(g.t, g.output.String(), "DATA RACE")
	g.cmd = nil
}

func (g *gateway) command(env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Env, cmd.Dir = append(append([]string{}, g.env...), env...), g.home
	return cmd
}

// try runs a command, and returns its output and whether it succeeded.
func (g *gateway) try(env []string, args ...string) (stdout, stderr string, ok bool) {
	var out, errs bytes.Buffer
	cmd := g.command(env, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	err := cmd.Run()
	return out.String(), errs.String(), err == nil
}

// run runs a command as the admin, which must succeed.
func (g *gateway) run(args ...string) string {
	g.t.Helper()
	stdout, stderr, ok := g.try(nil, args...)
	if !ok {
		g.t.Fatalf("gatehouse %s failed:\n%s%s", strings.Join(args, " "), stdout, stderr)
	}
	return stdout
}

// fails runs a command that must fail, and returns all that it said.
func (g *gateway) fails(env []string, args ...string) string {
	g.t.Helper()
	stdout, stderr, ok := g.try(env, args...)
	if ok {
		g.t.Errorf("gatehouse %s succeeded:\n%s", strings.Join(args, " "), stdout)
	}
	return stdout + stderr
}

func as(user string) []string { return []string{"GATEHOUSE_KEY=" + keyOf(user)} }

func (g *gateway) audit(filters ...string) (records []gjson.Result) {
	g.t.Helper()
	for line := range strings.Lines(g.run(append([]string{"audit", "list", "--json"}, filters...)...)) {
		records = append(records, gjson.Parse(line))
	}
	return records
}

func (g *gateway) get(path, key string) (status int, body string) {
	return g.request(http.MethodGet, path, "", map[string]string{"Authorization": "Bearer " + key})
}

func (g *gateway) request(method, path, body string, headers map[string]string) (int, string) {
	req := must(http.NewRequest(method, g.url+path, strings.NewReader(body)))
	for name, value := range headers {
		if req.Header.Set(name, value); name == "Host" {
			req.Host = value
		}
	}
	res, err := httpClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer res.Body.Close()
	text, _ := io.ReadAll(res.Body)
	return res.StatusCode, string(text)
}

// unpinned is for a server whose tools change during a test.
const unpinned = "pin = false"

func serverBlock(name, where string, settings ...string) string {
	return fmt.Sprintf("server %q {\n%s\n%s\n}\n", name, where, strings.Join(settings, "\n"))
}

func fakeCommand(o fake.Options) string {
	return fmt.Sprintf(`%q, "fake", %q`, self, must(json.Marshal(o)))
}

// local is the config of a fake stdio server.
func local(name string, o fake.Options, settings ...string) string {
	o.Name = name
	return serverBlock(name, "command = ["+fakeCommand(o)+"]", settings...)
}

func listen(t *testing.T, h http.Handler) *httptest.Server {
	s := httptest.NewServer(h)
	t.Cleanup(func() { _ = s.Config.Close() }) // s.Close would wait for calls that nobody cancelled
	return s
}

// remote starts a fake HTTP server, and returns it with its config.
func remote(t *testing.T, name, path string, o fake.Options, settings ...string) (*fake.Server, string) {
	o.Name = name
	f := fake.New(o)
	return f, serverBlock(name, fmt.Sprintf("url = %q", listen(t, f).URL+path), settings...)
}

// upstreams are the names of one fake server of each era and transport.
var upstreams = []string{"modern-http", "modern-stdio", "legacy-http", "legacy-stdio", "legacy-sse"}

func allUpstreams(t *testing.T, o fake.Options, settings ...string) string {
	var config strings.Builder
	for _, name := range upstreams {
		era, transport, _ := strings.Cut(name, "-")
		o.Modern = era == "modern"
		if transport == "stdio" {
			config.WriteString(local(name, o, settings...))
			continue
		}
		_, block := remote(t, name, map[string]string{"http": "/mcp", "sse": "/sse"}[transport], o, settings...)
		config.WriteString(block)
	}
	return config.String()
}

// pairings runs a test for a client of each era against each upstream.
func (g *gateway) pairings(test func(t *testing.T, e era, server string)) {
	for _, e := range eras {
		for _, server := range upstreams {
			g.t.Run(string(e)+" client/"+server, func(t *testing.T) { test(t, e, server) })
		}
	}
}
