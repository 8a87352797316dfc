// Package limit holds a sandbox to its memory, CPU and process limits: by
// cgroups where the gateway is granted them, and otherwise by watching.
package limit

import "time"

// The limits that can end a sandbox, named as in the config.
const (
	Memory    = "memory"
	Processes = "processes"
)

// Limits are those of one sandbox. Zero means none.
type Limits struct {
	Memory    int64
	CPUs      float64
	Processes int
}

// Usage is what a tree of processes holds.
type Usage struct {
	Memory    int64
	Processes int
}

// Watch measures until a limit is passed, and returns which, or "" once done closes.
//
// It looks again before a program that allocates at full speed could have gone
// far past the limit, so an idle server far below it costs next to nothing.
func Watch(limits Limits, measure func() Usage, done <-chan struct{}) string {
	const bytesPerSecond, soonest, latest = 2 << 30, 10 * time.Millisecond, 500 * time.Millisecond
	for wait := soonest; ; {
		select {
		case <-done:
			return ""
		case <-time.After(wait):
		}
		began := time.Now()
		used := measure()
		wait = latest
		if limits.Memory > 0 {
			if used.Memory > limits.Memory {
				return Memory
			}
			wait = time.Duration(min(float64(limits.Memory-used.Memory)/bytesPerSecond, latest.Seconds()) * float64(time.Second))
		}
		if limits.Processes > 0 {
			if used.Processes > limits.Processes {
				return Processes
			}
			wait = min(wait, 100*time.Millisecond)
		}
		wait = max(wait, soonest, min(40*time.Since(began), latest)) // a slow look is a rare one
	}
}

// descendants lists all that descends from root in a map from parents to children.
func descendants(family map[int][]int, root int) []int {
	found := append([]int(nil), family[root]...)
	delete(family, root)
	for i := 0; i < len(found); i++ {
		parent := found[i]
		found = append(found, family[parent]...)
		delete(family, parent) // a number that was reused during the scan could make a cycle
	}
	return found
}
