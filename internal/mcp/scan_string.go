package mcp

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strings"
	"unicode/utf16"

	"github.com/segmentio/asm/ascii"
)

// string reads the string that starts here.
func (s *scanner) string() (escaped bool, _ error) {
	for s.at++; ; escaped = true {
		s.at += plainPrefix(s.data[s.at:])
		if s.accept('"', '"') {
			return escaped, nil
		}
		if !s.accept('\\', '\\') {
			return false, s.unexpected("an escape or a closing quote")
		}
		if s.at < len(s.data) && simpleEscape[s.data[s.at]] {
			s.at++
		} else if err := s.unicodeEscape(); err != nil {
			return false, err
		}
		s.at += escapedPrefix(s.data[s.at:])
	}
}

var simpleEscape = [256]bool{'"': true, '\\': true, '/': true, 'b': true, 'f': true, 'n': true, 'r': true, 't': true}

func (s *scanner) unicodeEscape() error {
	r, ok := s.codeUnit()
	if !ok {
		return s.unexpected("a valid escape")
	}
	if !s.strict || !utf16.IsSurrogate(r) {
		return nil
	}
	if s.accept('\\', '\\') {
		if low, ok := s.codeUnit(); ok && utf16.DecodeRune(r, low) != '\uFFFD' {
			return nil
		}
	}
	return s.unexpected("the other half of a surrogate pair")
}

// codeUnit reads "uXXXX".
func (s *scanner) codeUnit() (rune, bool) {
	r := codeUnit(s.data[s.at:])
	if r >= 0 {
		s.at += len("uXXXX")
	}
	return r, r >= 0
}

// codeUnit returns the value of a leading "uXXXX", or a negative number.
func codeUnit(b []byte) rune {
	if len(b) < 5 || b[0] != 'u' {
		return -1
	}
	return rune(hexValue[b[1]])<<12 | rune(hexValue[b[2]])<<8 | rune(hexValue[b[3]])<<4 | rune(hexValue[b[4]])
}

var hexValue = func() (values [256]int8) {
	for c := range values {
		values[c] = int8(max(strings.IndexByte("0123456789abcdef", byte(c)), strings.IndexByte("0123456789ABCDEF", byte(c))))
	}
	return values
}()

const ones, tops = 0x0101010101010101, 0x8080808080808080

// special sets the top bit of each byte of w that is a quote, a backslash or a
// control character. Adding to the low seven bits of a byte carries into the
// top one exactly when they are large enough.
func special(w uint64) uint64 {
	low := w &^ tops
	// Flipping bit 1 maps the quote to just above the control characters, and them to each other.
	printable := (low ^ ones*2) + ones*(0x80-0x21)
	notBackslash := (low ^ ones*'\\') + ones*0x7f
	return ^(printable&notBackslash | w) & tops
}

// escapedPrefix passes over text that is dense with ordinary escapes, such as
// source code or JSON inside a string. Finding all those of a block at once
// spares a mispredicted branch for each. It stops at anything else.
func escapedPrefix(b []byte) (n int) {
	const block = 64
	for len(b)-n >= block+len(`\uXXXX`) {
		text := (*[block + len(`\uXXXX`)]byte)(b[n:])
		var found uint64
		for word := 0; word < block; word += 8 {
			// The multiplication gathers the eight top bits into one byte.
			found |= special(binary.LittleEndian.Uint64(text[word:])) * 0x02040810204081 >> 56 << word
		}
		end := block
		for found != 0 {
			i := bits.TrailingZeros64(found) % block
			if text[i] != '\\' {
				return n + i
			}
			if !simpleEscape[text[i+1]] {
				if r := codeUnit(text[i+1:]); r < 0 || utf16.IsSurrogate(r) {
					return n + i
				}
			}
			found &^= 3 << i
			end = max(block, i+2) // hex digits need no care, but an escaped quote does
		}
		n += end
	}
	return n
}

// plainPrefix returns how many bytes come before the first special one.
func plainPrefix(b []byte) int {
	rest := b
	for words := 1; len(rest) >= 8; words++ {
		if found := special(binary.LittleEndian.Uint64(rest)); found != 0 {
			return len(b) - len(rest) + bits.TrailingZeros64(found)/8
		}
		if rest = rest[8:]; words == 32 {
			rest = skipPlainASCII(rest)
		}
	}
	for len(rest) > 0 && rest[0] >= ' ' && rest[0] != '"' && rest[0] != '\\' {
		rest = rest[1:]
	}
	return len(b) - len(rest)
}

// skipPlainASCII passes over a long run, such as base64, with vector instructions.
func skipPlainASCII(b []byte) []byte {
	const block = 1024
	for len(b) >= block && bytes.IndexByte(b[:block], '\\') < 0 && bytes.IndexByte(b[:block], '"') < 0 && ascii.ValidPrint(b[:block]) {
		b = b[block:]
	}
	return b
}
