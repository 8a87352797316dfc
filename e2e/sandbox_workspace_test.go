//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestSandboxRunsOnceForEachWorkspace(t *testing.T) {
	t.Parallel()
	root, outside := t.TempDir(), t.TempDir()
	a, b := filepath.Join(root, "a"), filepath.Join(root, "b")
	for _, folder := range []string{a, b, outside} {
		writeFile(t, folder+"/name", folder)
	}
	writeFile(t, a+"/docs/page", "the page")
	for _, link := range []string{root + "/link", b + "/docs"} {
		must(0, os.Symlink(outside, link))
	}
	g := serve(t, everyone, fmt.Sprintf("workspaces = [%q]", root),
		serverBlock("s", fmt.Sprintf(`command = [%q, "errand"]`, self), "dir = workspace", sandboxBlock("write = [workspace]")),
		errandServer("docs", `read = ["${workspace}/docs"]`))
	in := func(folder string) *client { return g.client(t, modern, "ana", inFolder(folder)) }

	process := worked(t, in(a).errand("s__say", "$PROCESS"))
	equal(t, "the same folder's process", worked(t, in(a).errand("s__say", "$PROCESS")), process)
	lacks(t, worked(t, in(b).errand("s__say", "$PROCESS")), process)
	equal(t, "its own file", in(b).errand("s__read", "name").text(), b)
	failedAs(t, in(b).errand("s__read", a+"/name"), "sandbox_denied")
	for _, folder := range []string{outside, root + "/link", a + "/../..", ""} {
		failedAs(t, in(folder).errand("s__read", "name"), "unavailable", "workspaces")
	}
	equal(t, "a subfolder", in(a).errand("docs__read", a+"/docs/page").text(), "the page")
	failedAs(t, in(b).errand("docs__read", b+"/docs/name"), "unavailable", "outside the workspace")

	g.home = a // where commands start
	equal(t, "through gatehouse stdio", g.bridge(t, legacy, "ana").do("tools/call", toolCall("s__read", `{"text":"name"}`)).text(), a)
}

func TestSandboxListsAServerThatNeedsARealWorkspace(t *testing.T) {
	t.Parallel()
	project := t.TempDir()
	writeFile(t, project+"/manifest", "the manifest")
	g := serve(t, everyone, fmt.Sprintf("workspaces = [%q]", project),
		serverBlock("s", fmt.Sprintf(`command = [%q, "errand", "${workspace}/manifest"]`, self), sandboxBlock("read = [workspace]")))
	ana := g.client(t, modern, "ana", inFolder(project))
	contains(t, ana.tools(), "s__read")
	equal(t, "a call", ana.errand("s__read", project+"/manifest").text(), "the manifest")
}
