package process

import (
	"bytes"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// executable stays right after an upgrade has replaced the file.
func executable() (string, error) { return "/proc/self/exe", nil }

// AdoptOrphans makes the keeper the parent of any descendant whose own parent
// ends, so that a daemon that left the process group is still found.
func AdoptOrphans() (*syscall.SysProcAttr, error) {
	runtime.LockOSThread() // Pdeathsig follows the thread that forked
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Getpid() == 1 { // it adopts them already, and gVisor may not know the request
		return attr, nil
	}
	return attr, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

func children() []int { return Family()[os.Getpid()] }

// Family maps each process in /proc to its children.
func Family() map[int][]int {
	family := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			parent := Parent(pid)
			family[parent] = append(family[parent], pid)
		}
	}
	return family
}

// Parent returns the parent of a process or thread, or 0 if there is none.
func Parent(pid int) (parent int) {
	// "pid (name) state parent …", where the name may hold anything.
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
		parent, _ = strconv.Atoi(string(fields[1]))
	}
	return parent
}

func sealAll() bool { return unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC) == nil }

// Widen lets a pipe hold a large message whole, if the user's allowance permits.
func Widen(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 256<<10) })
	}
}
