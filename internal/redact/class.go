package redact

import "encoding/binary"

// class is a set of sorts of byte.
type class uint16

const (
	digit class = 1 << iota
	lower
	upper
	hexLetter
	underscore
	dash
	dot
	plus
	slash
	equals
	blank // space or tab
	newline
	high // part of a character beyond ASCII

	letter    = lower | upper
	alnum     = letter | digit
	hex       = digit | hexLetter
	space     = blank | newline
	base64Std = alnum | plus | slash
	base64URL = alnum | dash | underscore
)

var classes = func() (table [256]class) {
	for c, members := range map[class]string{
		digit: "0123456789", lower: "abcdefghijklmnopqrstuvwxyz", upper: "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
		hexLetter: "abcdefABCDEF", underscore: "_", dash: "-", dot: ".", plus: "+", slash: "/", equals: "=",
		blank: " \t", newline: "\r\n",
	} {
		for _, b := range []byte(members) {
			table[b] |= c
		}
	}
	for b := 0x80; b < len(table); b++ {
		table[b] = high
	}
	return table
}()

// at returns t[i], or 0 beyond either end.
func at(t []byte, i int) byte {
	if uint(i) < uint(len(t)) {
		return t[i]
	}
	return 0
}

func is(t []byte, i int, c class) bool { return classes[at(t, i)]&c != 0 }

// skip returns the end of the run of c that starts at i.
func skip(t []byte, i int, c class) int {
	for i < len(t) && classes[t[i]]&c != 0 {
		i++
	}
	return i
}

// skipBack returns the start of the run of c that ends at i.
func skipBack(t []byte, i int, c class) int {
	for i > 0 && classes[t[i-1]]&c != 0 {
		i--
	}
	return i
}

// classesIn returns every class that t has a byte of.
func classesIn(t []byte) (c class) {
	for _, b := range t {
		c |= classes[b]
	}
	return c
}

func hasAt(t []byte, i int, s string) bool {
	return i >= 0 && len(t)-i >= len(s) && string(t[i:i+len(s)]) == s
}

// hasFoldAt is hasAt for text in any case. s must be in lower case.
func hasFoldAt(t []byte, i int, s string) bool {
	if i < 0 || len(t)-i < len(s) {
		return false
	}
	for j := range len(s) {
		if toLower(t[i+j]) != s[j] {
			return false
		}
	}
	return true
}

func toLower(c byte) byte {
	if classes[c]&upper != 0 {
		return c + 'a' - 'A'
	}
	return c
}

func backslashesBefore(t []byte, i int) (n int) {
	for at(t, i-n-1) == '\\' {
		n++
	}
	return n
}

// decimal returns the value of a few digits.
func decimal(digits []byte) (n int) {
	for _, d := range digits {
		n = n*10 + int(d-'0')
	}
	return n
}

const ones, tops = 0x0101010101010101, 0x8080808080808080

// zeroBytes sets the top bit of the first byte of w that is zero, and perhaps of later ones.
func zeroBytes(w uint64) uint64 { return (w - ones) &^ w & tops }

// equalBytes sets the top bit of exactly those bytes of w that equal c.
func equalBytes(w uint64, c byte) uint64 {
	w ^= ones * uint64(c)
	return ^(w&^tops + ones*0x7f | w) & tops
}

func load(t []byte) uint64 { return binary.LittleEndian.Uint64(t) }
