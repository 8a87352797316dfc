package redact

import "bytes"

// The signs that text may need decoding.
const (
	hasBackslash = 1 << iota
	hasWide
	hasPercent
)

var spellingOf = [256]uint8{'\\': hasBackslash, wideLead: hasWide, '%': hasPercent}

func spellings(t []byte) (signs uint8) {
	if len(t) < 24 {
		for _, c := range t {
			signs |= spellingOf[c]
		}
		return signs
	}
	for _, c := range [...]byte{'\\', wideLead, '%'} {
		if bytes.IndexByte(t, c) >= 0 {
			signs |= spellingOf[c]
		}
	}
	return signs
}

// alphabet is a set of ASCII characters.
type alphabet [128]bool

// escapeAlphabet returns the given characters and those that escapes are
// written with, since an escape can be escaped again.
func escapeAlphabet(characters string) (a alphabet) {
	for c := range a {
		a[c] = classes[c]&alnum != 0 || c == '\\'
	}
	for _, c := range []byte(characters) {
		a[c] = true
	}
	return a
}

// escapesAny reports whether t may spell one of the characters as \u00XX or
// \/. If not, a search for text made of them need not decode t. Encoders
// rarely write such escapes, so this is tuned for text dense with the others.
func escapesAny(t []byte, a *alphabet) bool {
	const block = 1024
	for i := 0; i < len(t); i += block {
		next := bytes.IndexByte(t[i:], '\\')
		if next < 0 {
			return false
		}
		i += next
		// The overlap keeps the whole of an escape in the block where it starts.
		b := t[i:min(len(t), i+block+8)]
		if (hasPair(b, 'u', '0') || a['/'] && hasPair(b, '\\', '/')) && escapesAnyExactly(b, a) {
			return true
		}
	}
	return false
}

// hasPair looks for two adjacent bytes in eight places at a time, which beats
// bytes.Contains when the first is common.
func hasPair(b []byte, first, second byte) bool {
	if bytes.IndexByte(b, second) < 0 {
		return false
	}
	var found uint64
	for firsts, seconds := ones*uint64(first), ones*uint64(second); len(b) > 32; b = b[32:] {
		w := (*[33]byte)(b)
		x0, x1 := (load(w[0:])^firsts)|(load(w[1:])^seconds), (load(w[8:])^firsts)|(load(w[9:])^seconds)
		x2, x3 := (load(w[16:])^firsts)|(load(w[17:])^seconds), (load(w[24:])^firsts)|(load(w[25:])^seconds)
		found |= (x0-ones)&^x0 | (x1-ones)&^x1 | (x2-ones)&^x2 | (x3-ones)&^x3
	}
	for i := 1; i < len(b); i++ {
		if b[i] == second && b[i-1] == first {
			return true
		}
	}
	return found&tops != 0
}

func escapesAnyExactly(b []byte, a *alphabet) bool {
	for i := indexEither(b, 0, '\\', '\\'); i < len(b); i = indexEither(b, i+1, '\\', '\\') {
		r := codeUnit(b, i+1)
		if at(b, i+1) == '/' {
			r = '/'
		}
		if r >= 0 && int(r) < len(a) && a[r] {
			return true
		}
	}
	return false
}
