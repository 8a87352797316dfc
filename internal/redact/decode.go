package redact

import (
	"bytes"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// A decoding finds the first sequence at or after from that stands for another
// character. If there is none, start is len(t).
type decoding func(t []byte, from int) (start, end int, r rune)

// decode returns t decoded, in a buffer that is the caller's until it lowers s.held.
func (s *scanner) decode(t []byte, next decoding) []byte {
	return s.hold(appendDecoded(s.spare(), t, next))
}

// spare returns an empty buffer, to be filled and then passed to hold.
func (s *scanner) spare() []byte {
	if s.held == len(s.buffers) {
		s.buffers = append(s.buffers, nil)
	}
	return s.buffers[s.held][:0]
}

func (s *scanner) hold(buffer []byte) []byte {
	s.buffers[s.held] = buffer
	s.held++
	return buffer
}

func appendDecoded(dst, t []byte, next decoding) []byte {
	for from := 0; ; {
		start, end, r := next(t, from)
		if start > from {
			dst = append(dst, t[from:start]...)
		}
		if start == len(t) {
			return dst
		}
		dst, from = utf8.AppendRune(dst, r), end
	}
}

// restore turns ordered findings in decoded text into findings in t.
func restore(found []span, t []byte, next decoding) {
	if len(found) == 0 {
		return
	}
	start, end, r := next(t, 0)
	lead := 0 // how far offsets in t have run ahead of decoded ones
	source := func(offset int) int {
		for start < len(t) && offset+lead > start {
			width := utf8.RuneLen(r)
			offset = max(offset, start-lead+width) // never split a sequence
			lead += end - start - width
			start, end, r = next(t, end)
		}
		return offset + lead
	}
	for i := range found {
		found[i].start = source(found[i].start)
		found[i].end = source(found[i].end)
	}
}

var simpleEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// nextNested decodes escapes however many times they were escaped again. It
// leaves escaped quotes, whose backslashes tell which string they end.
func nextNested(t []byte, from int) (start, end int, r rune) {
	for start = indexEither(t, from, '\\', '\\'); start < len(t); start = indexEither(t, end, '\\', '\\') {
		if r, end = nestedEscape(t, start); r >= 0 {
			return start, end, r
		}
	}
	return start, start, 0
}

// nextFolded is nextNested that also turns full-width forms into ASCII.
func nextFolded(t []byte, from int) (start, end int, r rune) {
	for start = indexEither(t, from, '\\', wideLead); start < len(t); start = indexEither(t, end, '\\', wideLead) {
		if t[start] == '\\' {
			if r, end = nestedEscape(t, start); r >= 0 {
				return start, end, narrow(r)
			}
			continue
		}
		r, size := utf8.DecodeRune(t[start:])
		if end = start + size; narrow(r) != r {
			return start, end, narrow(r)
		}
	}
	return start, start, 0
}

// wideLead is the first byte of every full-width form.
const wideLead = 0xEF

func narrow(r rune) rune {
	if r >= '！' && r <= '～' && r != '＂' && r != '＼' {
		return r - '！' + '!'
	}
	return r
}

// nextPercent decodes the percent-encoding of punctuation and white space.
func nextPercent(t []byte, from int) (start, end int, r rune) {
	for start = indexEither(t, from, '%', '%'); start < len(t); start = indexEither(t, start+1, '%', '%') {
		r = hexValue(at(t, start+1))<<4 | hexValue(at(t, start+2))
		if r == '\n' || r >= ' ' && r <= '~' && classes[r]&alnum == 0 {
			return start, start + len("%XX"), r
		}
	}
	return start, start, 0
}

// nestedEscape reads the backslashes at i and what they escape, or returns a negative rune.
func nestedEscape(t []byte, i int) (r rune, end int) {
	for i++; ; {
		switch c := at(t, i); {
		case c == '\\':
			i++
		case c == 'u':
			if r, end = unicodeEscape(t, i); r != '\\' {
				return r, end
			}
			i = end
		case c != '"' && simpleEscapes[c] != 0:
			return rune(simpleEscapes[c]), i + 1
		default:
			return -1, i
		}
	}
}

// unicodeEscape reads "uXXXX" and any second half of a pair, or returns a negative rune.
func unicodeEscape(t []byte, i int) (r rune, end int) {
	if r = codeUnit(t, i); r < 0 {
		return r, i
	}
	end = i + len("uXXXX")
	if !utf16.IsSurrogate(r) {
		return r, end
	}
	second := end
	for at(t, second) == '\\' {
		second++
	}
	if r = utf16.DecodeRune(r, codeUnit(t, second)); r != utf8.RuneError && second > end {
		return r, second + len("uXXXX")
	}
	return utf8.RuneError, end
}

func codeUnit(t []byte, i int) rune {
	if len(t)-i < len("uXXXX") || t[i] != 'u' {
		return -1
	}
	return hexValue(t[i+1])<<12 | hexValue(t[i+2])<<8 | hexValue(t[i+3])<<4 | hexValue(t[i+4])
}

func hexValue(c byte) rune { return rune(hexValues[c]) }

var hexValues = func() (values [256]int8) {
	for c := range values {
		values[c] = int8(bytes.IndexByte([]byte("0123456789abcdef"), toLower(byte(c))))
	}
	return values
}()

// indexEither returns the first a or b at or after i, or len(t).
func indexEither(t []byte, i int, a, b byte) int {
	for as, bs := ones*uint64(a), ones*uint64(b); i+8 <= len(t); i += 8 {
		w := load(t[i:])
		if found := zeroBytes(w^as) | zeroBytes(w^bs); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(t) && t[i] != a && t[i] != b {
		i++
	}
	return min(i, len(t))
}
