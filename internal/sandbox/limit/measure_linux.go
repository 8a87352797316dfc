package limit

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"gatehouse/internal/process"
)

// Measure returns what this process's descendants hold, with the files in the
// given tmpfs mounts. Up to the memory limit it may count a page more than once.
func Measure(limits Limits, tmp []string) (used Usage) {
	var files int64
	for _, path := range tmp {
		var fs unix.Statfs_t
		if unix.Statfs(path, &fs) == nil {
			files += int64(fs.Blocks-fs.Bfree) * fs.Bsize
		}
	}
	pids := descendants(process.Family(), os.Getpid())
	private, shared := make([]int64, len(pids)), make([]int64, len(pids))
	for i, pid := range pids {
		status := read("/proc/" + strconv.Itoa(pid) + "/status")
		used.Processes += max(1, int(field(status, "Threads:")))
		if !strings.Contains(status, "RssAnon:") {
			status = liveThread(pid)
		}
		private[i], shared[i] = (field(status, "RssAnon:")+field(status, "VmSwap:"))<<10, field(status, "RssShmem:")<<10
	}
	total := func() int64 {
		var own, mapped int64
		for i := range pids {
			own, mapped = own+private[i], mapped+shared[i]
		}
		return own + max(mapped, files) // a mapped file in tmp is in both
	}
	if used.Memory = total(); limits.Memory == 0 || used.Memory <= limits.Memory {
		return used
	}
	// Forked processes share most of their pages. Dividing those up is slow, so
	// it is done only before a kill.
	for i, pid := range pids {
		if rollup := read("/proc/" + strconv.Itoa(pid) + "/smaps_rollup"); strings.Contains(rollup, "Pss_Anon:") {
			private[i], shared[i] = (field(rollup, "Pss_Anon:")+field(rollup, "SwapPss:"))<<10, field(rollup, "Pss_Shmem:")<<10
		} else if process.Parent(pid) == 0 {
			private[i], shared[i] = 0, 0
		}
	}
	used.Memory = total()
	return used
}

// liveThread returns the status of a thread that still runs. A process whose
// first thread has exited shows no memory in its own.
func liveThread(pid int) string {
	tasks := "/proc/" + strconv.Itoa(pid) + "/task/"
	entries, _ := os.ReadDir(tasks)
	for _, e := range entries {
		if status := read(tasks + e.Name() + "/status"); strings.Contains(status, "RssAnon:") {
			return status
		}
	}
	return ""
}

func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// field returns the number on the line that starts with name.
func field(text, name string) int64 {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, name); ok {
			number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, _ := strconv.ParseInt(number, 10, 64)
			return n
		}
	}
	return 0
}
