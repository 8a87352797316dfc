package redact

import (
	"bytes"
	"slices"
	"strings"
)

const maskOpening = "[REDACTED:"

func maskOf(name string) string { return maskOpening + name + "]" }

var kindMasks = func() (masks []string) {
	for _, name := range KindNames {
		masks = append(masks, maskOf(name))
	}
	return masks
}()

// maskName returns the name in a mask, which may be quoted or have a suffix.
func maskName(mask string) string {
	return mask[strings.IndexByte(mask, ':')+1 : strings.IndexByte(mask, ']')]
}

// nameEnd returns the end of the name of a kind or pattern that starts at i.
func nameEnd(t []byte, i int) int {
	if is(t, i, lower) {
		return skip(t, i, lower|digit|underscore)
	}
	return i
}

// nextMask returns the first mask at or after from, or len(t) twice.
func nextMask(t []byte, from int) (start, end int) {
	for {
		// Brackets are common in JSON, so the search leaves the first byte out.
		i := bytes.Index(t[from:], []byte(maskOpening[1:]))
		if i < 0 {
			return len(t), len(t)
		}
		start = from + i - 1
		from = start + len(maskOpening)
		if end = nameEnd(t, from); at(t, start) == '[' && end > from && at(t, end) == ']' {
			return start, end + 1
		}
	}
}

// pastMask moves an offset that is inside a mask to the end of it.
func pastMask(t []byte, offset int) int {
	if offset == len(t) {
		return offset
	}
	if open := bytes.LastIndexByte(t[:offset], '['); hasAt(t, open, maskOpening) {
		if end := nameEnd(t, open+len(maskOpening)); at(t, end) == ']' {
			return max(offset, end+1)
		}
	}
	return offset
}

// HasMask reports whether JSON text holds a mask, of any kind or pattern, even
// one spelled with escapes or in JSON that is inside a string.
func HasMask(v []byte) bool {
	if start, _ := nextMask(v, 0); start < len(v) || hasDerivedMask(v) {
		return true
	}
	if !escapesAny(v, &maskCharacters) {
		return false
	}
	s := newScanner(Rules{})
	defer s.release()
	s.largest = max(s.largest, len(v))
	found := false
	for depth := 0; depth <= maxDepth && !found; depth++ {
		var decoded []byte
		if depth < maxDepth {
			decoded = s.hold(unescape(s.spare(), v))
		} else {
			decoded = s.decode(v, nextNested)
		}
		if len(decoded) == len(v) {
			break
		}
		start, _ := nextMask(decoded, 0)
		v, found = decoded, start < len(decoded)
	}
	s.held = 0
	return found
}

// derivedMasks are maskOpening in base64, at each of its three alignments.
var derivedMasks = [][]byte{[]byte("W1JFREFDVEVEO"), []byte("tSRURBQ1RFRD"), []byte("bUkVEQUNURUQ6")}

// hasDerivedMask finds a mask in base64, or one of a kind as it is written in a URI: REDACTED-email.
func hasDerivedMask(v []byte) bool {
	for rest, found := v, true; found; {
		if _, rest, found = bytes.Cut(rest, []byte("REDACTED-")); found && slices.Contains(KindNames, string(rest[:nameEnd(rest, 0)])) {
			return true
		}
	}
	return slices.ContainsFunc(derivedMasks, func(mask []byte) bool { return bytes.Contains(v, mask) })
}

var maskCharacters = escapeAlphabet("[:_]")

// spareMasks takes the masks that t already holds out of the findings from
// first on. Only masks that these rules could have written count, so that
// dressing a secret as a mask does not let it through.
func (s *scanner) spareMasks(t []byte, first int) {
	start, end := s.nextOwnMask(t, 0)
	if start == len(t) {
		return
	}
	last := len(s.found)
	for i := first; i < last; i++ {
		for f := s.found[i]; f.start < f.end; f.start = end {
			for end <= f.start {
				start, end = s.nextOwnMask(t, end)
			}
			if f.start < start {
				s.found = append(s.found, span{f.start, min(f.end, start), f.mask})
			}
		}
	}
	s.found = slices.Delete(s.found, first, last)
}

func (s *scanner) nextOwnMask(t []byte, from int) (start, end int) {
	for {
		if start, end = nextMask(t, from); start == len(t) {
			return start, end
		}
		mask := t[start:end]
		if slices.ContainsFunc(kindMasks, func(m string) bool { return m == string(mask) }) ||
			slices.ContainsFunc(s.Patterns, func(p *Pattern) bool { return p.mask == string(mask) }) {
			// The suffix that keeps a name unique is part of its mask.
			if suffix := skip(t, end+1, digit); s.label.isName && at(t, end) == '#' && suffix-end <= len("#99999") {
				end = suffix
			}
			return start, end
		}
		from = end
	}
}
