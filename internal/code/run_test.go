//go:build peers

package code

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"gatehouse/internal/mcp"
	"gatehouse/internal/sandbox"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	m.Run()
}

func tools(_ context.Context, name string, arguments mcp.Raw) (mcp.Object, error) {
	switch name {
	case "echo":
		return mcp.AsObject(fmt.Appendf(nil, `{"content":[],"structuredContent":%s}`, []byte(arguments))), nil
	case "fail":
		return mcp.AsObject(mcp.Raw(`{"content":[{"type":"text","text":"no such order"}],"isError":true}`)), nil
	}
	return nil, errors.New("forbidden")
}

func newRunner(t testing.TB, s Settings) *Runner {
	if s.Timeout == 0 {
		s.Timeout = time.Minute
	}
	r := NewRunner(s)
	t.Cleanup(r.Close)
	return r
}

func run(t testing.TB, r *Runner, language, source, input string) Outcome {
	t.Helper()
	o, err := r.Run(t.Context(), Request{Language: language, Source: source, Input: mcp.Raw(input), Call: tools})
	if err != nil {
		t.Error(err)
	}
	return o
}

type example struct {
	source, input, stdout string
	exit                  int
	stderr                string // parts, split by |
}

func check(t *testing.T, r *Runner, language string, examples []example) {
	for _, e := range examples {
		o := run(t, r, language, e.source, e.input)
		ok := strings.TrimSpace(o.Stdout) == e.stdout && o.ExitCode == e.exit && !o.TimedOut && (e.stderr != "" || o.Stderr == "")
		for part := range strings.SplitSeq(e.stderr, "|") {
			ok = ok && strings.Contains(o.Stderr, part)
		}
		for _, harness := range []string{"<string>", "[eval]", "node:internal", "prelude"} {
			ok = ok && !strings.Contains(o.Stderr, harness)
		}
		if !ok {
			t.Errorf("%s\ngot %.2000v", e.source, fmt.Sprintf("%+v", o))
		}
	}
}

const big = "12345678901234567890123"

func TestPython(t *testing.T) {
	check(t, newRunner(t, Settings{}), "python", []example{
		{source: `print(input, __name__, "é")`, stdout: "None __main__ é"},
		{source: `print(call("echo", input, k=1)["structuredContent"])`, input: `{"n":` + big + `}`, stdout: "{'n': " + big + ", 'k': 1}"},
		{source: "import sys\nprint(len(input), input(), sys.stdin.read())", input: `"a\nb"`, stdout: "3 a b"},
		{source: `print(len(call("echo", {"s": input})["structuredContent"]["s"]))`, input: `"` + strings.Repeat("x", 1<<20) + `"`, stdout: "1048576"},
		{source: "input()", input: "[1]", exit: 1, stderr: "input is a variable"},
		{source: "def f():\n  call('fail')\nf()", exit: 1, stderr: `"main.py", line 2|call('fail')|ToolError: no such order`},
		{source: "try: call('fail')\nexcept ToolError as e: print(e.result['isError'])", stdout: "True"},
		{source: "try: call('other')\nexcept ToolError: 1/0", exit: 1, stderr: "ToolError: forbidden|ZeroDivisionError"},
		{source: "\nx = = 1", exit: 1, stderr: "line 2|SyntaxError"},
		{source: "print('a', end='')\nexit(3)", stdout: "a", exit: 3},
		{source: "import dataclasses, pickle\n@dataclasses.dataclass\nclass P: x: int\nprint(pickle.loads(pickle.dumps(P(1))))", stdout: "P(x=1)"},
		{source: "import asyncio, decimal, hashlib, sqlite3, tempfile, zlib\ntempfile.TemporaryFile().write(b'x')\nasyncio.run(asyncio.sleep(0))"},
		{source: "from concurrent.futures import ThreadPoolExecutor as T\nprint(sum(T(4).map(lambda i: call('echo', i=i)['structuredContent']['i'], range(50))))", stdout: "1225"},
	})
}

func TestJavaScript(t *testing.T) {
	check(t, newRunner(t, Settings{}), "javascript", []example{
		{source: `x = "é"; console.log(input, x, require.main === module)`, stdout: "null é true"},
		{source: `console.log(...call("echo", input).structuredContent.a)`, input: `{"a":[` + big + `,"\"` + big + `",0.12345678901234567]}`, stdout: big + `n "` + big + " 0.12345678901234566"},
		{source: `console.log(JSON.stringify(input).replaceAll('"', ""))`, input: big, stdout: big},
		{source: `const input = require("fs").readFileSync(0, "utf8"); console.log(input)`, input: `"a"`, stdout: "a"},
		{source: `console.log(call("echo", {s: input}).structuredContent.s.length)`, input: `"` + strings.Repeat("1", 1<<20) + `"`, stdout: "1048576"},
		{source: "import path from 'node:path'\nconst r = await call('echo', {a: 1})\nconsole.log(r.structuredContent.a, path === require('path'))", stdout: "1 true"},
		{source: "await (async () => console.log(1))()", stdout: "1"},
		{source: "import('node:os').then(os => console.log(typeof os.EOL))", stdout: "string"},
		{source: "\ncall('fail')", exit: 1, stderr: "ToolError: no such order|main.cjs:2"},
		{source: "\n\nawait call('other')", exit: 1, stderr: "ToolError: forbidden|main.mjs:3"},
		{source: "try { call('fail') } catch (e) { console.log(e instanceof ToolError, e.result.isError) }", stdout: "true true"},
		{source: "\nsetTimeout(async () => null.x)", exit: 1, stderr: "TypeError|main.cjs:2"},
		{source: "\nlet x = = 1", exit: 1, stderr: "main.mjs:2|SyntaxError"},
		{source: "\nJSON.parse('{')", exit: 1, stderr: "main.cjs:2|SyntaxError"},
		{source: "console.log('x'.repeat(200000)); process.exit(3)", stdout: strings.Repeat("x", 200000), exit: 3},
	})
}

func TestCallsWorkUnderEveryIsolation(t *testing.T) {
	isolations := []sandbox.Isolation{sandbox.None}
	if runtime.GOOS == "linux" {
		isolations = append(isolations, sandbox.Landlock)
	}
	if sandbox.HasGVisor() {
		isolations = append(isolations, sandbox.GVisor)
	}
	for _, isolation := range isolations {
		t.Run(string(isolation), func(t *testing.T) {
			r, input := newRunner(t, Settings{Isolation: isolation}), `{"s":"`+strings.Repeat("x", 3<<20)+`"}`
			check(t, r, "python", []example{{source: `print(len(call("echo", input)["structuredContent"]["s"]))`, input: input, stdout: "3145728"}})
			check(t, r, "javascript", []example{{source: `console.log(call("echo", input).structuredContent.s.length)`, input: input, stdout: "3145728"}})
		})
	}
}

func TestPackagesCanBeImported(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"lib.py": "x = 7", "node_modules/lib/index.js": "exports.x = 7"} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	r := newRunner(t, Settings{PythonPackages: dir, NodePackages: dir, Hidden: []string{filepath.Dir(dir)}})
	check(t, r, "python", []example{{source: "import lib\nprint(lib.x)", stdout: "7"}})
	check(t, r, "javascript", []example{{source: "import {x} from 'lib'\nconsole.log(x, require('lib').x)", stdout: "7 7"}})
}

func TestNoSandboxIsUsedTwice(t *testing.T) {
	r := newRunner(t, Settings{})
	var runs sync.WaitGroup
	for range 2 * cap(r.slots) {
		runs.Go(func() { check(t, r, "python", []example{{source: "open('/tmp/mark', 'x')"}}) })
	}
	runs.Wait()
	for _, spare := range r.pools["python"].waiting {
		spare.kill()
		<-spare.gone
	}
	check(t, r, "python", []example{{source: "print('after dead spares')", stdout: "after dead spares"}})
}

func TestLimits(t *testing.T) {
	r := newRunner(t, Settings{Memory: 96 << 20})
	if o := run(t, r, "python", "for _ in range(5000): print('x' * 999)\nprint('end')", ""); !o.Truncated || o.ExitCode != 0 || !strings.HasSuffix(o.Stdout, "end\n") {
		t.Errorf("much output: %d bytes, exit %d", len(o.Stdout), o.ExitCode)
	}
	if o := run(t, r, "python", "import time\nx = b'x' * (300 << 20)\ntime.sleep(20)", ""); o.ExitCode == 0 || o.TimedOut || len(o.Denials) == 0 {
		t.Errorf("much memory: %+v", o)
	}
	if o := run(t, r, "python", "import subprocess\nsubprocess.run(['/bin/sh', '-c', 'echo shell'])", ""); o.ExitCode == 0 || o.Stdout != "" {
		t.Errorf("a shell: %+v", o)
	}
	if o := run(t, newRunner(t, Settings{Timeout: 200 * time.Millisecond}), "python", "import os, time\nos.closerange(0, 5)\ntime.sleep(60)", ""); !o.TimedOut || o.ExitCode == 0 {
		t.Errorf("much time: %+v", o)
	}
}

func TestEndingARunEndsItsCall(t *testing.T) {
	for _, how := range []string{"cancel", "close"} {
		r := newRunner(t, Settings{})
		ctx, cancel := context.WithCancel(t.Context())
		o, err := r.Run(ctx, Request{Language: "python", Source: "print('before')\ncall('wait')", Call: func(ctx context.Context, _ string, _ mcp.Raw) (mcp.Object, error) {
			go map[string]func(){"cancel": cancel, "close": r.Close}[how]()
			<-ctx.Done()
			return nil, ctx.Err()
		}})
		cancel()
		if err == nil || o.TimedOut || o.Stdout != "before\n" {
			t.Errorf("%s: %+v, %v", how, o, err)
		}
	}
}

func BenchmarkPrintOne(b *testing.B) {
	// The interpreter itself, as a version manager's shim would flatter the sandbox.
	python, err := exec.Command("python3", "-c", "import sys; print(end=sys.executable)").Output()
	if err != nil {
		b.Fatal(err)
	}
	r := newRunner(b, Settings{})
	sandboxed := func() { run(b, r, "python", "print(1)", "") }
	for _, c := range []struct {
		name  string
		pause time.Duration
		once  func()
	}{
		{"bare", 0, func() { _, _ = exec.Command(string(python), "-c", "print(1)").Output() }},
		{"back-to-back", 0, sandboxed},
		{"spaced", 100 * time.Millisecond, sandboxed},
	} {
		b.Run(c.name, func(b *testing.B) {
			var busy time.Duration
			for b.Loop() {
				time.Sleep(c.pause)
				start := time.Now()
				c.once()
				busy += time.Since(start)
			}
			b.ReportMetric(float64(busy)/float64(b.N), "ns/op")
		})
	}
}
