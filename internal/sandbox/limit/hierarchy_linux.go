package limit

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"gatehouse/internal/process"
)

var controllers = []string{"memory", "pids", "cpu"}

// prefix starts the name of each cgroup that is made here. The gateway's pid follows.
const prefix = "gatehouse-"

// hierarchy says under which cgroup a sandbox's is made, for each controller
// that the gateway is granted. That is always the gateway's own, so that
// whatever limits the gateway limits its sandboxes too.
type hierarchy struct {
	parents map[string]string
	unified bool
}

var granted = sync.OnceValue(func() hierarchy {
	h := discover(read("/proc/self/cgroup"), read("/proc/self/mountinfo"))
	for _, parent := range h.parents {
		sweep(parent)
	}
	return h
})

func discover(membership, mountinfo string) hierarchy {
	h := hierarchy{parents: map[string]string{}}
	unified := ""
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		if fields[1] == "" {
			unified = locate(mountinfo, "cgroup2", "", fields[2])
		}
		for name := range strings.SplitSeq(fields[1], ",") {
			if !slices.Contains(controllers, name) {
				continue
			}
			if dir := locate(mountinfo, "cgroup", name, fields[2]); dir != "" && unix.Access(dir, unix.W_OK) == nil {
				h.parents[name] = dir
			}
		}
	}
	if len(h.parents) == 0 && unified != "" && unix.Access(unified, unix.W_OK) == nil {
		h.unified = true
		for _, name := range delegate(unified) {
			h.parents[name] = unified
		}
	}
	return h
}

// locate returns the folder of a cgroup, given the mounts of this process.
func locate(mountinfo, kind, controller, cgroup string) string {
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		mount, fs := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(fs) < 3 || fs[0] != kind || controller != "" && !slices.Contains(strings.Split(fs[2], ","), controller) {
			continue
		}
		if rest, err := filepath.Rel(mount[3], cgroup); err == nil && filepath.IsLocal(rest) {
			return filepath.Join(mount[4], rest)
		}
	}
	return ""
}

// delegate turns on the controllers for the children of a v2 cgroup, and
// returns those that are on. Only a cgroup without processes may have such
// children, so a gateway that has one to itself first moves down into a leaf.
func delegate(dir string) (enabled []string) {
	control := filepath.Join(dir, "cgroup.subtree_control")
	members := strings.Fields(read(filepath.Join(dir, "cgroup.procs")))
	ours := append(descendants(process.Family(), os.Getpid()), os.Getpid())
	if !slices.ContainsFunc(members, func(member string) bool {
		pid, _ := strconv.Atoi(member)
		return !slices.Contains(ours, pid)
	}) {
		leaf := filepath.Join(dir, "gateway")
		_ = os.Mkdir(leaf, 0o755)
		for _, member := range members {
			_ = write(leaf, "cgroup.procs", member)
		}
		for _, name := range controllers {
			_ = write(dir, "cgroup.subtree_control", "+"+name)
		}
	}
	for name := range strings.FieldsSeq(read(control)) {
		if slices.Contains(controllers, name) {
			enabled = append(enabled, name)
		}
	}
	return enabled
}

// sweep removes the cgroups of gateways that were killed. One that is in use cannot be removed.
func sweep(parent string) {
	stale, _ := filepath.Glob(filepath.Join(parent, prefix+"*"))
	for _, dir := range stale {
		owner, _, _ := strings.Cut(strings.TrimPrefix(filepath.Base(dir), prefix), "-")
		if pid, err := strconv.Atoi(owner); err == nil && pid > 0 && unix.Kill(pid, 0) == unix.ESRCH {
			_ = unix.Rmdir(dir)
		}
	}
}

func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}
