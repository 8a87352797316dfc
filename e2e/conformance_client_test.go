//go:build peers && linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// scoredClients returns the client scenarios that a revision requires.
func scoredClients(revision string) []string {
	text := string(must(os.ReadFile("peers/node_modules/@modelcontextprotocol/conformance/requirements/" + revision + ".yaml")))
	return strings.Fields(strings.ReplaceAll(regexp.MustCompile(`\nclient:\n((?:  - .+\n)+)`).FindStringSubmatch(text)[1], "- ", ""))
}

// The suite does not look at whether the user got anywhere, so the test does.
var (
	refusedSignIns = []string{
		"auth/resource-mismatch", "auth/metadata-issuer-mismatch",
		"auth/iss-supported-missing", "auth/iss-wrong-issuer", "auth/iss-unexpected", "auth/iss-normalized",
	}
	withoutCalls = []string{"initialize", "request-metadata", "json-schema-ref-no-deref", "auth/scope-retry-limit"}
)

// TestClientConformance puts the gateway's upstream side under test. Scenarios
// are run one to a process: the suite would start them all at once, and answer
// so slowly that the gateway takes its modern servers for legacy ones.
func TestClientConformance(t *testing.T) {
	t.Parallel()
	driver := filepath.Join(t.TempDir(), "driver")
	output(t, "go", "build", "-o", driver, "gatehouse/e2e/driver")
	for revision, count := range map[string]int{"2025-11-25": 18, "2026-07-28": 32} {
		scenarios := scoredClients(revision)
		equal(t, "scored scenarios", len(scenarios), count)
		for _, scenario := range append(scenarios, "auth/client-credentials-basic", "auth/client-credentials-jwt") {
			t.Run(revision+"/"+scenario, func(t *testing.T) {
				t.Parallel()
				runClientScenario(t, driver, revision, scenario)
			})
		}
	}
}

// The suite's servers listen on every interface, so it runs in a network that has only loopback.
func runClientScenario(t *testing.T, driver, revision, scenario string) {
	results := t.TempDir()
	report, err := exec.CommandContext(t.Context(), "unshare", "-Urn", "sh", "-c", `ip link set lo up && exec "$@"`, "sh",
		conformance, "client", "--command", driver+" "+binary, "--scenario", scenario, "--spec-version", revision, "--force", "-o", results,
	).CombinedOutput()
	if err != nil || !regexp.MustCompile(`Passed: [1-9]\d*/\d+, 0 failed, 0 warnings`).Match(report) {
		t.Errorf("it did not pass: %v\n%s", err, report)
	}
	saved := func(name string) string {
		paths := must(filepath.Glob(filepath.Join(results, scenario+"-*", name)))
		if len(paths) != 1 {
			t.Fatalf("the suite saved %d of %s", len(paths), name)
		}
		return string(must(os.ReadFile(paths[0])))
	}
	switch story := saved("stdout.txt"); {
	case slices.Contains(refusedSignIns, scenario):
		contains(t, story, "Nothing was connected")
		lacks(t, story, "called s__")
	case !slices.Contains(withoutCalls, scenario):
		contains(t, story, "called s__")
	}
	if lacks(t, saved("stderr.txt"), "panic", "DATA RACE"); t.Failed() {
		t.Log(saved("stdout.txt"), saved("stderr.txt"))
	}
}
