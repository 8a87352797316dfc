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

// adoptOrphans makes the keeper the parent of any descendant whose own parent
// ends, so that a daemon that left the process group is still found.
func adoptOrphans() (*syscall.SysProcAttr, error) {
	runtime.LockOSThread() // Pdeathsig follows the thread that forked
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

func children() (pids []int) {
	self := strconv.Itoa(os.Getpid())
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		// "pid (name) state parent …", where the name may hold anything.
		stat, _ := os.ReadFile("/proc/" + e.Name() + "/stat")
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[1]) == self {
			pids = append(pids, pid)
		}
	}
	return pids
}

// widen lets a pipe hold a large message whole, if the user's allowance permits.
func widen(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 256<<10) })
	}
}
