package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

// standalone is a fake HTTP server in a process of its own, which can be killed and started again at the same address.
type standalone struct {
	t       *testing.T
	options fake.Options
	address string
	cmd     *exec.Cmd
}

func newStandalone(t *testing.T, name string, o fake.Options) *standalone {
	// Below the range from which ports are handed out, so that nothing takes it while the server is away.
	for port := 20000 + (os.Getpid()*37+int(lastID.Add(1)))%10000; ; port++ {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			o.Name = name
			s := &standalone{t: t, options: o, address: l.Addr().String()}
			_ = l.Close()
			s.start()
			t.Cleanup(s.kill)
			return s
		}
	}
}

func (s *standalone) url() string { return fmt.Sprintf("%q", "http://"+s.address+"/mcp") }

func (s *standalone) start() {
	s.cmd = exec.Command(self, "fake", string(must(json.Marshal(s.options))))
	s.cmd.Env = []string{"LISTEN=" + s.address}
	if err := s.cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	eventually(s.t, "a server's start", func() bool {
		conn, err := net.Dial("tcp", s.address)
		return err == nil && conn.Close() == nil
	})
}

func (s *standalone) kill() { _ = s.cmd.Process.Kill(); _ = s.cmd.Wait() }

// failOver kills the primary under load and starts it again, so many times.
func failOver(t *testing.T, o fake.Options, rounds int) {
	primary, standby := newStandalone(t, "primary", o), newStandalone(t, "standby", o)
	g := serve(t, everyone, serverBlock("s", "url = "+primary.url(), "standby = ["+standby.url()+"]", `tool "name" { risk = "read" }`))
	file := filepath.Join(t.TempDir(), "writes")
	var answers, outcomes sync.Map // server → *atomic.Int64; id → denial
	answered := func(server string) *atomic.Int64 {
		n, _ := answers.LoadOrStore(server, new(atomic.Int64))
		return n.(*atomic.Int64)
	}
	var stop atomic.Bool
	var load sync.WaitGroup
	for i := range 8 {
		c := g.client(t, eras[i%2], []string{"ana", "bob"}[i/4])
		load.Go(func() {
			for !stop.Load() {
				if r := c.call("s__name", ""); r.denial() != "" {
					t.Errorf("a read failed: %s", r.Raw)
				} else {
					answered(r.text()).Add(1)
				}
				id := fmt.Sprint(lastID.Add(1))
				outcomes.Store(id, c.call("s__once", fmt.Sprintf(`{"file":%q,"id":%q}`, file, id)).denial())
			}
		})
	}
	defer func() { stop.Store(true); load.Wait() }()
	serving := func(server string) {
		before := answered(server).Load()
		eventually(t, "traffic on the "+server, func() bool { return answered(server).Load() > before+50 })
	}
	serving("primary")
	equal(t, "calls to the standby while the primary is up", answered("standby").Load(), 0)
	for round := range rounds {
		primary.kill()
		serving("standby")
		time.Sleep(time.Duration(round) * 2500 * time.Millisecond) // so that the return falls in each step of the backoff
		primary.start()
		returned := time.Now()
		serving("primary")
		t.Logf("back on the primary after %s", time.Since(returned).Round(10*time.Millisecond))
	}
	stop.Store(true)
	load.Wait()

	runs, unknown := map[string]int{}, 0
	for id := range strings.FieldsSeq(string(must(os.ReadFile(file)))) {
		runs[id]++
	}
	for id, outcome := range outcomes.Range {
		if n := runs[id.(string)]; outcome == "outcome_unknown" && n <= 1 {
			unknown++
		} else if outcome != "" || n != 1 {
			t.Errorf("write %s ran %d times, and its outcome is %q", id, n, outcome)
		}
	}
	t.Logf("%d writes, %d of them with an unknown outcome", len(runs), unknown)
}

func TestAKilledPrimaryFailsNoReadAndRepeatsNoWrite(t *testing.T) {
	t.Parallel()
	t.Run("modern", func(t *testing.T) { t.Parallel(); failOver(t, fake.Options{Modern: true}, 1) })
	t.Run("legacy", func(t *testing.T) { t.Parallel(); failOver(t, fake.Options{}, 1) })
}

func urlOf(t *testing.T, h http.Handler) string { return fmt.Sprintf("%q", listen(t, h).URL+"/mcp") }

func TestReplicasShareTheLoadAndKeepAUsersSession(t *testing.T) {
	t.Parallel()
	replicas := func(o fake.Options) string {
		a, b := o, o
		a.Name, b.Name = "a", "b"
		return fmt.Sprintf(`url = [%s, "http://%s/mcp", %s]`, urlOf(t, fake.New(a)), closedPort(t), urlOf(t, fake.New(b)))
	}
	g := serve(t, everyone, serverBlock("free", replicas(fake.Options{Modern: true})), serverBlock("kept", replicas(fake.Options{})))
	c := g.client(t, modern, "ana")
	for server, want := range map[string]int{"free": 2, "kept": 1} {
		seen := map[string]int{}
		for range 20 {
			seen[c.call(server+"__name", "").text()]++
		}
		equal(t, fmt.Sprint(server, seen), len(seen), want)
	}
	contains(t, g.run("status", "free"), "ready", "free#2", "down")
}

func TestMissedHeartbeatsMoveCallsAway(t *testing.T) {
	t.Parallel()
	primary, standby := newStandalone(t, "primary", fake.Options{Modern: true}), newStandalone(t, "standby", fake.Options{Modern: true})
	g := serve(t, everyone, serverBlock("s", "url = "+primary.url(), "standby = "+standby.url(), `heartbeat = "300ms"`),
		local("hung", fake.Options{}, `heartbeat = "300ms"`))
	c := g.client(t, modern, "ana")
	pid := c.pid("hung__pid")
	equal(t, "signals", fmt.Sprint(primary.cmd.Process.Signal(syscall.SIGSTOP), syscall.Kill(pid, syscall.SIGSTOP)), "<nil> <nil>")
	eventually(t, "its being marked down", func() bool { return strings.Contains(g.run("status", "s"), "missed 3 heartbeats") })
	equal(t, "a write", c.call("s__name", "").text(), "standby")
	equal(t, "signal", primary.cmd.Process.Signal(syscall.SIGCONT), nil)
	eventually(t, "its return", func() bool { return c.call("s__name", "").text() == "primary" })

	// No call is made meanwhile.
	eventually(t, "the hung process's replacement", func() bool {
		return !alive(pid) && gjson.Get(g.run("status", "hung", "--json"), "state").String() == "ready"
	})
	contains(t, c.call("hung__echo", "").Raw, "its state is new")
}

// flaky answers calls with 503 while it is broken.
func flaky(t *testing.T, name string) (url string, broken *atomic.Bool, calls *atomic.Int64) {
	broken, calls = new(atomic.Bool), new(atomic.Int64)
	return urlOf(t, meddle(fake.New(fake.Options{Modern: true, Name: name}), func(w http.ResponseWriter, m gjson.Result) bool {
		fail := m.Get("method").String() == "tools/call" && calls.Add(1) > 0 && broken.Load()
		if fail {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return fail
	})), broken, calls
}

func TestABreakerOpensOnTransportErrorsAndClosesByItself(t *testing.T) {
	t.Parallel()
	url, broken, calls := flaky(t, "s")
	g := serve(t, everyone, serverBlock("s", "url = "+url, "breaker {\nwindow = 6\ncooldown = \"1h\"\n}"))
	c := g.client(t, modern, "ana")
	for range 10 {
		equal(t, "a tool's own error", c.call("s__raw", answering(`"content":[],"isError":true`)).denial(), "")
	}
	broken.Store(true)
	for _, want := range []string{"outcome_unknown", "outcome_unknown", "outcome_unknown", "circuit_open"} {
		equal(t, "code", c.call("s__echo", "").denial(), want)
	}
	equal(t, "calls that were sent", calls.Load(), 13)
	equal(t, "it says when to retry", c.call("s__echo", "").Get("result._meta.gatehouse/denial.retry_after").Int() > 3000, true)
	contains(t, g.run("breaker", "list"), "it recovers")

	g.reload(everyone, serverBlock("s", "url = "+url, "breaker {\nwindow = 6\ncooldown = \"200ms\"\n}"))
	eventually(t, "its opening", func() bool { return c.call("s__echo", "").denial() == "circuit_open" })
	broken.Store(false)
	eventually(t, "its recovery", func() bool { return c.call("s__echo", "").denial() == "" })
}

func TestAManualBreakerStaysOpenAcrossARestart(t *testing.T) {
	t.Parallel()
	url, broken, _ := flaky(t, "s")
	g := serve(t, everyone, serverBlock("s", "url = "+url, "breaker {\nwindow = 2\ncooldown = \"1ms\"\nreset = \"manual\"\n}"))
	broken.Store(true)
	g.client(t, modern, "ana").call("s__echo", "")
	broken.Store(false)
	for range 2 {
		contains(t, g.client(t, modern, "bob").call("s__echo", "").Raw, "circuit_open", "gatehouse breaker reset s")
		g.kill()
		g.start()
	}
	contains(t, g.run("status"), "it is reset")
	contains(t, g.fails(as("ana"), "breaker", "reset", "s"), "admin")
	contains(t, g.fails(nil, "breaker", "reset", "other"), "breaker list")
	g.run("breaker", "reset", "s")
	equal(t, "after the reset", g.client(t, modern, "ana").call("s__echo", "").denial(), "")
}

func TestUsersStayOnAVersionUntilABadCanaryIsTakenOut(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	stable := fake.New(fake.Options{Modern: true, Name: "one", Extra: []string{definition("find", "Finds.", "query"), definition("old", "Old.", "a")}})
	canary := meddle(fake.New(fake.Options{Modern: true, Name: "two", Extra: []string{
		`{"name":"find","inputSchema":{"type":"object","properties":{"q":{"type":"string"}},"required":["q"]}}`,
	}}), func(w http.ResponseWriter, m gjson.Result) bool {
		fail := failing.Load() && m.Get("method").String() == "tools/call"
		if fail {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"content":[],"isError":true}}`, m.Get("id").Raw)
		}
		return fail
	})
	config := []string{
		everyone, serverBlock("s", "url = "+urlOf(t, stable), "version \"2\" {\nurl = "+urlOf(t, canary)+"\nweight = 25\nroles = [\"beta\"]\n}"),
		"role \"beta\" {}\nrole \"careful\" { versions = { s = \"base\" } }", member("bea", `roles = ["all", "beta"]`), member("cara", `roles = ["all", "beta", "careful"]`),
	}
	for i := range 80 {
		config = append(config, member(fmt.Sprint("u", i), `roles = ["all"]`))
	}
	g := serve(t, config...)
	on := func(user string) string { return g.client(t, modern, user).call("s__name", "").text() }
	onCanary := 0
	for i := range 80 {
		if first := on(fmt.Sprint("u", i)); first != on(fmt.Sprint("u", i)) {
			t.Errorf("user %d moved", i)
		} else if first == "two" {
			onCanary++
		}
	}
	equal(t, fmt.Sprint(onCanary, " of 80 is about a quarter"), onCanary >= 10 && onCanary <= 30, true)
	equal(t, "by role", on("bea")+" "+on("cara"), "two one")
	bea := g.client(t, modern, "bea")
	lacks(t, bea.tools(), "s__old")
	equal(t, "the canary's schema", bea.call("s__find", `{"query":"x"}`).denial(), "invalid_arguments")
	equal(t, "the stable schema", g.client(t, modern, "cara").call("s__find", `{"query":"x"}`).denial(), "")
	contains(t, g.run("check"), `version "2" would break callers`, "old is gone", "the argument q is now required", "the argument query is gone")
	contains(t, g.run("status"), "s@base", "s@2", "100.0%", "old is gone")

	news := bea.watch()
	failing.Store(true)
	eventually(t, "the canary's removal", func() bool { return on("bea") == "one" })
	news.expect("notifications/tools/list_changed")
	failing.Store(false)
	g.kill()
	g.start()
	equal(t, "after a restart", on("bea"), "one")
	contains(t, g.run("status"), "of its calls fail")
	g.run("breaker", "reset", "s")
	equal(t, "after a reset", on("bea"), "two")
}
