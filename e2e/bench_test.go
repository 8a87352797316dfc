//go:build peers && linux

package e2e

import (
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
