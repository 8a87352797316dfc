package sandbox

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// A confinement is an isolation on a kind of host.
type confinement struct {
	name string
	Spec
}

// confinements are those that need nothing installed. The peers tag adds more.
var confinements = []confinement{
	{"native", Spec{}},
	{"native with Landlock 4 and no cgroups", Spec{maxABI: 4, noCgroups: true}},
	{"native without Landlock", Spec{maxABI: -1}},
	{"landlock", Spec{Isolation: Landlock}},
	{"landlock 4 with no cgroups", Spec{Isolation: Landlock, maxABI: 4, noCgroups: true}},
}

var unconfined = confinement{"unconfined", Spec{Isolation: None}}

// each runs a test under every confinement that keep accepts, and any others.
func each(t *testing.T, keep func(Spec) bool, test func(*testing.T, Spec), others ...confinement) {
	for _, c := range append(others, confinements...) {
		if c.Isolation == None || keep(c.Spec) {
			t.Run(c.name, func(t *testing.T) {
				c.Name, c.Env = "test", map[string]string{"GOMAXPROCS": "1"}
				if c.Image != "" {
					c.Image = testImage(t)
				}
				test(t, c.Spec)
			})
		}
	}
}

// testImage makes sure that the image of the probe exists, and names it.
var testImage func(*testing.T) string

func all(Spec) bool { return true }

// withMounts leaves out the isolation that has no file tree or network of its own.
func withMounts(s Spec) bool { return s.Isolation != Landlock }

func fromHost(s Spec) bool { return s.Image == "" }

func native(s Spec) bool { return s.Isolation == "" && s.Image == "" }

// TestUnprivileged has root run the suite again as an ordinary user, who has no
// cgroups and no uids to give out. For anyone else, the suite has done so already.
func TestUnprivileged(t *testing.T) {
	if os.Geteuid() != 0 {
		return
	}
	t.Parallel()
	const someone = 54321
	dir := newTree(t)
	check(t, os.WriteFile(dir.at("test"), must(os.ReadFile(must(os.Executable()))), 0o755))
	check(t, os.Chown(string(dir), someone, someone))
	cmd := exec.CommandContext(t.Context(), dir.at("test"), "-test.run=^Test(Contain|Tree|Doctor)", "-test.timeout=5m")
	cmd.Dir, cmd.Env = string(dir), []string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + string(dir)}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: someone, Gid: someone}}
	if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "no tests to run") {
		t.Errorf("%v\n%s", err, out)
	}
}
