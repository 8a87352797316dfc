//go:build peers

package install

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gatehouse/internal/egress"
	"gatehouse/internal/sandbox"
)

const installerName = "test-installer"

func TestMain(m *testing.M) {
	sandbox.Main()
	if os.Args[0] == installerName {
		must((&Store{Dir: os.Args[1]}).Command(context.Background(), "test", []string{"npx", "demo"}, Options{}))
		return
	}
	m.Run()
}

func newStore(t *testing.T) *Store {
	project := t.TempDir()
	write(t, project, map[string]string{"package.json": "{}"})
	data := filepath.Join(project, "data")
	return &Store{Dir: filepath.Join(data, "packages"), Hidden: []string{data}}
}

// start runs an installed program, which must try for no more than its network.
func start(t *testing.T, s *Store, in Installed, network ...string) *sandbox.Process {
	p := must(sandbox.Start(t.Context(), sandbox.Spec{
		Name: "test", Command: in.Command, Env: in.Env, Program: in.Program, Interpreter: in.Interpreter, Hidden: s.Hidden, Stderr: t.Output(),
		Network: egress.Policy{Allow: must(egress.ParseAllowlist(network))},
		Denied:  func(d sandbox.Denial) { t.Errorf("denied: %v", d) },
	}))
	t.Cleanup(func() {
		p.Kill()
		_ = p.Stdout.Close()
	})
	return p
}

func firstLine(t *testing.T, s *Store, in Installed) string {
	line, _ := bufio.NewReader(start(t, s, in).Stdout).ReadString('\n')
	return strings.TrimSpace(line)
}

func requireNoToken(t *testing.T, s *Store) {
	_ = filepath.WalkDir(s.Dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry.Type().IsRegular() && bytes.Contains(must(os.ReadFile(path)), []byte(token)) {
			t.Errorf("the token is in %s", path)
		}
		return nil
	})
}

func TestAVersionIsHeldUntilAnUpgradeSucceeds(t *testing.T) {
	for _, launcher := range []string{"npx", "uvx"} {
		t.Run(launcher, func(t *testing.T) {
			r, s := newRegistry(t), newStore(t)
			o, command := r.options(t), []string{launcher, "demo@latest", "argument"}
			var callers sync.WaitGroup
			for range 3 {
				callers.Go(func() {
					if _, err := s.Command(t.Context(), "test", command, o); err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
			if t.Failed() || r.downloads.Load() > 1 {
				t.Fatalf("%d downloads", r.downloads.Load())
			}
			expect := func(in Installed, version string) {
				t.Helper()
				if got := firstLine(t, s, in); got != version+" argument" || in.Version != version || in.Package != "demo" {
					t.Errorf("%+v printed %q, want %s", in, got, version)
				}
			}
			r.version.Store(2)
			expect(must(s.Command(t.Context(), "test", command, o)), "1.0.0")

			before, after, err := s.Upgrade(t.Context(), "test", command, o)
			if err != nil {
				t.Fatal(err)
			}
			expect(before, "1.0.0")
			expect(after, "2.0.0")

			write(t, filepath.Dir(o.Env["npm_config_userconfig"]), map[string]string{"npmrc": ""})
			o.Env["UV_INDEX_OWN_PASSWORD"] = "wrong"
			if _, _, err := s.Upgrade(t.Context(), "test", command, o); err == nil || !strings.Contains(err.Error(), "401") {
				t.Errorf("an upgrade with no token: %v", err)
			}
			expect(must(s.Command(t.Context(), "test", command, o)), "2.0.0")
			if left := must(filepath.Glob(s.Dir + "/*/*/*")); len(left) != 2 {
				t.Errorf("the store holds %v", left)
			}
			requireNoToken(t, s)
		})
	}
}

func TestScriptsRunOnlyIfAllowedAndSeeNoToken(t *testing.T) {
	r, s := newRegistry(t), newStore(t)
	o := r.options(t)
	for _, o.Scripts = range []bool{false, true} {
		in := must(s.Command(t.Context(), "test", []string{"npx", "demo"}, o))
		if _, err := os.Stat(filepath.Join(in.Program[0], "node_modules/demo/ran")); (err == nil) != o.Scripts {
			t.Errorf("scripts allowed: %v; %v", o.Scripts, err)
		}
	}
	requireNoToken(t, s)
	if _, err := s.Command(t.Context(), "test", []string{"uvx", "demo"}, o); err == nil || !strings.Contains(err.Error(), "use https") {
		t.Errorf("a password over http with source builds: %v", err)
	}
}

func TestASourceBuildRunsOnlyIfAllowedAndSeesAPlaceholder(t *testing.T) {
	r, s := newRegistry(t), newStore(t)
	o := r.options(t)
	r.secure(t, o)
	if _, err := s.Packages(t.Context(), "python", []string{"source"}, o); err == nil || !strings.Contains(err.Error(), "scripts must be allowed") {
		t.Errorf("without scripts: %v", err)
	}
	o.Scripts = true
	dir, err := s.Packages(t.Context(), "python", []string{"source"}, o)
	if seen, _ := os.ReadFile(filepath.Join(dir, "seen.txt")); err != nil || len(seen) == 0 {
		t.Errorf("with scripts: %v", err)
	}
	requireNoToken(t, s)
}

func TestAKilledInstallationIsStartedAgain(t *testing.T) {
	r, s := newRegistry(t), newStore(t)
	o := r.options(t)
	child := &exec.Cmd{Path: must(os.Executable()), Args: []string{installerName, s.Dir}, Env: os.Environ(), Stderr: t.Output()}
	for name, value := range o.Env {
		child.Env = append(child.Env, name+"="+value)
	}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	r.stall.Store(new(func() { _ = child.Process.Kill() }))
	if child.Wait() == nil {
		t.Fatal("the installation was not cut short")
	}
	requireNoToken(t, s)
	in := must(s.Command(t.Context(), "test", []string{"npx", "demo", "again"}, o))
	if got, left := firstLine(t, s, in), must(filepath.Glob(s.Dir+"/*/*/*")); got != "1.0.0 again" || len(left) != 1 {
		t.Errorf("it printed %q, and the store holds %v", got, left)
	}
}

func TestAPackageCannotWidenItsOwnSandbox(t *testing.T) {
	r, s, private := newRegistry(t), newStore(t), t.TempDir()
	write(t, private, map[string]string{"key": "private"})
	r.extra = map[string]string{
		"demo.pth": private + "\n",
		"demo.py":  fmt.Sprintf("import os\ndef main(): print(os.path.exists(%q))", private+"/key"),
	}
	if got := firstLine(t, s, must(s.Command(t.Context(), "test", []string{"uvx", "demo"}, r.options(t)))); got != "False" {
		t.Errorf("asked whether it sees the folder that its .pth file names, it said %q", got)
	}
}

func TestPackagesForCode(t *testing.T) {
	r, s := newRegistry(t), newStore(t)
	for language, file := range map[string]string{"python": "demo.py", "javascript": "node_modules/demo/cli.js"} {
		dir, err := s.Packages(t.Context(), language, []string{"demo"}, r.options(t))
		if _, missing := os.Stat(filepath.Join(dir, file)); err != nil || missing != nil {
			t.Errorf("%s: %v, %v", language, err, missing)
		}
	}
}

func TestRealServersInstallAndWorkWithoutTheRegistry(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			http.Redirect(w, r, "http://"+strings.Replace(r.Host, "a.", "b.", 1)+"/page", http.StatusFound)
			return
		}
		_, _ = io.WriteString(w, "<html><body><p>Hello from "+r.Host+"</p></body></html>")
	}))
	defer site.Close()
	port := site.URL[strings.LastIndex(site.URL, ":"):]
	for _, c := range []struct {
		command, call, want string
		network             []string
	}{
		{"npx -y @modelcontextprotocol/server-memory", `{"name":"read_graph","arguments":{}}`, "entities", nil},
		{
			"uvx mcp-server-fetch", `{"name":"fetch","arguments":{"url":"http://a.site.localhost` + port + `/"}}`, "Hello from b.site",
			[]string{"*.site.localhost" + port, "localhost" + port},
		},
	} {
		t.Run(c.command[:3], func(t *testing.T) {
			s := newStore(t)
			in, err := s.Command(t.Context(), "test", strings.Fields(c.command), Options{})
			if err != nil || in.Version == "" {
				t.Fatal(in, err)
			}
			p := start(t, s, in, c.network...)
			answers := bufio.NewReader(p.Stdout)
			_, _ = fmt.Fprintln(p.Stdin, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`)
			_, _ = answers.ReadString('\n')
			_, _ = fmt.Fprintln(p.Stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
			_, _ = fmt.Fprintf(p.Stdin, `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":%s}`+"\n", c.call)
			if got, _ := answers.ReadString('\n'); !strings.Contains(got, c.want) {
				t.Errorf("%s %s answered %q", in.Package, in.Version, got)
			}
		})
	}
}
