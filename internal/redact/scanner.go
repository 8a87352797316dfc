package redact

import (
	"bytes"
	"sync"
)

// form is what a scan is told about its input.
type form uint8

const (
	asText form = iota
	asJSON
	asCutJSON // the start of a longer value
)

const (
	// maxDepth is how many layers of JSON inside JSON are taken apart. Deeper
	// ones are scanned as prose, which reads escapes of any depth in one pass.
	maxDepth = 8
	// maxPasses bounds the work on text where each mask uncovers another finding.
	maxPasses = 8
	// maxPooled is the size of the largest input whose buffers are kept.
	maxPooled = 4 << 20
)

// scanner holds the state of one call.
type scanner struct {
	Rules
	found []span
	cut   bool // the input is the start of something longer
	// settled is whether a scan of the masked input would find nothing more.
	settled bool
	label   label // what the value being scanned is called

	buffers [][]byte // a stack of decoded text, in use below held
	held    int
	frames  []frame
	members []member
	largest int

	phoneEnd int // where the sweep's last phone number ended, or 0
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(r Rules) *scanner {
	s := scanners.Get().(*scanner)
	s.Rules = r
	return s
}

func (s *scanner) release() {
	if s.largest <= maxPooled {
		s.Rules, s.label = Rules{}, label{}
		scanners.Put(s)
	}
}

// apply masks v at least as far as stop, and returns where stop has moved to.
func (r Rules) apply(v []byte, stop int, f form) (out []byte, moved int, changed bool) {
	if r.Credentials != nil && !r.Credentials.mayBeIn(v, f == asCutJSON) {
		r.Credentials = nil
	}
	if r.IsZero() {
		return v, stop, false
	}
	s := newScanner(r)
	// A mask gives its neighbours new boundaries, so one may now be a finding.
	for range maxPasses {
		if s.scan(v, stop, f); len(s.found) == 0 {
			break
		}
		v, stop, changed = replace(v, s.found), shifted(stop, s.found), true
		if s.settled {
			break
		}
	}
	s.release()
	return v, stop, changed
}

// scan leaves the findings of v in s.found, in order.
func (s *scanner) scan(v []byte, stop int, f form) {
	s.found, s.label, s.settled, s.cut = s.found[:0], label{}, true, f == asCutJSON
	s.largest = max(s.largest, len(v))
	if f == asText && !opensDocument(v) || !s.document(v, stop, 0) {
		s.prose(v)
	}
}

// text scans the decoded content of a string that lies depth layers down.
func (s *scanner) text(t []byte, depth int) {
	if depth > maxDepth || !opensDocument(t) || !s.document(t, len(t), depth) {
		s.prose(t)
	}
}

// prose scans text that has no structure to preserve.
func (s *scanner) prose(t []byte) {
	first := len(s.found)
	spelled := spellings(t)
	if spelled&(hasBackslash|hasWide) == 0 {
		s.detect(t)
	} else {
		// Credentials and patterns may themselves hold what folding changes.
		s.exact(t)
		s.detectDecoded(t, 0, nextFolded)
	}
	if spelled&hasPercent != 0 {
		s.percentEncoded(t)
	}
	if len(s.found) == first {
		return
	}
	s.merge(first)
	s.spareMasks(t, first)
	for i := first; i < len(s.found); i++ {
		quoteIfNumber(t, &s.found[i])
	}
	if s.settled && len(s.found) > first && s.found[first].end-s.found[first].start < len(t) {
		s.checkSettled(t, first)
	}
}

// checkSettled scans t as it will be once masked, which spares a second pass
// over all the text that had no findings.
func (s *scanner) checkSettled(t []byte, first int) {
	last := len(s.found)
	masked := s.hold(appendMasked(s.spare(), t, s.found[first:]))
	s.settled = false
	s.text(masked, maxDepth)
	s.settled, s.found = len(s.found) == last, s.found[:last]
	s.held--
}

func (s *scanner) detect(t []byte) {
	if s.Kinds != 0 {
		s.sweep(t)
	}
	s.exact(t)
}

// exact finds what the operator named: credentials and patterns.
func (s *scanner) exact(t []byte) {
	if s.Credentials != nil {
		s.found = s.Credentials.find(s.found, t, s.cut)
	}
	for _, p := range s.Patterns {
		s.found = p.find(s.found, t)
	}
}

// detectDecoded scans t, which starts at offset, as the decoding reads it.
func (s *scanner) detectDecoded(t []byte, offset int, next decoding) {
	first := len(s.found)
	s.detect(s.decode(t, next))
	s.held--
	s.merge(first)
	restore(s.found[first:], t, next)
	move(s.found[first:], offset)
}

// percentEncoded scans again each word that holds percent-encoding. The first
// reading stands too, since "%2F" in a URL's password does not end it.
func (s *scanner) percentEncoded(t []byte) {
	for from := 0; ; {
		start, end, _ := nextPercent(t, from)
		if start == len(t) {
			return
		}
		start = from + bytes.LastIndexAny(t[from:start], " \t\r\n\"") + 1
		for end < len(t) && t[end] > ' ' && t[end] != '"' {
			end++
		}
		s.detectDecoded(t[start:end], start, nextPercent)
		from = end
	}
}

// add records a finding if its kind is wanted.
func (s *scanner) add(k Kinds, start, end int) {
	if s.Kinds&k != 0 {
		s.found = append(s.found, span{start, end, k.mask()})
	}
}
