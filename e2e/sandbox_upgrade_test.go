//go:build peers && linux

package e2e

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// versionServer answers every call with its package's version, and whether it reaches the registry.
const versionServer = `#!/usr/bin/env node
require("readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method } = JSON.parse(line);
  const reach = () => fetch(process.env.npm_config_registry).then(() => "online", () => "offline");
  const result = {
    initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "demo", version: "1" } },
    "tools/list": { tools: [{ name: "version", inputSchema: { type: "object" } }] },
    "tools/call": method === "tools/call" && { content: [{ type: "text", text: require("./package.json").version + " " + await reach() }] },
  }[method];
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "no" } }) }));
});`

func TestSandboxHoldsAPackageUntilItIsUpgraded(t *testing.T) {
	t.Parallel()
	var newest, requests atomic.Int32
	newest.Store(1)
	registry := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		version := fmt.Sprint(newest.Load(), ".0.0")
		manifest := fmt.Sprintf(`{"name":"demo","version":%q,"bin":{"demo":"cli.js"},"dist":{"tarball":"http://%s/demo.tgz"}}`, version, r.Host)
		if !strings.HasSuffix(r.URL.Path, ".tgz") {
			_, _ = fmt.Fprintf(w, `{"name":"demo","dist-tags":{"latest":%q},"versions":{%[1]q:%s}}`, version, manifest)
			return
		}
		zipped := gzip.NewWriter(w)
		archive := tar.NewWriter(zipped)
		for name, text := range map[string]string{"package.json": manifest, "cli.js": versionServer} {
			_ = archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o755, Size: int64(len(text))})
			_, _ = archive.Write([]byte(text))
		}
		_, _ = archive.Close(), zipped.Close()
	}))
	g := serve(t, everyone, errandServer("plain"),
		serverBlock("s", `command = ["npx", "-y", "demo@latest"]`, fmt.Sprintf("env = { npm_config_registry = %q }", registry.URL)))
	version := func() string { return g.client(t, modern, "ana").call("s__version", "").text() }
	g.awaitInstall()
	equal(t, "at first", version(), "1.0.0 offline")

	newest.Store(2)
	requests.Store(0)
	g.stop()
	g.start()
	equal(t, "after a release and a restart", version(), "1.0.0 offline")
	equal(t, "requests to the registry", requests.Load(), 0)

	contains(t, g.run("upgrade", "s"), "now at 2.0.0")
	equal(t, "after an upgrade", version(), "2.0.0 offline")
	contains(t, g.run("upgrade", "s"), "still at 2.0.0")
	contains(t, g.fails(nil, "upgrade", "plain"), "npx or uvx")
	must(0, registry.Config.Close())
	equal(t, "with the registry gone", version(), "2.0.0 offline")
}
