package offload

import (
	"context"
	"slices"
	"sync"
	"time"

	"gatehouse/internal/store/blob"
)

// Bounds on what one tenant's paths and patterns take.
const (
	mostSelecting  = 2 // at once: each holds a whole result in memory
	longestSearch  = 10 * time.Second
	mostSelections = 64
	mostSpans      = 1_000_000 // of one selection; twice as many are remembered in all
)

// query is a path or a pattern, and where it looks.
type query struct {
	handle        string
	source        span
	path, pattern string
}

// selection is where in a blob the answers to a query lie.
type selection struct {
	query query
	spans []span
	lone  bool // the path names one value, which is not an array
	cut   bool // the pattern has more matches
}

// selections remembers recent queries, so that each further page reads only its own bytes.
type selections struct {
	working chan struct{}

	mu     sync.Mutex
	recent []*selection // the latest first
}

func (s *selections) get(ctx context.Context, q query, b *blob.Blob) (*selection, error) {
	if found := s.recall(q); found != nil {
		return found, nil
	}
	find, err := q.compile()
	if err != nil {
		return nil, err
	}
	select {
	case s.working <- struct{}{}:
		defer func() { <-s.working }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if found := s.recall(q); found != nil { // another call found it during the wait
		return found, nil
	}
	text, err := b.Range(q.source.At, q.source.Size)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, longestSearch)
	defer cancel()
	found, err := find(ctx, text)
	if err != nil {
		return nil, err
	}
	found.query = q
	for i := range found.spans {
		found.spans[i].At += q.source.At
	}
	s.remember(found)
	return found, nil
}

// finder returns spans that count from the start of the text.
type finder func(ctx context.Context, text []byte) (*selection, error)

func (q query) compile() (finder, error) {
	if q.path != "" {
		return compilePath(q.path)
	}
	return compilePattern(q.pattern)
}

func (s *selections) recall(q query) *selection {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.recent, func(found *selection) bool { return found.query == q })
	if i < 0 {
		return nil
	}
	found := s.recent[i]
	copy(s.recent[1:], s.recent[:i])
	s.recent[0] = found
	return found
}

func (s *selections) remember(found *selection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent = slices.Insert(s.recent, 0, found)
	spans := 0
	for i, held := range s.recent {
		if spans += len(held.spans); i == mostSelections || spans > 2*mostSpans {
			s.recent = slices.Delete(s.recent, i, len(s.recent))
			break
		}
	}
}

func (s *selections) forget(handle string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recent = slices.DeleteFunc(s.recent, func(found *selection) bool { return found.query.handle == handle })
}
