package front

import (
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"gatehouse/internal/mcp"
)

// stream is the response to one HTTP request. It is plain JSON unless something
// is pushed before the answer, which makes it a stream of events.
type stream struct {
	w       http.ResponseWriter
	allowed bool // the client accepts events

	mu       sync.Mutex
	queue    []byte
	started  bool
	flushing bool
	closed   bool
	flushed  sync.WaitGroup
}

const (
	// maxQueue bounds what waits for a client that reads slowly.
	maxQueue = 4 << 20
	// A client that takes longer than writeTimeout over writeChunk is dropped.
	writeChunk   = 256 << 10
	writeTimeout = 30 * time.Second
)

// push queues an event without blocking. It reports false if the client is
// gone, takes no events, or is too far behind. A nil message is a keep-alive.
func (s *stream) push(m *mcp.Message) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || !s.allowed || len(s.queue) > maxQueue {
		return false
	}
	s.queue = appendEvent(s.queue, m)
	if !s.flushing {
		s.flushing = true
		s.flushed.Go(s.flush)
	}
	return true
}

func appendEvent(dst []byte, m *mcp.Message) []byte {
	if m == nil {
		return append(dst, ":\n\n"...)
	}
	return append(m.Append(append(dst, "event: message\ndata: "...)), "\n\n"...)
}

func (s *stream) flush() {
	for {
		s.mu.Lock()
		events := s.queue
		s.queue, s.flushing = nil, len(events) > 0
		s.mu.Unlock()
		if len(events) == 0 {
			return
		}
		s.start()
		if write(s.w, events) != nil || http.NewResponseController(s.w).Flush() != nil {
			s.mu.Lock()
			s.closed, s.queue = true, nil
			s.mu.Unlock()
		}
	}
}

func (s *stream) start() {
	if !s.started {
		s.started = true
		h := s.w.Header()
		h.Set("Content-Type", mcp.EventStream)
		h.Set("Cache-Control", "no-cache")
		h.Set("X-Accel-Buffering", "no")
	}
}

// finish sends what is queued and then the answer, if there is one.
func (s *stream) finish(status int, m *mcp.Message) {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.flushed.Wait()
	if m != nil && !s.started {
		writeJSON(s.w, status, m)
		return
	}
	s.start()
	_ = write(s.w, appendEvent(nil, m))
}

var jsonType = []string{mcp.JSON}

func writeJSON(w http.ResponseWriter, status int, m *mcp.Message) {
	m.Encode(func(body []byte) {
		h := w.Header()
		h["Content-Type"], h["Content-Length"] = jsonType, []string{strconv.Itoa(len(body))}
		w.WriteHeader(status)
		if len(body) < 2<<10 { // it fits the buffer, so it cannot block
			_, _ = w.Write(body)
		} else {
			_ = write(w, body)
		}
	})
}

func write(w http.ResponseWriter, b []byte) error {
	for chunk := range slices.Chunk(b, writeChunk) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}
