package redact

import (
	"math/bits"
	"slices"
	"unicode/utf8"
)

// stringEnd returns the closing quote of the string that i is in, or len(v).
// There must be no backslash in the string before i.
func stringEnd(v []byte, i int) (end int, escaped bool) {
	if i = indexEither(v, i, '"', '\\'); i == len(v) || v[i] == '"' {
		return i, false
	}
	for i++; i < len(v); i++ {
		// A quote after exactly one backslash is the common case, and ends nothing.
		for ; i+8 <= len(v); i += 8 {
			w := (*[10]byte)(v[i-2:])
			if equalBytes(load(w[2:]), '"')&^(equalBytes(load(w[1:]), '\\')&^equalBytes(load(w[:]), '\\')) != 0 {
				break
			}
		}
		if i = indexEither(v, i, '"', '"'); i == len(v) || backslashesBefore(v, i)%2 == 0 {
			return i, true
		}
	}
	return len(v), true
}

// unescape decodes the content of one JSON string into an empty buffer. What
// is not a valid escape stays as it is.
func unescape(dst, raw []byte) []byte {
	dst = slices.Grow(dst, len(raw))[:len(raw)] // no escape is shorter than what it stands for
	i, n := 0, 0
	for i < len(raw) {
		if raw[i] != '\\' {
			for i+8 <= len(raw) && zeroBytes(load(raw[i:i+8])^ones*'\\') == 0 {
				*(*[8]byte)(dst[n:]) = [8]byte(raw[i:])
				i, n = i+8, n+8
			}
			for i < len(raw) && raw[i] != '\\' {
				dst[n] = raw[i]
				i, n = i+1, n+1
			}
		} else if c := simpleEscapes[at(raw, i+1)]; c != 0 {
			dst[n] = c
			i, n = i+2, n+1
		} else if r, end := unicodeEscape(raw, i+1); r >= 0 {
			i, n = end, n+utf8.EncodeRune(dst[n:], r)
		} else {
			dst[n] = '\\'
			i, n = i+1, n+1
		}
	}
	return dst[:n]
}

// restoreUnescaped turns ordered findings in unescaped text into findings in
// raw. It takes eight bytes at a time where only quotes and line breaks are escaped.
func restoreUnescaped(found []span, raw []byte) {
	i, n := 0, 0 // the same place in raw and in the decoded text
	source := func(offset int) int {
		for n < offset {
			if n+8 <= offset && i+9 <= len(raw) {
				w := (*[9]byte)(raw[i:])
				escapes, next := equalBytes(load(w[:]), '\\'), load(w[1:])
				if escapes&^(equalBytes(next, '"')|equalBytes(next, 'n')) == 0 {
					size := 8 + int(escapes>>63)
					i, n = i+size, n+size-bits.OnesCount64(escapes)
					continue
				}
			}
			if raw[i] != '\\' {
				i, n = i+1, n+1
			} else if simpleEscapes[at(raw, i+1)] != 0 {
				i, n = i+2, n+1
			} else if r, end := unicodeEscape(raw, i+1); r >= 0 {
				i, n = end, n+utf8.RuneLen(r)
			} else {
				i, n = i+1, n+1
			}
		}
		return i
	}
	for f := range found {
		found[f].start = source(found[f].start)
		found[f].end = source(found[f].end)
	}
}
