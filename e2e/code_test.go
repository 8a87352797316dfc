//go:build peers && linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gatehouse/e2e/fake"
)

func (c *client) runCode(language, source string) reply {
	c.t.Helper()
	return c.call("run_code", fmt.Sprintf(`{"language":%q,"source":%s,"input":{"name":"Ada"}}`, language, quote(source)))
}

func TestCodeCallsOnlyItsCallersTools(t *testing.T) {
	t.Parallel()
	f, block := remote(t, "s", "/mcp", fake.Options{Modern: true})
	g := serve(t, block, member("eve"), roleOf("ana", `
allow "run_code" {}
allow "s__big" {}
allow "s__greet" {
  check { condition = args.name != "Eve" }
}`))
	ana := g.client(t, modern, "ana")
	for language, sources := range map[string][2]string{
		"python": {
			`print(call("s__greet", input)["content"][0]["text"], len(call("s__big", {"bytes": 1000000})["content"][0]["text"]))`,
			"try: call(%s)\nexcept ToolError as e: print('refused:', e)",
		},
		"javascript": {
			`console.log((await call("s__greet", input)).content[0].text, (await call("s__big", {bytes: 1000000})).content[0].text.length)`,
			`try { await call(%s) } catch (e) { console.log(e instanceof ToolError && "refused:", e.message) }`,
		},
	} {
		equal(t, language, ana.runCode(language, sources[0]).text(), "Hello, Ada! 1000000\n")
		for _, forbidden := range []string{`"s__set", {"value": "x"}`, `"s__greet", {"name": "Eve"}`, `"run_code", {"language": "python", "source": "1"}`} {
			contains(t, worked(t, ana.runCode(language, fmt.Sprintf(sources[1], forbidden))), "refused:")
		}
	}
	equal(t, "calls that reached the server", fmt.Sprint(f.Count("greet"), f.Count("set")), "2 0")
	contains(t, g.run("audit", "list", "--json"), `"tool":"s__greet","outcome":"ok"`, `"tool":"s__set","outcome":"forbidden"`)
	lacks(t, g.client(t, modern, "eve").tools(), "run_code")
	lacks(t, g.client(t, modern, "eve").runCode("python", "print(6 * 7, 'ran')").Raw, "42 ran")
}

func TestCodeIsConfined(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone)
	ana := g.client(t, modern, "ana")
	r := ana.runCode("python", `import sys; open("/tmp/left", "w"); print("out"); print("err", file=sys.stderr); sys.exit(3)`)
	failedAs(t, r, "")
	equal(t, "the outcome", r.Get("result.structuredContent").Raw, `{"stdout":"out\n","stderr":"err\n","exit_code":3}`)
	look := fmt.Sprintf(`import os; print([os.path.exists(p) for p in ("/tmp", "/tmp/left", "/bin/sh", %q)])`, g.configPath())
	equal(t, "what the next run finds", ana.runCode("python", look).text(), "[True, False, False, False]\n")
	blockedHost(t, ana.runCode("javascript", `await fetch("`+g.url+`/readyz")`), "localhost")
	failedAs(t, ana.runCode("python", `import subprocess; subprocess.run("true", shell=True)`), "sandbox_denied")
	failedAs(t, ana.runCode("python", `b"x" * (512 << 20)`), "sandbox_denied", "256MiB")
	failedAs(t, ana.runCode("javascript", `Buffer.alloc(512 << 20, 1)`), "sandbox_denied", "256MiB")
	failedAs(t, ana.runCode("python", `import uuid, platform; platform.processor(); 1 / 0`), "", "ZeroDivisionError")
	r = ana.runCode("python", `print("x" * 2000000)`)
	equal(t, "long output is cut", len(worked(t, r)) < 300000, true)
	contains(t, r.Raw, "truncated")

	g.reload(everyone, "code {\ntimeout = \"300ms\"\nmemory = \"64MiB\"\n}")
	failedAs(t, ana.runCode("python", "while True: pass"), "timeout", "300ms")
	failedAs(t, ana.runCode("javascript", "for (;;);"), "timeout")
	g.reload(everyone, `code { memory = "64MiB" }`)
	failedAs(t, ana.runCode("python", `b"x" * (128 << 20)`), "sandbox_denied", "64MiB")
	g.reload(everyone, `code { isolation = "gvisor" }`)
	lacks(t, worked(t, ana.runCode("python", `import os; print(os.uname().release)`)), strings.TrimSpace(output(t, "uname", "-r")))
}

func TestCodeHasItsPackages(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.withRegistries()
	g.configure(everyone, `code { packages = { python = ["six==1.16.0"], javascript = ["is-number@7.0.0"] } }`)
	g.start()
	ana := g.client(t, modern, "ana")
	equal(t, "Python", ana.runCode("python", `import six; print(six.__version__)`).text(), "1.16.0\n")
	equal(t, "JavaScript", ana.runCode("javascript", `console.log(require("is-number")("5"))`).text(), "true\n")
	failedAs(t, ana.runCode("python", `import pip`), "", "ModuleNotFoundError")
}
