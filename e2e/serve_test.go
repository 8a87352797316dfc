package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

func TestFirstStartWithNoConfig(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	writeFile(t, g.home+"/gatehouse.hcl", "a stranger's file in the current folder")
	contains(t, g.fails(nil, "status"), "gatehouse serve")
	g.start()
	eventually(t, "advice", func() bool { return strings.Contains(g.output.String(), "key create me") })
	contains(t, g.output.String(), "gatehouse call gateway_status", g.dataPath("admin.key"))
	key := string(must(os.ReadFile(g.dataPath("admin.key"))))
	lacks(t, g.output.String(), strings.TrimSpace(key))
	equal(t, "mode of the admin key", must(os.Stat(g.dataPath("admin.key"))).Mode().Perm(), 0o600)
	contains(t, g.run("call", "gateway_status"), `"user":"admin"`)
	contains(t, g.run("audit", "list"), "gateway_status")
	contains(t, g.fails(nil, "serve", "--listen", "127.0.0.1:0"), "another gateway")
	contains(t, g.fails([]string{"GATEHOUSE_URL=http://" + closedPort(t)}, "status"), "set GATEHOUSE_KEY")

	// The config is picked up where the gateway said that it would be.
	path := regexp.MustCompile(`none yet; (.+) is loaded`).FindStringSubmatch(g.output.String())[1]
	writeFile(t, path, everyone)
	g.run("key", "create", "ana") // with no pause
	g.stop()
	g.start()
	equal(t, "the admin key after a restart", string(must(os.ReadFile(g.dataPath("admin.key")))), key)

	writeFile(t, path, `user "root" { admin = true }`)
	eventually(t, "the new admin", func() bool { out, _, _ := g.try(nil, "status"); return strings.Contains(out, "You are root") })
	contains(t, g.fails([]string{"GATEHOUSE_KEY=" + key}, "status"), "revoked")
	contains(t, g.fails(nil, "call", "gateway_status"), "Unknown tool")
}

func TestABadConfigIsRefusedAndTheRunningOneStays(t *testing.T) {
	t.Parallel()
	server := local("s", fake.Options{})
	g := serve(t, "\uFEFF"+strings.ReplaceAll(everyone+server, "\n", "\r\n"))
	c := g.client(t, modern, "ana")
	pid := c.pid("s__pid")
	contains(t, g.run("check"), "is valid")

	g.configure("server \"s\" {\n  comand = [\"x\"]\n}")
	eventually(t, "the refusal", func() bool { return strings.Contains(g.run("status"), "is refused") })
	for _, said := range []string{g.run("status"), g.fails(nil, "check"), g.fails(nil, "serve"), g.output.String()} {
		contains(t, said, "gatehouse.hcl:2:", `Did you mean "command"?`, `comand = ["x"]`)
	}
	equal(t, "the process meanwhile", c.pid("s__pid"), pid)

	n := c.watch()
	g.reload(strings.Replace(everyone, `allow "*" {}`, `allow "s__pid" {}`, 1), local("s", fake.Options{}, `timeout = "5s"`))
	n.expect(toolsChanged)
	equal(t, "the new grant", c.tools(), `["read_result","s__pid"]`)
	equal(t, "the process after a reload", c.pid("s__pid"), pid)
	lacks(t, g.run("status"), "is refused")
}

func reloadUnderLoad(t *testing.T, reloads int) {
	web := listen(t, fake.New(fake.Options{}))
	config := func(n int) []string {
		return []string{
			everyone, local("local", fake.Options{Modern: n%2 == 0}, fmt.Sprintf(`env = { N = %d }`, n)),
			serverBlock("web", `url = "`+web.URL+`/mcp"`, fmt.Sprintf(`headers = { N = %d }`, n)),
		}
	}
	g := serve(t, config(0)...)
	var stop atomic.Bool
	var answered atomic.Int64
	var load sync.WaitGroup
	for worker := range 8 {
		c := g.client(t, eras[worker%2], "ana")
		load.Go(func() {
			for !stop.Load() {
				r := c.call([]string{"local__sleep", "web__sleep"}[worker/2%2], fmt.Sprintf(`{"ms":%d}`, worker/4*300))
				equal(t, "a call during reloads", r.text(), "slept")
				answered.Add(1)
			}
		})
	}
	for n := 1; n <= reloads; n++ {
		g.reload(config(n)...)
	}
	stop.Store(true)
	load.Wait()
	equal(t, "calls were made", answered.Load() > int64(reloads), true)
	contains(t, g.client(t, modern, "ana").call("local__env", "").text(), fmt.Sprint("N=", reloads))
	eventually(t, "only the latest process is left", func() bool { return childrenOf(g.cmd.Process.Pid) == 1 })
}

func TestReloadsDropNoCall(t *testing.T) {
	t.Parallel()
	reloadUnderLoad(t, 6)
}

func TestADrainFinishesCallsAndTheirQuestions(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}))
	c, late := g.client(t, legacy, "ana", can(canAnswerAll)), g.client(t, modern, "ana")
	n := late.watch()
	c.answer = func(gjson.Result) string {
		g.signal(syscall.SIGTERM)
		eventually(t, "not ready", func() bool { status, _ := g.get("/readyz", ""); return status == http.StatusServiceUnavailable })
		equal(t, "a new call", late.call("s__echo", "").status, http.StatusServiceUnavailable)
		return answerName
	}
	contains(t, c.call("s__ask", `{"method":"elicitation/create"}`).text(), "Ana")
	equal(t, "a stream's end", n.expect("").Get("result.resultType").String(), "complete")
	g.wait()
}

func TestADrainThatRunsOutCancelsAndRecords(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}), `drain = "100ms"`)
	c := g.client(t, legacy, "ana")
	var once sync.Once
	r := c.post(t.Context(), c.message("", "tools/call", toolCall("s__sleep", `{"ms":20,"steps":100000}`), `"progressToken":1`),
		func(gjson.Result) { once.Do(func() { g.signal(syscall.SIGINT) }) })
	contains(t, r.text(), "may have taken effect")
	g.wait()
	g.start()
	contains(t, g.audit()[0].Raw, `"outcome":"cancelled"`, "shut down")
}
