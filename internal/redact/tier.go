package redact

import "math/bits"

// tier holds needles of similar length, so that a short one does not slow the
// search for the others.
type tier struct {
	width    int    // of a window
	stride   int    // between samples
	gramMask uint64 // keeps the bytes of a sample
	// filter is a Bloom filter of the samples that a window can give, and
	// offsets says where in a window those with each hash lie.
	filter  []uint64
	offsets []uint32
	windows map[string][]placed
}

// placed is a needle and where its window starts.
type placed struct {
	*needle
	offset int
}

func newTier(members []placed, width, gram int) *tier {
	t := &tier{width: width, stride: width - gram + 1, gramMask: ^uint64(0) >> (64 - 8*gram), windows: make(map[string][]placed, len(members))}
	slots := 1 << bits.Len(uint(len(members)*t.stride))
	t.filter, t.offsets = make([]uint64, max(slots/4, 256)), make([]uint32, slots)
	for _, m := range members {
		// Keys share prefixes. Sliding to a window that no other needle has
		// keeps the lists short.
		for t.windows[m.text[m.offset:m.offset+width]] != nil && m.offset+width < len(m.text) && isStable(m.text[m.offset+width]) {
			m.offset++
		}
		window := m.text[m.offset : m.offset+width]
		t.windows[window] = append(t.windows[window], m)
		for offset := range t.stride {
			h := hashGram(loadPadded(bytesOf(window[offset:])) & t.gramMask)
			t.filter[h>>32&uint64(len(t.filter)-1)] |= filterBits(h)
			t.offsets[h>>32&uint64(len(t.offsets)-1)] |= 1 << offset
		}
	}
	return t
}

func hashGram(gram uint64) uint64 {
	hi, lo := bits.Mul64(gram, 0x9E3779B97F4A7C15)
	return hi<<32 ^ lo
}

func filterBits(h uint64) uint64 { return 1<<(h>>58) | 1<<(h>>26&63) }

func loadPadded(t []byte) uint64 {
	var padded [8]byte
	copy(padded[:], t)
	return load(padded[:])
}

// nextSample returns the first sample from i on that passes the filter, or an offset beyond v.
func (t *tier) nextSample(v []byte, i int) (sample int, hash uint64) {
	filter, stride, mask := t.filter, t.stride, t.gramMask
	for last := uint64(len(filter) - 1); i < len(v); i += stride {
		var gram uint64
		switch {
		case i+8 <= len(v):
			gram = load(v[i : i+8])
		case len(v) >= 8:
			gram = load(v[len(v)-8:]) >> (8 * uint(i+8-len(v)))
		default:
			gram = loadPadded(v[i:])
		}
		h := hashGram(gram & mask)
		if word := filter[h>>32&last]; word>>(h>>58)&(word>>(h>>26&63))&1 != 0 {
			return i, h
		}
	}
	return i, 0
}
