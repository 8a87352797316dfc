//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// suggested returns the lines that status offers for a server's sandbox block.
func (g *gateway) suggested(server string) string {
	_, lines, _ := strings.Cut(g.run("status", server), "in its sandbox block:\n")
	lines, _, _ = strings.Cut(lines, "\n\n")
	return lines
}

func TestSandboxDenialsAreSeenAndTheSuggestedLinesAllowThem(t *testing.T) {
	t.Parallel()
	port := portOf(listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "the page") })).URL)
	kept, given := filepath.Join(t.TempDir(), "kept.txt"), t.TempDir()
	writeFile(t, kept, "the file")
	g := serve(t, everyone, errandServer("s", `network = ["old.localhost:`+port+`"]`, fmt.Sprintf("read = [%q]", given)))
	ana := g.client(t, modern, "ana")
	blockedHost(t, ana.errand("s__get", "http://new.localhost:"+port), "new.localhost")
	blockedHost(t, ana.errand("s__get", "http://localhost:"+port), "localhost")
	failedAs(t, ana.errand("s__read", kept), "sandbox_denied", "outside the sandbox")
	failedAs(t, ana.errand("s__write", given+"/new"), "sandbox_denied", "read-only")
	failedAs(t, ana.errand("s__read", given+"/absent"), "")
	contains(t, g.run("audit", "list", "--json"), `"sandbox/network"`, "new.localhost", "localhost:"+port, `"sandbox/file"`)
	contains(t, g.run("status"), "gatehouse status s")

	g.reload(everyone, errandServer("s", g.suggested("s")))
	for _, host := range []string{"old.localhost", "new.localhost", "localhost"} {
		equal(t, host, ana.errand("s__get", "http://"+host+":"+port).text(), "the page")
	}
	equal(t, "the file", ana.errand("s__read", kept).text(), "the file")
	worked(t, ana.errand("s__write", given+"/new"))
	equal(t, "what is left to suggest", g.suggested("s"), "")
}

func TestSandboxBlamesOnlyWhatACallFailedOn(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, errandServer("s"), errandServer("other"))
	ana := g.client(t, modern, "ana")
	failedAs(t, ana.errand("s__stray", closedPort(t)), "", "no such order")
	contains(t, g.run("status", "s"), "unshare", "not in the sandbox's network list")
	failedAs(t, ana.errand("other__unshare", ""), "sandbox_denied", "unshare")
	eventually(t, "a later call's being blamed too", func() bool { return ana.errand("other__unshare", "").denial() == "sandbox_denied" })
}

func TestSandboxReportsAKillByALimit(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, errandServer("s", `memory = "192MiB"`))
	ana := g.client(t, modern, "ana")
	failedAs(t, ana.errand("s__swell", ""), "sandbox_denied", "memory limit")
	contains(t, g.suggested("s"), `memory = "384MiB"`)
	contains(t, g.run("audit", "list", "--json"), `"sandbox/memory"`)
	eventually(t, "a new process", func() bool { return ana.errand("s__say", "back").text() == "back" })
}

func TestSandboxKeepsAHomeForEachUser(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, errandServer("kept"), errandServer("other"), errandServer("wiped", "ephemeral = true"))
	ana := g.client(t, modern, "ana")
	for _, server := range []string{"kept", "wiped"} {
		worked(t, ana.errand(server+"__write", "$HOME/note"))
		worked(t, ana.errand(server+"__write", "/tmp/scrap-$PROCESS"))
	}
	scrap := ana.errand("kept__say", "/tmp/scrap-$PROCESS").text()
	g.stop()
	g.start()
	ana = g.client(t, modern, "ana")
	equal(t, "after a restart", ana.errand("kept__read", "$HOME/note").text(), "written")
	failedAs(t, ana.errand("kept__read", scrap), "", "no such file")
	failedAs(t, ana.errand("wiped__read", "$HOME/note"), "", "no such file")
	failedAs(t, ana.errand("other__read", "$HOME/note"), "", "no such file")
	failedAs(t, g.client(t, modern, "bob").errand("kept__read", "$HOME/note"), "", "no such file")
}

func TestSandboxHidesTheGatewaysOwnFiles(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	writeFile(t, g.home+"/beside", "beside")
	g.configure(everyone, errandServer("s", fmt.Sprintf("write = [%q]", g.home)), errandServer("open", `isolation = "none"`))
	g.start()
	ana := g.client(t, modern, "ana")
	equal(t, "a file beside them", ana.errand("s__read", g.home+"/beside").text(), "beside")
	for _, path := range []string{g.configPath(), g.dataPath("admin.key")} {
		text := string(must(os.ReadFile(path)))
		worked(t, ana.errand("open__read", path))
		failedAs(t, ana.errand("s__read", path), "sandbox_denied", "own data or config")
		ana.errand("s__write", path)
		equal(t, "after a write", string(must(os.ReadFile(path))), text)
	}
	equal(t, "suggestions", g.suggested("s"), "")
	lacks(t, worked(t, ana.errand("s__env", "")), "PLANTED")
	equal(t, "isolation", gjson.Get(g.run("status", "s", "--json"), "isolation").String(), "native")
	contains(t, g.run("status"), "ISOLATION", "none")
}

func TestSandboxDoctor(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	report := g.run("doctor")
	contains(t, report, "network", "memory", "no shell")
	lacks(t, report, "MISSING")

	withoutRunsc := []string{"PATH=" + t.TempDir()}
	contains(t, g.fails(withoutRunsc, "doctor", "--isolation", "gvisor"), "MISSING", "Install runsc")
	contains(t, g.fails(withoutRunsc, "inspect", "--isolation", "gvisor", "--", self, "errand"), "Install runsc")
}
