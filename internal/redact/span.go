package redact

import (
	"bytes"
	"cmp"
	"slices"
)

// span is a finding and the text that replaces it.
type span struct {
	start, end int
	mask       string
}

// merge sorts the findings from first on, and joins those that overlap under
// the mask of the one that starts first.
func (s *scanner) merge(first int) {
	found := s.found[first:]
	if len(found) < 2 {
		return
	}
	slices.SortStableFunc(found, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	last := 0
	for _, f := range found[1:] {
		if f.start < found[last].end {
			found[last].end = max(found[last].end, f.end)
		} else {
			last++
			found[last] = f
		}
	}
	s.found = s.found[:first+last+1]
}

func move(found []span, by int) {
	for i := range found {
		found[i].start += by
		found[i].end += by
	}
}

// replace returns a copy of v with the findings masked.
func replace(v []byte, found []span) []byte {
	return appendMasked(make([]byte, 0, shifted(len(v), found)), v, found)
}

func appendMasked(out, v []byte, found []span) []byte {
	at := 0
	for _, f := range found {
		out = append(append(out, v[at:f.start]...), f.mask...)
		at = f.end
	}
	return append(out, v[at:]...)
}

// shifted returns where an offset lies once the findings are masked. One
// inside a finding moves to the end of its mask.
func shifted(offset int, found []span) int {
	growth := 0
	for _, f := range found {
		if f.start >= offset {
			break
		}
		growth += len(f.mask) - (f.end - f.start)
		offset = max(offset, f.end)
	}
	return offset + growth
}

// quoteIfNumber makes the mask a string if it replaces a member's number in
// JSON that is part of prose, such as a log line.
func quoteIfNumber(t []byte, f *span) {
	if next := at(t, f.end); next != ',' && next != '}' || skip(t, f.start, digit) != f.end {
		return
	}
	before := bytes.TrimSuffix(t[:f.start], []byte(" "))
	if bytes.HasSuffix(before, []byte(`":`)) {
		end := len(before) - len(":")
		quote := string(t[end-1-backslashesBefore(t, end-1) : end])
		f.mask = quote + f.mask + quote
	}
}
