package redact

import "math/bits"

// A trigger is four bytes that a finding must contain. The sweep matches all
// of them at once with the shift-or algorithm, in 16 bits for each position,
// so a byte that completes none costs one table lookup.
const (
	onNumber = iota
	onIBAN
	onEmail
	onIPv6
	onURL
	onMember
	onAssignment
	onSyntax // a string ends, or may need decoding or taking apart
	onPrefix // and every bit above it, among which the prefixes are shared out

	triggerBits  = 16
	lastPosition = 3 * triggerBits
)

// mismatches has a bit clear if the byte fits that trigger at that position.
var mismatches = func() (table [256]uint64) {
	type test func(c byte) bool
	allow := func(trigger int, tests ...test) {
		for position, fits := range tests {
			for c := range table {
				if fits(byte(c)) {
					table[c] |= 1 << (position*triggerBits + trigger)
				}
			}
		}
	}
	of := func(want class, others ...byte) test {
		return func(c byte) bool { return classes[c]&want != 0 || indexEither(others, 0, c, c) < len(others) }
	}
	anything := func(byte) bool { return true }
	boundary := func(c byte) bool { return classes[c]&alnum == 0 }

	allow(onNumber, boundary, of(digit), of(digit|dash|dot, ' ', '(', ')', 0xC2, 0xE2, 0xE3), of(digit|dash|dot|high, ' ', '(', ')'))
	allow(onIBAN, boundary, of(letter), of(letter), of(digit))
	allow(onEmail, anything, of(localPart|high), of(0, '@'), of(alnum|high))
	allow(onIPv6, of(hex), of(hex), of(hex), of(0, ':'))
	allow(onURL, of(alnum), of(0, ':'), of(slash), of(slash))
	allow(onMember, anything, anything, of(0, '"', '\''), of(0, ':'))
	allow(onAssignment, of(letter), of(letter), of(letter), of(equals))
	allow(onSyntax, anything, anything, anything, of(0, '"', '\\', '%', wideLead, '{', '['))
	for i, f := range formats {
		// Prefixes with the same first letter are neighbours, and share a bit
		// without letting many other words through.
		trigger := onPrefix + i*(triggerBits-onPrefix)/len(formats)
		allow(trigger, boundary, of(0, f.prefix[0]), of(0, f.prefix[1]), of(0, f.prefix[2]))
	}
	for c := range table {
		table[c] = ^table[c]
	}
	return table
}()

// triggersFor says which triggers each set of kinds needs.
var triggersFor = func() (table [All + 1]uint16) {
	for trigger, kinds := range [...]Kinds{
		onNumber: Phone | Card | SSN | CNID | IP, onIBAN: IBAN, onEmail: Email, onIPv6: IP,
		onURL: Secret, onMember: Secret, onAssignment: Secret,
	} {
		for set := range table {
			if Kinds(set)&kinds != 0 {
				table[set] |= 1 << trigger
			}
			if Kinds(set)&Secret != 0 {
				table[set] |= ^uint16(1<<onPrefix - 1)
			}
		}
	}
	return table
}()

// triggers returns the bits of the state that clear when a trigger of these kinds ends.
func (k Kinds) triggers() uint64 { return uint64(triggersFor[k&All]) << lastPosition }

// afterBoundary is the state at the start of a text, as if three zero bytes came before it.
var afterBoundary = mismatches[0] | mismatches[0]<<triggerBits | mismatches[0]<<(2*triggerBits) | 0xffff<<lastPosition

// nextTrigger returns the offset at which a wanted trigger ends, or len(t).
// It is kept out of line so that its loop has the registers to itself.
//
//go:noinline
func nextTrigger(t []byte, i int, state, wanted uint64) (int, uint64) {
	for ; uint(i) < uint(len(t)); i++ {
		if state = state<<triggerBits | mismatches[t[i]]; ^state&wanted != 0 {
			break
		}
	}
	return i, state
}

// sweep finds the built-in kinds in decoded text.
func (s *scanner) sweep(t []byte) {
	wanted := s.Kinds.triggers()
	// Each detector returns how far it has dealt with, and is not asked again
	// before there. That keeps the sweep linear.
	var done [onPrefix + 1]int
	s.phoneEnd = 0
	state := afterBoundary
	for i := 0; ; i++ {
		if i, state = nextTrigger(t, i, state, wanted); i >= len(t) {
			return
		}
		for fired := (^state & wanted) >> lastPosition; fired != 0; fired &= fired - 1 {
			trigger := min(bits.TrailingZeros64(fired), onPrefix)
			if i-2 >= done[trigger] || i < 2 {
				done[trigger] = s.examine(trigger, t, i)
			}
		}
	}
}

// examine runs the detector whose trigger ends at i.
func (s *scanner) examine(trigger int, t []byte, i int) (done int) {
	switch trigger {
	case onNumber:
		return s.digits(t, i-2)
	case onIBAN:
		return s.iban(t, i-2)
	case onEmail:
		return s.email(t, i-1)
	case onIPv6:
		return s.ipv6(t, i)
	case onURL:
		return s.urlPassword(t, i+1)
	case onMember:
		return s.secretMember(t, i)
	case onAssignment:
		return s.secretAssignment(t, i)
	}
	return s.prefixed(t, i-2)
}
