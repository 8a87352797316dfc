package server

import (
	"os"
	"runtime"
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
	}
	// The journal and its index each keep a processor while they wait for the
	// disk, which on a small machine leaves none for calls.
	if n := runtime.GOMAXPROCS(0); n <= 2 && n == runtime.NumCPU() && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(n + 2)
	}
})
