//go:build peers && linux

package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/internal/sandbox/program"
)

// errandImage imports an image that holds only the errand server and a file of its own.
func errandImage(t *testing.T) string {
	files := map[string][]byte{"/opt/server": must(os.ReadFile(self)), "/opt/note": []byte("from the image")}
	for _, library := range program.Libraries(self) {
		files[library] = must(os.ReadFile(library))
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, data := range files {
		must(0, w.WriteHeader(&tar.Header{Name: name[1:], Mode: 0o755, Size: int64(len(data))}))
		must(w.Write(data))
	}
	must(0, w.Close())
	name := fmt.Sprint("localhost/gatehouse-e2e:", os.Getpid())
	cmd := exec.Command("podman", "import", "--quiet", `--change=ENTRYPOINT ["/opt/server"]`, `--change=CMD ["errand"]`, "-", name)
	cmd.Stdin = &archive
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("podman import: %v\n%s", err, out)
	}
	t.Cleanup(func() { _ = exec.Command("podman", "--runtime=runc", "rmi", "--force", name).Run() })
	return name
}

func TestSandboxUnderGVisorAndInAnImage(t *testing.T) {
	t.Parallel()
	port := portOf(listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "the page") })).URL)
	given, kept := t.TempDir(), t.TempDir()+"/kept"
	writeFile(t, kept, "kept")
	box := sandboxBlock(fmt.Sprintf("write = [%q]", given), `network = ["localhost:`+port+`"]`)
	command, executes := fmt.Sprintf(`command = [%q, "errand"]`, self), `tool "say" { risk = "execute" }`
	image := errandImage(t)
	g := newGateway(t)
	g.env = append(g.env, "HOME="+os.Getenv("HOME")) // where podman keeps a user's images
	g.configure(everyone, serverBlock("image", fmt.Sprintf("image = %q", image), box),
		serverBlock("shell", command, executes, box), serverBlock("chosen", command, executes, `isolation = "native"`))
	g.start()
	ana := g.client(t, modern, "ana")
	for _, server := range []string{"image", "shell"} {
		worked(t, ana.errand(server+"__write", given+"/"+server))
		equal(t, "on the host", string(must(os.ReadFile(given+"/"+server))), "written")
		equal(t, "a declared host", ana.errand(server+"__get", "http://localhost:"+port).text(), "the page")
		blockedHost(t, ana.errand(server+"__get", "http://other.localhost:"+port), "other.localhost")
		failedAs(t, ana.errand(server+"__read", kept), "sandbox_denied")
	}
	equal(t, "the image's file", ana.errand("image__read", "/opt/note").text(), "from the image")
	for server, want := range map[string]string{"image": "image", "shell": "gvisor", "chosen": "native"} {
		equal(t, server, gjson.Get(g.run("status", server, "--json"), "isolation").String(), want)
	}
	lacks(t, worked(t, ana.errand("shell__read", "/proc/version")), string(must(os.ReadFile("/proc/version"))))
}
