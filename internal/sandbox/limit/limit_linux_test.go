package limit

import (
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// fakeCgroup is a plain folder with the files that the kernel would put in a cgroup.
func fakeCgroup(t *testing.T, dir string, files map[string]string) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDiscoverV1(t *testing.T) {
	root := t.TempDir()
	fakeCgroup(t, root+"/cpu/inner", nil)
	h := discover("4:memory:/missing\n1:cpu,cpuacct:/outer/inner\n0::/\n",
		"1 1 0:1 / "+root+"/memory rw - cgroup cgroup rw,memory\n1 1 0:2 /outer "+root+"/cpu rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n")
	if h.unified || !maps.Equal(h.parents, map[string]string{"cpu": root + "/cpu/inner"}) {
		t.Errorf("got %+v", h)
	}
}

func TestDiscoverV2MovesOnlyAGatewayThatIsAlone(t *testing.T) {
	self := strconv.Itoa(os.Getpid())
	for members, moves := range map[string]bool{self + "\n": true, self + "\n1\n": false} {
		root := t.TempDir()
		fakeCgroup(t, root+"/unit", map[string]string{"cgroup.procs": members, "cgroup.subtree_control": ""})
		fakeCgroup(t, root+"/unit/gateway", map[string]string{"cgroup.procs": ""})
		discover("0::/unit\n", "1 1 0:1 / "+root+" rw - cgroup2 cgroup2 rw\n")
		if moved := read(root+"/unit/gateway/cgroup.procs") == self; moved != moves || moved == (read(root+"/unit/cgroup.subtree_control") == "") {
			t.Errorf("with members %q, moved: %v", members, moved)
		}
	}
}

func TestV2Limits(t *testing.T) {
	dir := t.TempDir()
	want := map[string]string{"memory.max": "83886080", "memory.swap.max": "0", "memory.oom.group": "1", "pids.max": "48", "cpu.max": "50000 100000"}
	for name := range want {
		fakeCgroup(t, dir, map[string]string{name: ""})
	}
	fakeCgroup(t, dir, map[string]string{"memory.events": "oom 2\noom_kill 1\noom_group_kill 1\n", "pids.events": "max 3\n"})
	g, limits := &Group{dirs: map[string]string{}}, Limits{Memory: 64 << 20, CPUs: 0.5, Processes: 32}
	for _, controller := range controllers {
		g.dirs[controller] = dir
		if err := g.set(controller, limits, true); err != nil {
			t.Fatal(err)
		}
	}
	for name, value := range want {
		if got := read(filepath.Join(dir, name)); got != value {
			t.Errorf("%s: got %q, want %q", name, got, value)
		}
	}
	if g.Held != limits || !g.OutOfMemory() || g.Refusals() != 3 {
		t.Errorf("held %+v, out of memory %v, refusals %d", g.Held, g.OutOfMemory(), g.Refusals())
	}
}

func TestSumTable(t *testing.T) {
	if got := sumTable(" 1 0 999\n10 1 500\n11 10 100\n12 11 20\n13 1 7\n", 10); got != (Usage{120 << 10, 2}) {
		t.Errorf("got %+v", got)
	}
}
