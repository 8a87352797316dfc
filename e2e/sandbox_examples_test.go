//go:build peers && linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// withRegistries gives the gateway this machine's way to the package registries.
func (g *gateway) withRegistries() {
	g.env = append(g.env, "npm_config_userconfig="+os.Getenv("HOME")+"/.npmrc")
	for _, variable := range os.Environ() {
		for _, prefix := range []string{"npm_config_", "NPM_CONFIG_", "UV_", "SSL_CERT_", "NODE_EXTRA_CA_CERTS="} {
			if strings.HasPrefix(variable, prefix) {
				g.env = append(g.env, variable)
			}
		}
	}
}

// awaitInstall has more patience than a start needs, since it waits on a registry.
func (g *gateway) awaitInstall() {
	g.t.Helper()
	for deadline := time.Now().Add(8 * patience); strings.Contains(g.run("status"), "starting"); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.t.Fatal("the installation never ended")
		}
	}
}

// sandboxExample serves a file of examples/sandbox as it is, and returns a client of its user.
func sandboxExample(t *testing.T, name string, env ...string) (*gateway, *client) {
	g := newGateway(t)
	g.withRegistries()
	g.env = append(g.env, env...)
	g.configure(string(must(os.ReadFile("../examples/sandbox/" + name + ".hcl"))))
	g.launch()
	g.awaitInstall()
	return g, g.client(t, modern, "", withKey(strings.TrimSpace(g.run("key", "create", "me"))))
}

func TestSandboxExampleFilesystem(t *testing.T) {
	t.Parallel()
	notes := t.TempDir()
	writeFile(t, notes+"/.git/hooks/pre-commit", "mine")
	_, me := sandboxExample(t, "filesystem", "NOTES="+notes)
	worked(t, me.call("files__write_file", fmt.Sprintf(`{"path":%q,"content":"milk"}`, notes+"/list.txt")))
	equal(t, "on the host", string(must(os.ReadFile(notes+"/list.txt"))), "milk")
	contains(t, worked(t, me.call("files__list_directory", fmt.Sprintf(`{"path":%q}`, notes))), "list.txt")
	failedAs(t, me.call("files__read_text_file", fmt.Sprintf(`{"path":%q}`, notes+"/absent")), "", "ENOENT")
	failedAs(t, me.call("files__write_file", fmt.Sprintf(`{"path":%q,"content":"x"}`, notes+"/.git/hooks/post-commit")), "sandbox_denied", "runs outside")
}

func TestSandboxExampleMemory(t *testing.T) {
	t.Parallel()
	g, me := sandboxExample(t, "memory")
	worked(t, me.call("memory__create_entities", `{"entities":[{"name":"Ada","entityType":"person","observations":["likes tea"]}]}`))
	failedAs(t, me.call("memory__add_observations", `{"observations":[{"entityName":"Nobody","contents":["x"]}]}`), "", "not found")
	g.stop()
	g.configure(string(must(os.ReadFile(g.configPath()))), member("bob", `roles = ["all"]`))
	g.start()
	contains(t, g.run("call", "memory__read_graph"), "likes tea")
	lacks(t, worked(t, g.client(t, modern, "bob").call("memory__read_graph", "")), "likes tea")
}

func TestSandboxExampleGit(t *testing.T) {
	t.Parallel()
	projects := t.TempDir()
	mine, other := projects+"/mine", projects+"/other"
	for _, repository := range []string{mine, other} {
		output(t, "git", "init", "--quiet", repository)
		writeFile(t, repository+"/new.txt", "new")
	}
	_, me := sandboxExample(t, "git", "PROJECTS="+projects)
	inFolder(mine)(me)
	worked(t, me.call("git__git_add", fmt.Sprintf(`{"repo_path":%q,"files":["new.txt"]}`, mine)))
	worked(t, me.call("git__git_commit", fmt.Sprintf(`{"repo_path":%q,"message":"Made in a sandbox"}`, mine)))
	contains(t, output(t, "git", "-C", mine, "log", "--stat"), "Made in a sandbox", "new.txt")
	failedAs(t, me.call("git__git_checkout", fmt.Sprintf(`{"repo_path":%q,"branch_name":"absent"}`, mine)), "")
	r := me.call("git__git_status", fmt.Sprintf(`{"repo_path":%q}`, other))
	lacks(t, r.Raw, "new.txt")
	equal(t, "another project: "+r.Raw, r.Get("result.isError").Bool() || r.code() != 0, true)
	inFolder(other)(me)
	contains(t, worked(t, me.call("git__git_status", fmt.Sprintf(`{"repo_path":%q}`, other))), "new.txt")
}

// exampleSite has a page, and at /to/NAME a redirect to that page under another name.
func exampleSite(t *testing.T) (port string) {
	return portOf(listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, ok := strings.CutPrefix(r.URL.Path, "/to/"); ok {
			http.Redirect(w, r, "http://"+name+":"+portOf(r.Host), http.StatusFound)
		} else if r.URL.Path == "/" {
			_, _ = io.WriteString(w, `<html><body><p>Hello from `+r.Host+`</p><button onclick="this.innerText = 6 * 7 + ' clicked'">Go</button></body></html>`)
		} else {
			http.NotFound(w, r)
		}
	})).URL)
}

func TestSandboxExampleFetch(t *testing.T) {
	t.Parallel()
	port := exampleSite(t)
	_, me := sandboxExample(t, "fetch", "SITE_PORT="+port)
	fetch := func(path string) reply {
		return me.call("fetch__fetch", `{"url":"http://docs.localhost:`+port+path+`"}`)
	}
	contains(t, worked(t, fetch("/to/cdn.localhost")), "Hello from cdn.localhost")
	blockedHost(t, fetch("/to/third.localhost"), "third.localhost")
	failedAs(t, fetch("/absent"), "", "404")
}

// startPostgres runs a database whose user app has the password, and returns its port.
func startPostgres(t *testing.T, password string) string {
	dir, port := must(os.MkdirTemp("", "gatehouse-postgres-")), portOf(freePort())
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(0, os.WriteFile(dir+"/password", []byte(password), 0o600))
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(name, args...)
		if cmd.Dir = dir; os.Geteuid() == 0 { // PostgreSQL refuses root, so it sees root under another number
			ids := []syscall.SysProcIDMap{{ContainerID: 1000, Size: 1}}
			cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
		}
		return cmd
	}
	if out, err := command("initdb", "--no-sync", "--username=app", "--pwfile=password", "--auth=scram-sha-256", "data").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	server, log := command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"), new(syncBuffer)
	server.Stderr = log
	must(0, server.Start())
	t.Cleanup(func() { _ = server.Process.Signal(syscall.SIGINT); _ = server.Wait() })
	eventually(t, "PostgreSQL's start", func() bool { return strings.Contains(log.String(), "ready to accept connections") })
	return port
}

func TestSandboxExamplePostgres(t *testing.T) {
	t.Parallel()
	const password = "password-0123456789"
	port := startPostgres(t, password)
	g, me := sandboxExample(t, "postgres", "PGPORT="+port)
	g.setSecret("db", password)
	g.awaitInstall()
	sql := func(text string) reply { return me.call("db__execute_sql", `{"sql":`+quote(text)+`}`) }
	worked(t, sql("CREATE TABLE stock (n int); INSERT INTO stock VALUES (1200), (34)"))
	contains(t, worked(t, sql("SELECT sum(n) FROM stock")), "1234")
	failedAs(t, sql("SELECT * FROM absent"), "", "does not exist")

	g.reload(strings.Replace(string(must(os.ReadFile(g.configPath()))), "network =", "# network =", 1))
	eventually(t, "the port's refusal", func() bool { return strings.Contains(g.suggested("db"), `network = ["localhost:`+port+`"]`) })
	blockedHost(t, sql("SELECT 1"), "localhost")
}

func TestSandboxExampleBrowser(t *testing.T) {
	t.Parallel()
	port, other := exampleSite(t), exampleSite(t)
	// With no public web, whatever Chromium tries by itself is refused, and must be blamed for nothing.
	_, me := sandboxExample(t, "browser", "SITE_PORT="+port, "WEB=localhost:"+port, "CHROMIUM="+filepath.Clean(must(exec.LookPath("chromium"))))
	click := func(target string) reply { return me.call("browser__browser_click", `{"target":`+quote(target)+`}`) }
	failedAs(t, click("e999"), "")
	worked(t, me.call("browser__browser_navigate", `{"url":"http://localhost:`+port+`"}`))
	worked(t, click("button"))
	contains(t, worked(t, me.call("browser__browser_snapshot", "")), "Hello from localhost", "42 clicked")
	contains(t, me.call("browser__browser_take_screenshot", `{"type":"png","scale":"css"}`).Raw, "image/png")
	failedAs(t, click("e999"), "")
	blockedHost(t, me.call("browser__browser_navigate", `{"url":"http://localhost:`+other+`"}`), "localhost")
}
