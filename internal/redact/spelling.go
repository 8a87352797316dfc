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
	const block = 256
	for i := 0; i < len(t); i += block {
		next := bytes.IndexByte(t[i:], '\\')
		if next < 0 {
			return false
		}
		i += next
		// The overlap keeps the whole of an escape in the block where it starts.
		if b := t[i:min(len(t), i+block+8)]; mayEscapeASCII(b) && escapesAnyExactly(b, a) {
			return true
		}
	}
	return false
}

// mayEscapeASCII looks for "u0" and `\/`, eight places at a time.
func mayEscapeASCII(b []byte) bool {
	if len(b) < 16 {
		return true
	}
	var found uint64
	for rest := b; len(rest) >= 17; rest = rest[16:] {
		found |= escapePairs(load(rest), load(rest[1:])) | escapePairs(load(rest[8:]), load(rest[9:]))
	}
	last := b[len(b)-16:]
	found |= escapePairs(load(last), load(last[1:])) | escapePairs(load(last[8:]), load(last[8:])>>8)
	return found&tops != 0
}

func escapePairs(first, second uint64) uint64 {
	unicode := (first ^ ones*'u') | (second ^ ones*'0')
	solidus := (first ^ ones*'\\') | (second ^ ones*'/')
	return ((unicode - ones) | (solidus - ones)) &^ unicode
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
