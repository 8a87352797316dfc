package limit

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Group is the cgroups of one sandbox. The zero Group holds no limit.
type Group struct {
	// Held has the limits that the kernel enforces.
	Held Limits
	// Tasks are for cgroup v1: a thread joins by writing "0" to each, and takes
	// what it forks along. Moving one's own thread skips a kernel-wide lock that
	// costs a whole process some 10 ms.
	Tasks []*os.File
	// Dir is for cgroup v2: the sandbox's first process is to be cloned into it.
	Dir *os.File

	dirs map[string]string
	oom  *os.File
}

// InitThreads is what to allow for the sandbox's init where it counts toward the process limit.
const InitThreads = 16

// initMemory is its like for memory.
const initMemory = 16 << 20

// NewGroup makes cgroups for those of the limits that it can. Held says which.
func NewGroup(limits Limits) (*Group, error) { return granted().group(limits) }

func (h hierarchy) group(limits Limits) (*Group, error) {
	g := &Group{dirs: map[string]string{}}
	name := prefix + strconv.Itoa(os.Getpid()) + "-" + rand.Text()[:8]
	for controller, parent := range h.parents {
		if controller == "cpu" && limits.CPUs == 0 {
			continue
		}
		dir := filepath.Join(parent, name)
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			continue // not granted after all
		}
		g.dirs[controller] = dir
		if err := errors.Join(g.set(controller, limits, h.unified), g.open(dir, h.unified)); err != nil {
			g.Remove()
			return nil, fmt.Errorf("set up %s cgroup: %w", controller, err)
		}
	}
	return g, nil
}

func (g *Group) set(controller string, limits Limits, unified bool) error {
	const period = 100_000 // microseconds
	dir := g.dirs[controller]
	switch controller {
	case "pids":
		g.Held.Processes = limits.Processes
		if unified {
			return write(dir, "pids.max", strconv.Itoa(limits.Processes+InitThreads))
		}
		return write(dir, "pids.max", strconv.Itoa(limits.Processes+1)) // the thread that forks
	case "cpu":
		g.Held.CPUs = limits.CPUs
		quota := strconv.Itoa(max(1000, int(limits.CPUs*period)))
		if unified {
			return write(dir, "cpu.max", quota+" "+strconv.Itoa(period))
		}
		// v1 refuses a quota above the parent's, which then is the tighter limit anyway.
		if err := write(dir, "cpu.cfs_quota_us", quota); !errors.Is(err, unix.EINVAL) {
			return err
		}
		return nil
	}
	// The files for swap are missing where the kernel does not account for it.
	g.Held.Memory = limits.Memory
	if unified {
		_ = write(dir, "memory.swap.max", "0")
		return errors.Join(write(dir, "memory.max", strconv.FormatInt(limits.Memory+initMemory, 10)), write(dir, "memory.oom.group", "1"))
	}
	bytes := strconv.FormatInt(limits.Memory, 10)
	err := write(dir, "memory.limit_in_bytes", bytes)
	if write(dir, "memory.memsw.limit_in_bytes", bytes) != nil {
		_ = write(dir, "memory.swappiness", "0")
	}
	return err
}

func (g *Group) open(dir string, unified bool) (err error) {
	if unified {
		if g.Dir == nil {
			g.Dir, err = os.Open(dir)
		}
		return err
	}
	tasks, err := os.OpenFile(filepath.Join(dir, "tasks"), os.O_WRONLY, 0)
	if err == nil {
		g.Tasks = append(g.Tasks, tasks)
	}
	return err
}

// OnOutOfMemory calls kill when the kernel has killed one process for the
// memory limit. cgroup v1 would leave the rest running, half a server.
func (g *Group) OnOutOfMemory(kill func()) {
	if g.Held.Memory == 0 || g.Dir != nil {
		return
	}
	control, err := os.Open(filepath.Join(g.dirs["memory"], "memory.oom_control"))
	if err != nil {
		return
	}
	defer control.Close()
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return
	}
	g.oom = os.NewFile(uintptr(fd), "oom")
	_ = write(g.dirs["memory"], "cgroup.event_control", fmt.Sprint(fd, control.Fd()))
	go func() {
		for {
			if _, err := g.oom.Read(make([]byte, 8)); err != nil {
				return
			}
			time.Sleep(50 * time.Millisecond) // the event comes before the kill
			if g.OutOfMemory() {
				kill()
			}
		}
	}()
}

// OutOfMemory reports whether the memory limit has killed a process.
func (g *Group) OutOfMemory() bool {
	dir, ok := g.dirs["memory"]
	return ok && field(read(dir+"/memory.oom_control")+read(dir+"/memory.events"), "oom_kill ") > 0
}

// Refusals counts the processes and threads that the limit has kept from starting.
func (g *Group) Refusals() int64 {
	if dir, ok := g.dirs["pids"]; ok {
		return field(read(dir+"/pids.events"), "max ")
	}
	return 0
}

// Remove deletes the cgroups, once their processes have ended.
func (g *Group) Remove() {
	for _, file := range append(g.Tasks, g.Dir, g.oom) {
		_ = file.Close()
	}
	for _, dir := range g.dirs {
		for try := 0; unix.Rmdir(dir) == unix.EBUSY && try < 100; try++ {
			time.Sleep(5 * time.Millisecond)
		}
	}
}
