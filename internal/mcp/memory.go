package mcp

import (
	"math/bits"
	"sync"
)

// Memory is the buffers that one call's messages were read into. Using them
// again, while they are still in the processor's cache, makes a large call a
// fifth cheaper. A nil Memory leaves them to the collector.
//
// Whatever holds on to a call's bytes after its handler has returned must copy
// them, or call Keep before then. Under the race detector every buffer is
// recycled and overwritten, so that tests find a place that does neither.
type Memory struct {
	mu      sync.Mutex
	buffers [2][]byte // the request, and the latest response
	kept    bool
}

// HoldRequest takes on the buffer that the call was parsed from.
func (m *Memory) HoldRequest(request *Message) { m.hold(0, request) }

// HoldResponse takes on the buffer that the result was parsed from.
func (m *Memory) HoldResponse(response *Message) { m.hold(1, response) }

func (m *Memory) hold(i int, msg *Message) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.buffers[i] = msg.source
	}
}

// Keep makes Recycle do nothing.
func (m *Memory) Keep() {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.kept = true
	}
}

// Recycle gives the buffers to later calls.
func (m *Memory) Recycle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.kept {
		m.kept = true
		recycle(m.buffers[0])
		recycle(m.buffers[1])
	}
}

// Buffers are pooled by powers of two, between smallestPooled and 2 MiB.
var pools [22]sync.Pool

func sizeClass(n int) (class int, pooled bool) {
	class = bits.Len(uint(n - 1))
	return class, n >= smallestPooled && class < len(pools)
}

// allocate returns an empty buffer with room for n bytes.
func allocate(n int) []byte {
	class, pooled := sizeClass(n)
	if !pooled {
		return make([]byte, 0, n)
	}
	if b, ok := pools[class].Get().(*[]byte); ok {
		return (*b)[:0]
	}
	return make([]byte, 0, 1<<class)
}

func recycle(b []byte) {
	if class, pooled := sizeClass(cap(b)); pooled && cap(b) == 1<<class {
		spoil(b)
		pools[class].Put(new(b))
	}
}
