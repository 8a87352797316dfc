//go:build peers

package sandbox

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gatehouse/internal/egress"
)

func inRepository(path string) string { return must(filepath.Abs("../../" + path)) }

var (
	node   = inRepository(".tools/conda/bin/node")
	python = inRepository(".tools/conda/bin/python3")
)

// forPrograms leaves out images, and one of the kernels that differ only in what they refuse.
func forPrograms(s Spec) bool { return s.Image == "" && s.maxABI >= 0 }

// callTool starts a real server, and returns its answer to one call.
func callTool(t *testing.T, spec Spec, tool, arguments string) string {
	r := start(t, spec)
	lines := bufio.NewReader(r.Stdout)
	must(fmt.Fprintln(r.Stdin, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`))
	_, err := lines.ReadString('\n')
	check(t, err)
	must(fmt.Fprintf(r.Stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n"+
		`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":%q,"arguments":%s}}`+"\n", tool, arguments))
	answer, err := lines.ReadString('\n')
	check(t, err)
	if d, ok := r.find("syscall", ""); ok && spec.Isolation != Landlock {
		t.Errorf("ordinary work was refused %v", d)
	}
	return answer
}

func TestRealServers(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(node)+":"+os.Getenv("PATH"))
	each(t, func(s Spec) bool { return forPrograms(s) && s.maxABI == 0 }, func(t *testing.T, spec Spec) {
		d := newTree(t, "file")
		spec.Write = []string{string(d)}
		spec.Command = []string{inRepository("e2e/peers/node_modules/.bin/mcp-server-filesystem"), string(d)}
		contains(t, callTool(t, spec, "write_file", fmt.Sprintf(`{"path":%q,"content":"written"}`, d.at("new"))), "Successfully")
		equal(t, string(must(os.ReadFile(d.at("new")))), "written")

		check(t, exec.Command("git", "init", "--quiet", string(d)).Run())
		spec.Command = []string{inRepository(".tools/python/bin/mcp-server-git")}
		contains(t, callTool(t, spec, "git_status", fmt.Sprintf(`{"repo_path":%q}`, d)), "Untracked files")
	})
}

func TestGitCommits(t *testing.T) {
	each(t, forPrograms, func(t *testing.T, spec Spec) {
		d := newTree(t, "file")
		check(t, exec.Command("git", "init", "--quiet", string(d)).Run())
		spec.Write, spec.Dir = []string{string(d)}, string(d)
		spec.Command = []string{"sh", "-ec", `git config --global user.name A; git config --global user.email a@example.test
			git add .; git commit -qm first; git checkout -qb other; git gc -q`}
		output(t, spec)
		equal(t, string(must(exec.Command("git", "-C", string(d), "log", "--format=%s").Output())), "first\n")
	})
}

func TestScriptsFindTheirProjects(t *testing.T) {
	d := newTree(t, "secret", "js/package.json", "py/pyproject.toml")
	d.put(t, "js/package.json", "{}")
	d.put(t, "js/node_modules/dep/index.js", `module.exports = "from dep"`)
	d.put(t, "js/dist/server.js", `console.log(require("dep"), require("fs").existsSync("`+d.at("secret")+`"), require("child_process").execSync("echo child").toString())`)
	d.put(t, "py/helper.py", `word = "from helper"`)
	d.put(t, "py/server.py", `
import helper, multiprocessing, pty, sqlite3, ssl
if __name__ == "__main__":
    pty.openpty()
    with multiprocessing.get_context("forkserver").Pool(1) as pool: print(helper.word, pool.apply(abs, (-1,)))`)
	each(t, func(s Spec) bool { return native(s) && forPrograms(s) }, func(t *testing.T, spec Spec) {
		spec.Command, spec.Dir = []string{node, "dist/server.js"}, d.at("js")
		equal(t, output(t, spec), "from dep false child")
		for _, interpreter := range []string{python, "python3", "/usr/bin/python3"} {
			spec.Command, spec.Dir = []string{interpreter, d.at("py/server.py")}, ""
			equal(t, output(t, spec), "from helper 1")
		}
	})
}

func TestInterpretersInTheCodeProfile(t *testing.T) {
	const inPython = `
import bz2, ctypes, decimal, hashlib, importlib.util, lzma, os, sqlite3, ssl, subprocess, sys, tempfile, threading, zlib
def fails(f):
    try: f()
    except OSError: return True
worker = threading.Thread(target=tempfile.mkstemp); worker.start(); worker.join()
print(fails(os.fork), fails(lambda: subprocess.run([sys.executable, "-V"])), fails(lambda: os.execv(sys.executable, ["python", "-V"])),
      fails(lambda: open("/bin/sh")), fails(lambda: open(os.__file__, "a")), not importlib.util.find_spec("pip"))`
	const inNode = `
const fs = require("fs"), fails = f => { try { f(); return false } catch { return true } }
fs.promises.writeFile(require("os").tmpdir() + "/x", require("crypto").randomUUID()).then(() => console.log(
  fails(() => require("child_process").execFileSync(process.execPath, ["-v"])), fails(() => fs.readFileSync("/bin/sh")),
  fails(() => fs.readFileSync(process.execPath + "/../../lib/node_modules/npm/package.json")), new Intl.NumberFormat("de").format(1.5)))`
	each(t, func(s Spec) bool { return forPrograms(s) && withMounts(s) }, func(t *testing.T, spec Spec) {
		spec.Code, spec.Memory = true, 256<<20
		interpreters := []string{python, "python3", "/usr/bin/python3"}
		if spec.Isolation == GVisor {
			interpreters = interpreters[:1]
		}
		for _, interpreter := range interpreters {
			spec.Command = []string{interpreter, "-c", inPython}
			equal(t, output(t, spec), "True True True True True True")
		}
		spec.Command = []string{node, "-e", inNode}
		equal(t, output(t, spec), "true true true 1,5")
	})
}

func TestChromium(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `<html><body><script>document.body.textContent = "rendered " + 6*7</script>`)
	}))
	defer site.Close()
	each(t, func(s Spec) bool { return native(s) && forPrograms(s) }, func(t *testing.T, spec Spec) {
		spec.Network.Allow = must(egress.ParseAllowlist([]string{site.Listener.Addr().(*net.TCPAddr).String()}))
		spec.Command = append(strings.Fields("chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run "+
			"--disable-background-networking --disable-component-update --disable-sync --dump-dom"), site.URL)
		contains(t, output(t, spec), "rendered 42")
	})
}
