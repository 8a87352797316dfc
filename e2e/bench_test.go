//go:build peers && linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// The benchmark must keep working. What it measures is not judged here.
func TestTheBenchmarkRuns(t *testing.T) {
	t.Parallel()
	echo := freePort()
	out := output(t, "go", "run", "gatehouse/bench", "-gatehouse", binary, "-rounds", "1", "-duration", "20ms", "-conns", "4", "-mixed-text", "-elicitation", "-json",
		"-echo", echo, "-url", "http://"+echo+"/modern,name=other,era=modern")
	for line := range strings.Lines(out) {
		equal(t, "has calls: "+line, gjson.Get(line, "calls_per_second").Float() > 0, true)
	}
	equal(t, "rows", strings.Count(out, "\n"), 2*2*6+2)
	contains(t, out, "nginx", "gatehouse, stdio, write", "other")
	contains(t, output(t, "go", "run", "gatehouse/bench", "-gatehouse", binary, "-rounds", "1", "-duration", "20ms", "-conns", "4", "-policy"), "guarded")
}

func TestTheSandboxBenchmarkRuns(t *testing.T) {
	t.Parallel()
	out := output(t, "go", "run", "gatehouse/bench", "-gatehouse", binary, "-rounds", "1", "-duration", "20ms", "-conns", "4", "-sandbox", "-json")
	for line := range strings.Lines(out) {
		equal(t, "has figures: "+line, gjson.Get(line, "ratio").Float() > 0, true)
	}
	contains(t, out, "fresh process", "calls/s", "print(1)", "egress up", "egress down")
}

func TestTheTenantsBenchmarkRuns(t *testing.T) {
	t.Parallel()
	out := output(t, "go", "run", "gatehouse/bench", "-gatehouse", binary, "-rounds", "1", "-duration", "20ms", "-conns", "4", "-tenants", "-tenant-count", "5", "-json")
	equal(t, "rows", strings.Count(out, "\n"), 4+4+1+2)
	contains(t, out, "5 tenants, 50 keys", "5 tenants, 50 JWTs", "apply under load")
}

func TestTheContextBenchmarkRuns(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	const tools = `[{"name":"forecast","description":"Gets the weather.","inputSchema":{"type":"object"},"annotations":null}]`
	for name, text := range map[string]string{
		"livemcp/tools.json":  `{"north pole":` + tools + `,"south pole":` + tools + `,"equator":` + tools + `}`,
		"toole/queries.jsonl": `{"query":"What is the weather?"}`,
	} {
		path := filepath.Join(data, name)
		equal(t, "mkdir", os.MkdirAll(filepath.Dir(path), 0o700), nil)
		equal(t, "write", os.WriteFile(path, []byte(text), 0o600), nil)
	}
	out := output(t, "go", "run", "gatehouse/bench", "-gatehouse", binary, "-rounds", "1", "-duration", "20ms", "-context", data, "-json")
	contains(t, out, "3 tools, search", "10000 tools, listed", `"% with hits":100`)
}
