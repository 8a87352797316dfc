//go:build peers

package e2e

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"gatehouse/e2e/fake"
)

const conformance = "peers/node_modules/.bin/conformance"

// relay adds the key that the suite cannot send, and changes nothing else.
func (g *gateway) relay() string {
	target := must(url.Parse(g.url))
	return listen(g.t, &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host
			r.Out.Header.Set("Authorization", "Bearer "+keyOf("ana"))
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}).URL
}

// scored returns the server scenarios that a revision requires.
func scored(revision string) []string {
	text := string(must(os.ReadFile("peers/node_modules/@modelcontextprotocol/conformance/requirements/" + revision + ".yaml")))
	return strings.Fields(strings.ReplaceAll(regexp.MustCompile(`\nserver:\n((?:  - .+\n)+)`).FindStringSubmatch(text)[1], "- ", ""))
}

func passed(t *testing.T, report, scenario string) {
	t.Helper()
	if !regexp.MustCompile(`✓ ` + scenario + `: [1-9]\d* passed, 0 failed`).MatchString(report) {
		t.Errorf("%s did not pass", scenario)
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		revision, stateless string
		scenarios           int
	}{{"2025-11-25", "false", 30}, {"2026-07-28", "true", 37}} {
		t.Run(test.revision, func(t *testing.T) {
			addr := freePort()
			upstream := exec.Command(goServer, "-http", addr, "-stateless="+test.stateless)
			if err := upstream.Start(); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = upstream.Process.Kill(); _ = upstream.Wait() })
			g := serve(t, everyone, `drain = "1ms"`, serverBlock("s", `url = "http://`+addr+`/mcp"`, "sampling = true", "roots = true"))
			eventually(t, "the upstream is up", func() bool { return strings.Contains(g.run("status"), test.revision) })

			report := output(t, conformance, "server", "--url", g.relay()+"/mcp/s", "--requirements", test.revision)
			equal(t, "scored scenarios", len(scored(test.revision)), test.scenarios)
			for _, scenario := range scored(test.revision) {
				passed(t, report, scenario)
			}
			if t.Failed() {
				t.Log(report)
			}
		})
	}
}

// The task scenarios are not scored, and the reference server lacks their tools.
// Left out is tasks-required-task-error: for a client that takes no tasks, the
// gateway waits for the task where a server would refuse the call.
func TestTaskConformance(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, `drain = "1ms"`, local("modern", fake.Options{Modern: true}), local("legacy", fake.Options{}))
	relay := g.relay()
	both := []string{"lifecycle", "capability-negotiation", "wire-fields", "request-state-removal", "request-headers", "dispatch-and-envelope"}
	for server, scenarios := range map[string][]string{"legacy": both, "modern": append(both, "mrtr-input", "mrtr-composition")} {
		for _, scenario := range scenarios {
			t.Run(server+"/"+scenario, func(t *testing.T) {
				report := output(t, conformance, "server", "--url", relay+"/mcp/"+server, "--scenario", "tasks-"+scenario, "--spec-version", "2026-07-28", "--force")
				if !regexp.MustCompile(`Passed: [1-9]\d*/\d+, 0 failed`).MatchString(report) {
					t.Error(report)
				}
			})
		}
	}
}

func freePort() string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	return l.Addr().String()
}
