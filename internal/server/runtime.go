package server

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// heapFloor is never touched, so it takes no memory, but the collector counts
// it. With a live heap of a few megabytes, collections would otherwise come
// every few dozen large calls.
var heapFloor []byte

// tuneRuntime changes two of Go's defaults, unless the operator has set them.
var tuneRuntime = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		heapFloor = make([]byte, 20<<20)
		runtime.KeepAlive(heapFloor)
		pace(100)
	}
	// The journal and its index each keep a processor while they wait for the
	// disk, which on a small machine leaves none for calls.
	if n := runtime.GOMAXPROCS(0); n <= 2 && n == runtime.NumCPU() && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(n + 2)
	}
})

// A collection costs what it must scan, which with many tenants is tens of
// megabytes. Each byte of that beyond the first few buys room for more garbage.
const (
	cheapScan   = 8 << 20
	roomPerByte = 4
	maxRoom     = 256 << 20
)

// pace adds that room to the heap's goal after each collection. A fixed
// percentage would also multiply whatever large results are in flight.
func pace(percent int) {
	runtime.AddCleanup(new(*byte), func(percent int) {
		samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
		metrics.Read(samples)
		live, scanned := max(samples[0].Value.Uint64(), 1), max(samples[1].Value.Uint64(), cheapScan)
		room := min((scanned-cheapScan)*roomPerByte, maxRoom)
		next := 100 + 25*int(4*room/live) // in steps, since a change stops the world
		if next != percent {
			debug.SetGCPercent(next)
		}
		pace(next)
	}, percent)
}
