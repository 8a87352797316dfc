//go:build peers

package sandbox

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"gatehouse/internal/sandbox/probe"
	"gatehouse/internal/sandbox/program"
)

func init() {
	confinements = append(confinements, confinement{"gvisor", Spec{Isolation: GVisor}})
	if os.Geteuid() == 0 { // rootless podman needs subordinate uids, which a made-up user lacks
		confinements = append(confinements, confinement{"image", Spec{Image: "imported on first use"}})
	}
	testImage = func(t *testing.T) string {
		id, err := importImage()
		check(t, err)
		return id
	}
}

// importImage makes an image of the probe and a few of the host's programs.
var importImage = sync.OnceValues(func() (string, error) {
	files := map[string]string{"/opt/probe": probeCommand()[0]}
	for _, name := range []string{"sh", "sleep", "setsid"} {
		files["/bin/"+name] = must(exec.LookPath(name))
	}
	for _, path := range slices.Collect(maps.Values(files)) {
		for _, library := range program.Libraries(path) {
			files[library] = library
		}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, source := range files {
		data := must(os.ReadFile(source))
		_ = w.WriteHeader(&tar.Header{Name: name[1:], Mode: 0o755, Size: int64(len(data))})
		_, _ = w.Write(data)
	}
	if err := w.Close(); err != nil {
		return "", err
	}
	name := fmt.Sprint("localhost/gatehouse-test:", os.Getpid())
	cmd := exec.Command("podman", "import", "--quiet", `--change=ENTRYPOINT ["/opt/probe"]`, `--change=CMD ["`+probe.Name+`"]`, "--change=ENV FROM_IMAGE=yes", "-", name)
	cmd.Stdin = &archive
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("podman import: %w: %s", err, out)
	}
	afterAll = append(afterAll, func() { _ = exec.Command("podman", "--runtime=runc", "rmi", "--force", name).Run() })
	return name, nil
})

func TestImageBringsItsOwnFilesAndSettings(t *testing.T) {
	r := start(t, Spec{Image: testImage(t), Env: map[string]string{"TOKEN": "secret-value"}})
	equal(t, r.can("env", "FROM_IMAGE"), "yes")
	equal(t, r.can("env", "TOKEN"), "secret-value")
	r.can("read", "/bin/sleep")
	r.cannot("read", "/usr/bin/env")
	r.cannot("write", "/opt/new")
	equal(t, marked("secret-value"), 0)
	id := strings.TrimSpace(string(must(exec.Command("podman", "ps", "--quiet", "--filter=ancestor="+testImage(t)).Output())))
	equal(t, id != "", true)
	r.Stop()
	equal(t, string(must(exec.Command("podman", "ps", "--all", "--quiet", "--filter=id="+id).Output())), "")
}

func TestDoctorOfGVisor(t *testing.T) {
	equal(t, HasGVisor(), true)
	for _, c := range Doctor(t.Context(), GVisor) {
		if !c.OK {
			t.Error(c)
		}
	}
}
