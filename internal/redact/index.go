package redact

import (
	"bytes"
	"math/bits"
	"strings"
)

// needle is one spelling of a credential.
type needle struct {
	text          string
	before, after bool // the base64 character on that side holds some of its bits
	opening       bool // it goes on, further than may be seen
}

// index finds any of many needles without reading every byte. It knows each
// needle by a window of it, and samples the text so often that one sample must
// fall inside that window.
//
// Windows avoid the characters that JSON encoders escape. So unless text has
// unusual escapes, it can be cleared of every needle without being decoded.
type index struct {
	tiers []*tier
	// windowed has the characters that windows are made of.
	windowed alphabet
	// fragile is set if some needle has no window that is safe from escaping.
	fragile bool
}

func newIndex(needles []needle) *index {
	x := &index{windowed: escapeAlphabet("")}
	sizes := [...]struct{ least, gram int }{{24, 8}, {12, 6}, {shortestFinding, 4}}
	var members [len(sizes)][]placed
	var widths [len(sizes)]int
	seen := make(map[needle]bool, len(needles))
	for i, n := range needles {
		if seen[n] {
			continue
		}
		seen[n] = true
		start, end := longestStable(n.text)
		if end-start < shortestFinding {
			start, end, x.fragile = 0, len(n.text), true
		} else {
			for _, c := range []byte(n.text[start:end]) {
				x.windowed[c] = true
			}
		}
		size := 0
		for end-start < sizes[size].least {
			size++
		}
		if members[size] == nil {
			widths[size] = sizes[size].gram + 31 // an offset has a bit of a uint32
		}
		members[size], widths[size] = append(members[size], placed{&needles[i], start}), min(widths[size], end-start)
	}
	for i, size := range sizes {
		if members[i] != nil {
			x.tiers = append(x.tiers, newTier(members[i], widths[i], size.gram))
		}
	}
	return x
}

func isStable(c byte) bool { return c >= ' ' && c <= '~' && strings.IndexByte(`"\<>&'`, c) < 0 }

func longestStable(text string) (start, end int) {
	from := 0
	for i := range len(text) {
		if !isStable(text[i]) {
			from = i + 1
		} else if i+1-from > end-start {
			start, end = from, i+1
		}
	}
	return start, end
}

// search calls visit with each window in v until it returns false, and reports whether it did.
func (x *index) search(v []byte, visit func(start int, candidates []placed) bool) bool {
	for _, t := range x.tiers {
		if len(v) < t.width {
			continue
		}
		for i, h := t.nextSample(v, t.stride-1); i < len(v); i, h = t.nextSample(v, i+t.stride) {
			for offsets := t.offsets[h>>32&uint64(len(t.offsets)-1)]; offsets != 0; offsets &= offsets - 1 {
				start := i - bits.TrailingZeros32(offsets)
				if start+t.width > len(v) {
					continue
				}
				if candidates := t.windows[string(v[start:start+t.width])]; candidates != nil && !visit(start, candidates) {
					return true
				}
			}
		}
	}
	return false
}

// mayBeIn returns false only if v holds no needle, however it is escaped.
func (x *index) mayBeIn(v []byte) bool {
	return x.tiers != nil && (x.search(v, func(int, []placed) bool { return false }) ||
		x.fragile && bytes.IndexByte(v, '\\') >= 0 || escapesAny(v, &x.windowed))
}

// find appends the needles in t, which may overlap.
func (x *index) find(found []span, t []byte) []span {
	first := len(found)
	x.search(t, func(window int, candidates []placed) bool {
		for _, c := range candidates {
			start := window - c.offset
			if !hasAt(t, start, c.text) {
				continue
			}
			f := c.cover(t, start)
			// A needle such as "aaaaaa" is found at every byte of a longer run.
			if last := len(found) - 1; last >= first && f.start < found[last].end && f.end > found[last].start {
				found[last].start, found[last].end = min(found[last].start, f.start), max(found[last].end, f.end)
			} else {
				found = append(found, f)
			}
		}
		return true
	})
	return found
}

// cover returns what to mask for a needle at start.
func (n *needle) cover(t []byte, start int) span {
	end := start + len(n.text)
	if n.before && is(t, start-1, base64Std|base64URL) {
		start--
	}
	if n.after && is(t, end, base64Std|base64URL) {
		end = skip(t[:min(len(t), end+3)], end+1, equals)
	}
	if n.opening {
		end = len(t)
	}
	// A value that is not UTF-8 can match part of a character.
	for start > 0 && t[start]&0xC0 == 0x80 && end-start < len(n.text)+3 {
		start--
	}
	for more := 0; more < 3 && at(t, end)&0xC0 == 0x80; more++ {
		end++
	}
	return span{start, end, Secret.mask()}
}
