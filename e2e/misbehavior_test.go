package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

func TestAnInvalidToolIsWithheldAndReported(t *testing.T) {
	t.Parallel()
	bad := map[string]string{
		"bad_type":    `"inputSchema":{"type":"object","properties":{"a":{"type":"text"}}}`,
		"not_object":  `"inputSchema":{"type":"string"}`,
		"no_schema":   `"title":"t"`,
		"remote_ref":  `"inputSchema":{"type":"object","properties":{"a":{"$ref":"file:///etc/hostname"}}}`,
		"bad_output":  `"inputSchema":{"type":"object"},"outputSchema":{"required":7}`,
		"bad_header":  `"inputSchema":{"type":"object","properties":{"a":{"type":"string","x-mcp-header":"a b"}}}`,
		"huge_number": `"inputSchema":{"type":"object","properties":{"a":{"multipleOf":1e9999999}}}`,
		"key_twice":   `"inputSchema":{"type":"object","type":"object"}`,
		"too_deep":    `"inputSchema":{"type":"object","default":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `}`,
		"bare_icon":   `"inputSchema":{"type":"object"},"icons":[{}]`,
		"bad_wording": `"inputSchema":{"type":"object"},"description":["a"]`,
	}
	extra := []string{
		`7`, `{"name":"from_go","inputSchema":{"type":"object","properties":null,"required":null}}`,
		`{"name":"cut_emoji","description":"hi \ud83d","inputSchema":{"type":"object"}}`,
		`{"name":"look_ahead","inputSchema":{"type":"object","properties":{"a":{"pattern":"^(?!\\.)"}}}}`,
	}
	for name, rest := range bad {
		extra = append(extra, `{"name":"`+name+`",`+rest+`}`)
	}
	g := serve(t, everyone, local("s", fake.Options{Extra: extra}))
	c, status := g.client(t, legacy, "ana"), g.run("status")
	contains(t, c.tools(), "s__echo", "s__from_go", "s__look_ahead")
	contains(t, c.do("tools/list", "").Raw, "\"description\":\"hi \uFFFD\"")
	for name := range bad {
		lacks(t, c.tools(), name)
		contains(t, status, `"`+name+`" is withheld`)
		equal(t, "a call to "+name, c.call("s__"+name, "").code(), -32602)
	}
}

func TestEveryPageIsReadAndALoopIsCut(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("whole", fake.Options{}), local("paged", fake.Options{PageSize: 3}),
		local("loop", fake.Options{Modern: true, PageSize: 3, LoopCursor: true}))
	names := func(server string) string { return g.client(t, modern, "ana", at(server)).tools() }
	contains(t, names("whole"), "ask", "touch")
	equal(t, "paged", names("paged"), names("whole"))
	equal(t, "looping", names("loop"), names("whole"))
	contains(t, g.run("status", "loop"), "a cursor repeats")

	g.reload(everyone, local("paged", fake.Options{PageSize: 3}), `limits { tools = 4 }`)
	eventually(t, "the limit holds", func() bool { return strings.Count(names("paged"), ",") == 4 })
	contains(t, g.run("status"), "more than the limit of 4")
}

func TestADeadOrSlowServerHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	// None of these ever answers, and the timeouts outlast the test, so a list
	// or a call that waited for one would never return.
	silent := listen(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = r.Body.Read(make([]byte, 1<<16))
		<-r.Context().Done()
	}))
	const forever = "start_timeout = \"1h\"\ntimeout = \"1h\""
	g := newGateway(t)
	g.configure(everyone, `drain = "1ms"`,
		serverBlock("hung", `command = ["sleep", "120"]`, forever), serverBlock("silent", `url = "`+silent.URL+`"`, forever),
		serverBlock("refused", `url = "http://`+closedPort(t)+`/mcp?token=hush"`), serverBlock("missing", `command = ["no-such-program"]`),
		local("busy", fake.Options{}, forever), local("m", fake.Options{Modern: true}), local("l", fake.Options{}))
	g.launch()
	c := g.client(t, modern, "ana")
	for _, tool := range []string{"hung__x", "silent__x", "busy__sleep"} {
		go c.post(t.Context(), c.message("", "tools/call", toolCall(tool, `{"ms":3600000}`), ""), nil)
	}
	for _, tool := range []string{"m__greet", "l__greet", "busy__greet"} {
		equal(t, tool, c.call(tool, `{"name":"x"}`).text(), "Hello, x!")
		contains(t, c.tools(), tool)
	}
	for _, tool := range []string{"refused__x", "missing__x"} {
		r := c.call(tool, "")
		equal(t, tool, r.denial(), "unavailable")
		lacks(t, r.Raw, "127.0.0.1", "hush", "no-such-program")
	}
	contains(t, g.run("status"), "connection refused", "no-such-program")
	lacks(t, c.call("gateway_status", "").Raw, "connection refused", "no-such-program")
	lacks(t, g.run("status")+g.run("logs", "refused")+g.output.String(), "hush")
}

func TestAServerThatDislikesTheProbeIsStillReached(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("silent", fake.Options{OnDiscover: "ignore"}), local("fragile", fake.Options{OnDiscover: "exit"}),
		serverBlock("late", `command = ["sh", "-c", "sleep 1.5; exec \"$@\"", "sh", `+fakeCommand(fake.Options{Modern: true})+`]`, readsSelf()))
	for server, protocol := range map[string]string{"silent": "2025-11-25", "fragile": "2025-11-25", "late": "2026-07-28"} {
		equal(t, server, g.client(t, modern, "ana").call(server+"__echo", "").text(), "echo")
		contains(t, g.run("status", server), protocol)
	}
}

func TestNoiseOnStdoutAndStderrIsLogged(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}))
	c := g.client(t, modern, "ana")
	equal(t, "the noisy call", c.call("s__noise", "").text(), "caf\uFFFD")
	equal(t, "the next", c.call("s__echo", "").text(), "echo")
	eventually(t, "stderr is logged", func() bool { return strings.Contains(g.run("logs", "s"), "last word") })
	logs := g.run("logs", "s")
	contains(t, logs, "stdout: Listening on stdout", "a log line that has an id")
	lacks(t, logs, "\x1b")
	equal(t, "the log is bounded", len(logs) < 200_000, true)
}

func TestALargeResultArrivesAndOnePastTheLimitFailsAlone(t *testing.T) {
	t.Parallel()
	_, events := remote(t, "events", "/mcp", fake.Options{Modern: true, OddEvents: true})
	g := serve(t, everyone, allUpstreams(t, fake.Options{}), events, `limits { result = "6MB" }`, `results { threshold = "6MB" }`)
	c := g.client(t, modern, "ana")
	for _, server := range append([]string{"events"}, upstreams...) {
		c.call(server+"__set", `{"value":"kept"}`)
		equal(t, server+": length", len(c.call(server+"__big", `{"bytes":5000000}`).text()), 5_000_000)
		var other sync.WaitGroup
		other.Go(func() { equal(t, server+": a call beside it", c.call(server+"__sleep", `{"ms":200}`).text(), "slept") })
		equal(t, server, c.call(server+"__big", `{"bytes":7000000}`).denial(), "too_large")
		other.Wait()
		equal(t, server+": state afterwards", c.call(server+"__get", "").text(), "kept")
	}
}

func TestOddEventStreamsAreRead(t *testing.T) {
	t.Parallel()
	_, m := remote(t, "modern", "/mcp", fake.Options{Modern: true, OddEvents: true})
	_, l := remote(t, "legacy", "/mcp", fake.Options{OddEvents: true})
	g := serve(t, everyone, m, l)
	for _, e := range eras {
		r := g.client(t, modern, "ana").call(string(e)+"__sleep", `{"steps":2}`, `"progressToken":1`)
		equal(t, "result", r.text(), "slept")
		equal(t, "progress", len(r.before), 2)
	}
}

func TestAnUnreadableAnswerFailsOnlyItsCall(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, allUpstreams(t, fake.Options{}))
	c := g.client(t, modern, "ana")
	for _, server := range upstreams {
		c.call(server+"__set", `{"value":"kept"}`)
		for _, result := range []string{`{"a":NaN}`, `{"a":1,"a":2}`, `7`, `{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `}`} {
			line := `{"result":` + result + `,"jsonrpc":"2.0","id":$ID}`
			equal(t, server+" "+result, c.call(server+"__line", `{"line":`+quote(line)+`}`).denial(), "outcome_unknown")
		}
		equal(t, server+": state afterwards", c.call(server+"__get", "").text(), "kept")
	}
}

func TestAForgottenSessionIsOpenedAgainAndTheCallSentOnce(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"/mcp", "/sse"} {
		f, server := remote(t, "s", path, fake.Options{})
		c := serve(t, everyone, server).client(t, modern, "ana")
		c.call("s__set", `{"value":"old"}`)
		f.Forget()
		r := c.call("s__set", `{"value":"new"}`)
		equal(t, "result", r.text(), "set")
		contains(t, r.Get("result.content.1.text").String(), "its state is new")
		equal(t, "calls at the server", f.Count("set"), 2)
		equal(t, "state", c.call("s__get", "").Get("result.content.#.text").Raw, `["new"]`)
	}
}

func TestALostAnswerIsSentAgainOnlyIfThatIsHarmless(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		settings, code string
		sends          int
	}{
		{"", "outcome_unknown", 1},
		{`tool "drop" { risk = "execute" }`, "outcome_unknown", 1},
		{`tool "dr*" { risk = "read" }`, "unavailable", 2},
		{`tool "drop" { idempotent = true }`, "unavailable", 2},
	} {
		m, modernServer := remote(t, "m", "/mcp", fake.Options{Modern: true}, test.settings)
		l, legacyServer := remote(t, "l", "/mcp", fake.Options{}, test.settings)
		g := serve(t, everyone, modernServer, legacyServer, local("p", fake.Options{}, test.settings))
		c := g.client(t, modern, "ana")
		for _, server := range []string{"m", "l", "p"} {
			r := c.call(server+"__drop", "")
			equal(t, server+" "+test.settings, r.denial(), test.code)
			equal(t, "its record", g.audit("--tool", server+"__drop")[0].Get("id").Raw, r.Get("result._meta.gatehouse/denial.audit_id").Raw)
			equal(t, "the next call", c.call(server+"__echo", "").text(), "echo")
		}
		equal(t, "modern sends", m.Count("drop"), test.sends)
		equal(t, "legacy sends", l.Count("drop"), test.sends)
		equal(t, "stdio sends", strings.Count(g.run("logs", "p"), "giving up"), test.sends)
	}
}

func TestAWriteAfterTheServerClosedAnIdleConnectionGoesThrough(t *testing.T) {
	t.Parallel()
	f := fake.New(fake.Options{Modern: true})
	s := listen(t, f)
	c := serve(t, everyone, serverBlock("s", `url = "`+s.URL+`/mcp"`)).client(t, modern, "ana")
	for range 5 {
		equal(t, "result", c.call("s__set", "").text(), "set")
		s.CloseClientConnections()
	}
	equal(t, "calls at the server", f.Count("set"), 5)
}

func TestTimeoutsAreRenewedByProgress(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, allUpstreams(t, fake.Options{}, `tool "sleep" { timeout = "1500ms" }`))
	c := g.client(t, modern, "ana")
	var calls sync.WaitGroup
	for _, server := range upstreams {
		calls.Go(func() {
			equal(t, server, c.call(server+"__sleep", `{"ms":50,"steps":50}`, `"progressToken":1`).text(), "slept")
		})
		calls.Go(func() {
			r := c.call(server+"__sleep", `{"ms":600000}`)
			equal(t, server, r.denial(), "timeout")
			contains(t, r.text(), "1.5s", "may have taken effect")
		})
	}
	calls.Wait()
	for _, server := range upstreams {
		eventually(t, server+" is told", func() bool { return c.call(server+"__count", `{"of":"cancelled"}`).text() == "1" })
	}
}

func TestARedirectIsFollowedOnlyWithinItsOrigin(t *testing.T) {
	t.Parallel()
	other := fake.New(fake.Options{Modern: true})
	_, near := remote(t, "near", "/moved?to=/mcp", fake.Options{Modern: true})
	_, far := remote(t, "far", "/moved?to="+listen(t, other).URL+"/mcp", fake.Options{Modern: true}, `headers = { Authorization = "secret" }`)
	g := serve(t, everyone, near, far)
	c := g.client(t, modern, "ana")
	equal(t, "near", c.call("near__echo", "").text(), "echo")
	equal(t, "far", c.call("far__echo", "").denial(), "unavailable")
	equal(t, "requests to the other origin", other.Count("server/discover"), 0)
	contains(t, g.run("status"), "another origin")
}

func TestServersBehindTLS(t *testing.T) {
	t.Parallel()
	var config []string
	fakes := map[string]*fake.Server{}
	g := newGateway(t)
	for _, name := range []string{"modern-h1", "modern-h2", "legacy-h1", "legacy-h2"} {
		fakes[name] = fake.New(fake.Options{Modern: strings.HasPrefix(name, "modern")})
		s := httptest.NewUnstartedServer(fakes[name])
		s.EnableHTTP2 = strings.HasSuffix(name, "h2")
		s.StartTLS()
		t.Cleanup(func() { _ = s.Config.Close() })
		writeFile(t, filepath.Join(g.home, "ca.pem"), certificatePEM(s))
		config = append(config, serverBlock(name, fmt.Sprintf("url = %q", s.URL+"/mcp"), `tool "sleep" { timeout = "1s" }`))
	}
	g.configure(append(config, everyone)...)
	g.start()
	equal(t, "an unknown certificate", g.client(t, modern, "ana").call("modern-h1__echo", "").denial(), "unavailable")
	g.stop()

	g.env = append(g.env, "SSL_CERT_FILE="+filepath.Join(g.home, "ca.pem"))
	g.start()
	c := g.client(t, legacy, "ana", can(canAnswerAll))
	for name, f := range fakes {
		eventually(t, name+" is listed", func() bool { return strings.Contains(c.tools(), name+"__ask") })
		contains(t, c.call(name+"__ask", `{"method":"elicitation/create"}`).text(), "Ana")
		equal(t, name, c.call(name+"__drop", "").denial(), "outcome_unknown")
		equal(t, name+": sends", f.Count("drop"), 1)
		equal(t, name, c.call(name+"__sleep", `{"ms":600000}`).denial(), "timeout")
		eventually(t, name+" is told", func() bool { return f.Count("cancelled") == 1 })
	}
}

func certificatePEM(s *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
}

func TestACallTriesAServerThatNeverAnswered(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	f := fake.New(fake.Options{Modern: true})
	web := listen(t, meddle(f, func(w http.ResponseWriter, _ gjson.Result) bool {
		if !up.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return true
		}
		return false
	}))
	c := serve(t, everyone, serverBlock("s", `url = "`+web.URL+`/mcp"`)).client(t, modern, "ana")
	equal(t, "while it is down", c.call("s__echo", "").denial(), "unavailable")
	up.Store(true)
	c.call("s__echo", "") // it may join an attempt that began too early
	equal(t, "once it is up", c.call("s__echo", "").text(), "echo")
}

func TestToolsAreServedWhileAnotherListHangs(t *testing.T) {
	t.Parallel()
	web := listen(t, meddle(fake.New(fake.Options{}), func(_ http.ResponseWriter, m gjson.Result) bool {
		if m.Get("method").String() == "resources/list" {
			<-t.Context().Done()
		}
		return false
	}))
	c := serve(t, everyone, serverBlock("s", `url = "`+web.URL+`/mcp"`, `start_timeout = "1h"`)).client(t, modern, "ana")
	equal(t, "a call", c.call("s__echo", "").text(), "echo")
}
