package limit

import (
	"fmt"
	"os/exec"
	"strings"
)

// MeasureWithPS measures the descendants of a process where there is no /proc.
// It counts processes rather than threads, and shared pages once for each.
func MeasureWithPS(root int) Usage {
	table, _ := exec.Command("/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "rss=").Output()
	return sumTable(string(table), root)
}

func sumTable(table string, root int) (used Usage) {
	family, resident := map[int][]int{}, map[int]int64{}
	for line := range strings.Lines(table) {
		var pid, parent int
		var kib int64
		if _, err := fmt.Sscan(line, &pid, &parent, &kib); err == nil {
			family[parent], resident[pid] = append(family[parent], pid), kib<<10
		}
	}
	for _, pid := range descendants(family, root) {
		used.Memory += resident[pid]
		used.Processes++
	}
	return used
}
