// Package redact masks secrets and personal data in text and in JSON.
//
// A scan takes JSON apart into strings and numbers (document.go), undoes the
// escapes of each string (unescape.go, decode.go), and sweeps what is left once for all the
// kinds (sweep.go). Findings are mapped back to the bytes that arrived, and
// only those bytes are replaced.
package redact

import (
	"math/bits"
	"slices"
	"unicode/utf8"
	"unsafe"
)

// Kinds is a set of built-in detectors.
type Kinds uint16

// The kinds, in the order of KindNames.
const (
	Secret Kinds = 1 << iota
	Email
	Phone
	Card
	IBAN
	SSN
	CNID
	IP

	All = Secret | Email | Phone | Card | IBAN | SSN | CNID | IP
)

// KindNames holds the name that each kind has in a config and in its mask.
var KindNames = []string{"secret", "email", "phone", "card", "iban", "ssn", "cn_id", "ip"}

// ParseKind returns the kind with the given name.
func ParseKind(name string) (Kinds, bool) {
	if i := slices.Index(KindNames, name); i >= 0 {
		return 1 << i, true
	}
	return 0, false
}

// mask returns what replaces a finding of a single kind.
func (k Kinds) mask() string { return kindMasks[bits.TrailingZeros16(uint16(k))] }

// Rules says what to mask. The zero Rules masks nothing. Its methods may be
// called concurrently. Masking their output again changes nothing, unless each
// mask uncovers a new match of a pattern, as with `\b\d`, more than eight times.
type Rules struct {
	Kinds       Kinds
	Patterns    []*Pattern
	Credentials *Credentials
}

// IsZero reports whether r masks nothing.
func (r Rules) IsZero() bool { return r.Kinds == 0 && len(r.Patterns) == 0 && r.Credentials == nil }

// Text masks plain text, which may be or hold JSON. If nothing is found it
// returns s itself, without allocating.
func (r Rules) Text(s string) string {
	out, _, changed := r.apply(bytesOf(s), len(s), asText)
	if !changed {
		return s
	}
	return unsafe.String(unsafe.SliceData(out), len(out))
}

// JSON masks the strings, member names and numbers of one valid JSON value,
// and leaves every other byte as it was. A masked number becomes a string. A
// masked name that would repeat another gains a suffix such as "#2". If nothing
// is found it returns v itself, without allocating. It never writes to v.
func (r Rules) JSON(v []byte) (out []byte, changed bool) {
	out, _, changed = r.apply(v, len(v), asJSON)
	return out, changed
}

// HeadSlack is how far past its limit Head reads, to recognize what straddles
// the cut. Kinds and credentials are recognized whatever their length, and a
// pattern if its match ends within the slack.
const HeadSlack = 1024

// Head returns about the first limit bytes of JSON text, masked, and ending in
// "…" if there was more. It cuts neither a character nor a mask. v may be cut
// off anywhere, provided that it keeps limit+HeadSlack bytes if it had as many.
func (r Rules) Head(v []byte, limit int) string {
	limit = max(limit, 0)
	form := asJSON
	if len(v)-limit >= HeadSlack {
		v, form = v[:limit+HeadSlack], asCutJSON
	}
	out, cut, _ := r.apply(v, min(limit, len(v)), form)
	cut = pastMask(out, min(cut, limit)) // masks may be longer than what they replace
	if cut == len(out) && form == asJSON {
		return string(out)
	}
	for back := 1; back < utf8.UTFMax && cut > 0 && cut < len(out) && !utf8.RuneStart(out[cut]); back++ {
		cut--
	}
	return string(out[:cut]) + "…"
}

// Finding is a range of bytes that Text would replace.
type Finding struct {
	Start, End int
	Name       string // of the kind or the pattern
}

// Find returns what one scan of s finds, in order and without overlaps.
func (r Rules) Find(s string) []Finding {
	sc := newScanner(r)
	defer sc.release()
	sc.scan(bytesOf(s), len(s), asText)
	var found []Finding
	for _, f := range sc.found {
		found = append(found, Finding{f.start, f.end, maskName(f.mask)})
	}
	return found
}

// bytesOf returns the bytes of s, which must not be written to.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
