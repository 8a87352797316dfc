package redact

import "bytes"

// ipv4 returns the end of the address that the run starts with, or 0.
func (s *scanner) ipv4(t []byte, r *run) int {
	if r.count < 4 || r.plus {
		return 0
	}
	var octets [4]int
	for i := range octets {
		g := r.groups[i]
		if i > 0 && g.separator != '.' || g.size() > 3 || g.size() > 1 && t[g.start] == '0' {
			return 0
		}
		if octets[i] = decimal(t[g.start:g.end]); octets[i] > 255 {
			return 0
		}
	}
	start, end := r.groups[0].start, r.groups[3].end
	// tcpdump writes the port as a fifth part. Any other is a version or an OID.
	if at(t, end) == '.' && is(t, end+1, digit) {
		if port := skip(t, end+1, digit); octets[0] < 10 || !hasAt(t, port, " > ") && !hasAt(t, port, ": ") {
			return 0
		}
	}
	// This host, no host, multicast groups and netmasks identify nobody.
	if is(t, end, letter) || octets[0] == 0 || octets[0] == 127 || octets[0] >= 224 {
		return 0
	}
	cues := s.cuesBefore(t, start)
	if cues&cueAddress == 0 && (cues&cueVersion != 0 || namesRelease(t, start, end, octets)) {
		return 0
	}
	return end
}

// namesRelease reports whether four numbers are placed as a version or a heading is.
func namesRelease(t []byte, start, end int, octets [4]int) bool {
	if at(t, start-1) == '/' { // Chrome/120.0.0.0
		product := skipBack(t, start-1, letter)
		return is(t, product, upper) && at(t, product-1) != '/'
	}
	// Public resolvers such as 8.8.4.4 are the addresses in use that look like headings.
	small := octets[0] != 10 && max(octets[0], octets[1], octets[2], octets[3]) < 40 && (octets[0] != octets[1] || octets[2] != octets[3])
	if small && isCitation(t, start) {
		return true
	}
	if octets[0] >= 10 {
		return false
	}
	before := at(t, start-1)
	return before == '-' || before == '_' || before == '^' || before == '~' || hasAt(t, start-2, "==") || hasAt(t, start-2, ">=") ||
		small && (before == '@' || before == '#' || is(t, end, dash) && is(t, end+1, letter) ||
			(at(t, end) == ' ' && is(t, end+1, upper) && is(t, end+2, lower)))
}

// isCitation reports whether t[i] opens a comment or follows the name of a standard.
func isCitation(t []byte, i int) bool {
	before := t[max(0, i-32):i]
	for _, mark := range [...]string{"RFC", "§", "ection", "ISO", "IEEE"} {
		if bytes.Contains(before, []byte(mark)) {
			return true
		}
	}
	return hasAt(t, i-3, "// ") || hasAt(t, i-3, "## ")
}

// ipv6 examines the hexadecimal digits and colons around a colon.
func (s *scanner) ipv6(t []byte, colon int) int {
	start := skipBack(t, colon, hex)
	if is(t, start-1, letter|underscore) || colon-start > 4 {
		return colon // the end of a word, as in "source:2001:db8::1"
	}
	if n := skipBack(t, start-1, hex); at(t, start-1) == ':' && n < start-1 && start-n <= 3 && !is(t, n-1, alnum) {
		start = n // a first group too short to be a trigger
	}
	end, groups, compressed := start, 0, false
	for groups < 8 {
		next := skip(t, end, hex)
		if next == end || next-end > 4 {
			break
		}
		end, groups = next, groups+1
		if hasAt(t, end, "::") && !compressed {
			end, compressed = end+2, true
			continue
		}
		if groups == 8 || at(t, end) != ':' || !is(t, end+1, hex) {
			break
		}
		end++
	}
	if at(t, end) == '.' && is(t, end+1, digit) && (compressed || groups == 7) { // ends in an IPv4 address
		end, groups = skipBack(t, skip(t, end, digit|dot), dot), groups+1
	}
	if more := skip(t, end+1, hex); groups == 8 && at(t, end) == ':' && more > end+1 && at(t, more) == ':' && is(t, more+1, hex) {
		for is(t, end, hex) || at(t, end) == ':' {
			end++ // a fingerprint
		}
		return end
	}
	if is(t, end, alnum|underscore) {
		return colon
	}
	isMask := hasFoldAt(t, start, "ffff:")
	if groups == 8 && !compressed && !isMask || compressed && groups < 8 && isUnicast(t[start:end], groups) {
		s.add(IP, start, end)
		return end
	}
	return colon
}

// isUnicast tells a shortened address from a path such as dead::beef or a
// slice such as [2000::2], by the ranges that hosts are given.
func isUnicast(address []byte, groups int) bool {
	if groups >= 4 && classesIn(address)&digit != 0 {
		return true
	}
	if skip(address, 0, hex) != 4 || groups < 2 {
		return false
	}
	first := hexValue(address[0])<<12 | hexValue(address[1])<<8 | hexValue(address[2])<<4 | hexValue(address[3])
	global := first>>13 == 1 && (groups > 2 || classesIn(address)&letter != 0)
	return global || first>>9 == 0xfc>>1 || first>>6 == 0xfe80>>6
}
