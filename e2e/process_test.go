package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gatehouse/e2e/fake"
)

func (c *client) pid(tool string) int { return hostPID(c.t, c.call(tool, "")) }

// hostPID returns the pid that a tool has answered with, as this side of the sandbox knows it.
func hostPID(t *testing.T, r reply) int {
	t.Helper()
	inner, namespace, _ := strings.Cut(r.text(), " ")
	if pid, err := strconv.Atoi(inner); err == nil && namespace == "" {
		return pid
	}
	for _, dir := range must(filepath.Glob("/proc/[0-9]*")) {
		if link, _ := os.Readlink(dir + "/ns/pid"); link == namespace && link != "" {
			status, _ := os.ReadFile(dir + "/status")
			if regexp.MustCompile(`(?m)^NSpid:.*\s` + inner + `$`).Match(status) {
				return must(strconv.Atoi(filepath.Base(dir)))
			}
		}
	}
	t.Fatalf("no pid in %s", r.Raw)
	return 0
}

// readsSelf lets a shell in a sandbox run the fake server, and read the other paths.
func readsSelf(paths ...string) string {
	return "sandbox { read = " + string(must(json.Marshal(append(paths, self)))) + " }"
}

const unconfined = `isolation = "none"`

func window(id string) func(*client) { return header("Gatehouse-Instance", id) }

func TestEachUserKeepsTheirOwnState(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, allUpstreams(t, fake.Options{}))
	for _, server := range upstreams[1:] { // a modern HTTP server has no sessions to keep apart
		g.client(t, modern, "ana").call(server+"__set", `{"value":"Ana's"}`)
		equal(t, server+": Bob at first", g.client(t, legacy, "bob").call(server+"__get", "").text(), "")
		g.client(t, legacy, "bob").call(server+"__set", `{"value":"Bob's"}`)
		equal(t, server, g.client(t, legacy, "ana").call(server+"__get", "").text(), "Ana's")
		equal(t, server, g.client(t, modern, "bob").call(server+"__get", "").text(), "Bob's")
	}
}

func TestShareDecidesWhoGetsAProcess(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("user", fake.Options{}),
		local("instance", fake.Options{}, `share = "instance"`), local("tenant", fake.Options{}, `share = "tenant"`))
	clients := []*client{
		g.client(t, modern, "ana", window("1")), g.client(t, legacy, "ana", window("1")), g.client(t, modern, "ana", window("2")),
		g.client(t, legacy, "ana"), g.client(t, modern, "bob", window("1")),
	}
	for server, want := range map[string]int{"user": 2, "instance": 4, "tenant": 1} {
		pids := map[int]bool{}
		for _, c := range clients {
			pids[c.pid(server+"__pid")] = true
		}
		equal(t, "processes of "+server, len(pids), want)
	}
}

func TestAnIdleOrCrashedServerStartsAgainAndSaysSoOnce(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("idle", fake.Options{}, `idle = "1s"`), local("shared", fake.Options{}, `share = "tenant"`))
	ana, bob := g.client(t, modern, "ana"), g.client(t, legacy, "bob")
	told := func(c *client, server string) bool {
		r := c.call(server+"__echo", "")
		equal(t, "the result comes first", r.text(), "echo")
		equal(t, "the mark", r.Get("result._meta.gatehouse/restarted").Bool(), r.Get("result.content.1").Exists())
		return strings.Contains(r.Get("result.content.1.text").String(), "its state is new")
	}
	equal(t, "told at first use", told(ana, "idle") || told(ana, "shared") || told(bob, "shared"), false)
	pid := ana.pid("idle__pid")
	equal(t, "a call longer than the idle time", ana.call("idle__sleep", `{"ms":1500}`).text(), "slept")
	eventually(t, "the idle server stops", func() bool { return !alive(pid) })
	equal(t, "told after idling", told(ana, "idle"), true)
	equal(t, "a newcomer told", told(bob, "idle"), false)

	pid = ana.pid("shared__pid")
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the gateway notices", func() bool { return strings.Contains(g.run("logs", "shared"), "signal: killed") })
	equal(t, "both told after a crash", told(ana, "shared") && told(bob, "shared"), true)
	equal(t, "told twice", told(ana, "shared") || told(bob, "shared"), false)

	g.stop()
	g.start()
	equal(t, "told after the gateway's restart", told(g.client(t, modern, "ana"), "shared"), true)
}

func TestAServerInheritsNoEnvironment(t *testing.T) {
	t.Parallel()
	const env = `env = { GIVEN = "yes", PORT = 80 }`
	c := serve(t, everyone, local("confined", fake.Options{}, env), local("s", fake.Options{}, env, unconfined)).client(t, modern, "ana")
	want := "GIVEN=yes\nPATH=" + filepath.Dir(self) + ":/usr/local/bin:/usr/bin:/bin\nPORT=80"
	equal(t, "environment", c.call("s__env", "").text(), want)
	confined := c.call("confined__env", "").text()
	contains(t, confined, "GIVEN=yes", "PORT=80")
	lacks(t, confined, "PLANTED", "XDG_STATE_HOME", "GATEHOUSE_CONFIG")
}

func TestNoProcessOutlivesItsServerOrTheGateway(t *testing.T) {
	t.Parallel()
	t.Run("confined", func(t *testing.T) { endsWhole(t, readsSelf()) })
	t.Run("unconfined", func(t *testing.T) { endsWhole(t, unconfined) })
}

func endsWhole(t *testing.T, isolation string) {
	// Two shells above a server that ignores both the end of its input and SIGTERM.
	tree := serverBlock("s", `command = ["sh", "-c", "trap '' TERM; sh -c '\"$@\"; true' sh \"$@\"; true", "sh", `+fakeCommand(fake.Options{Stubborn: true})+`]`, isolation)
	for name, end := range map[string]func(*gateway){
		"kill -9": (*gateway).kill,
		"drain":   (*gateway).stop,
		"removed": func(g *gateway) { g.reload(everyone) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := serve(t, everyone, tree)
			c := g.client(t, modern, "ana")
			pids := []int{c.pid("s__pid")}
			for range 3 { // the shells and the keeper
				pids = append(pids, parentOf(pids[len(pids)-1]))
			}
			if runtime.GOOS == "linux" {
				pids = append(pids, c.pid("s__daemon"))
			}
			for _, pid := range pids {
				equal(t, "alive before", alive(pid) && pid != g.cmd.Process.Pid, true)
			}
			end(g)
			for _, pid := range pids {
				eventually(t, "the whole tree ends", func() bool { return !alive(pid) })
			}
		})
	}
}

func TestTheCatalogIsRememberedAndStartsNothing(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	starts, script := filepath.Join(g.home, "starts"), filepath.Join(g.home, "server.sh")
	install := func(o fake.Options) {
		writeFile(t, script, "echo >>starts; exec "+self+" fake '"+string(must(json.Marshal(o)))+"'")
	}
	install(fake.Options{})
	web := listen(t, fake.New(fake.Options{Modern: true}))
	g.configure(everyone, serverBlock("s", `command = ["sh", "server.sh"]`, unpinned, unconfined), serverBlock("web", `url = "`+web.URL+`/mcp"`))
	g.start()
	before := g.client(t, modern, "ana").do("tools/list", "").Get("result").Raw
	contains(t, before, "s__echo", "web__echo")
	g.stop()
	web.Close()

	g.start()
	ana, bob := g.client(t, modern, "ana"), g.client(t, modern, "bob")
	equal(t, "the list after a restart", ana.do("tools/list", "").Get("result").Raw, before)
	equal(t, "starts", string(must(os.ReadFile(starts))), "\n")
	equal(t, "a call to the dead server", ana.call("web__echo", "").denial(), "unavailable")

	install(fake.Options{Extra: []string{`{"name":"upgraded","inputSchema":{"type":"object"}}`}})
	equal(t, "first use", ana.call("s__echo", "").text(), "echo")
	eventually(t, "everyone sees the upgrade", func() bool { return strings.Contains(bob.tools(), "s__upgraded") })

	install(fake.Options{Extra: []string{`{"name":"second","inputSchema":{"type":"object"}}`}})
	eventually(t, "SIGHUP lists again", func() bool { g.signal(syscall.SIGHUP); return strings.Contains(bob.tools(), "s__second") })
}

func TestTheLimitOnProcessesNeverCostsAnotherUserTheirs(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}, `share = "instance"`), `limits { processes = 1 }`)
	first, second := g.client(t, modern, "ana", window("1")), g.client(t, modern, "ana", window("2"))
	eventually(t, "the listing's process has gone", func() bool { return first.call("s__echo", "").text() == "echo" })
	pid := first.pid("s__pid")
	contains(t, g.client(t, modern, "bob", window("1")).call("s__echo", "").text(), "limits.processes")
	equal(t, "Ana's process", first.pid("s__pid"), pid)
	equal(t, "her second window", second.call("s__echo", "").text(), "echo")
	eventually(t, "her first makes room", func() bool { return !alive(pid) })
}
