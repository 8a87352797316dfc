package redact

// group is a run of digits.
type group struct {
	start, end int
	through    int  // how many digits the run has up to its end
	separator  byte // before it: ' ', '-', '.', or ')' or '(' beside parentheses
}

func (g group) size() int { return g.end - g.start }

// run is groups of digits with one separator between each two.
type run struct {
	start  int  // includes a plus sign or an opening parenthesis
	plus   bool // starts with +
	area   bool // the first group is in parentheses
	more   bool // goes on beyond the groups that were read
	count  int
	groups [8]group
	digits [24]byte
}

// number returns the digits of the first n groups.
func (r *run) number(n int) []byte { return r.digits[:r.groups[n-1].through] }

// shape returns the sizes of the first n groups as hexadecimal digits, so that 555-0100 is 0x34.
func (r *run) shape(n int) (shape uint32) {
	for _, g := range r.groups[:n] {
		shape = shape<<4 | uint32(min(g.size(), 15))
	}
	return shape
}

// separatedBy returns the separator that groups from to n share, or 0.
func (r *run) separatedBy(from, n int) byte {
	for _, g := range r.groups[from+1 : n] {
		if g.separator != r.groups[from+1].separator {
			return 0
		}
	}
	return r.groups[from+1].separator
}

// separatorAt reads a space, dash or dot, in its ASCII or typographic form.
func separatorAt(t []byte, i int) (separator byte, width int) {
	switch c := at(t, i); {
	case c == ' ' || c == '-' || c == '.':
		return c, 1
	case c < 0xC2:
	case hasAt(t, i, "\u00a0"):
		return ' ', 2
	case hasAt(t, i, "\u3000"), hasAt(t, i, "\u2009"), hasAt(t, i, "\u202f"):
		return ' ', 3
	case hasAt(t, i, "\xe2\x80") && at(t, i+2) >= 0x90 && at(t, i+2) <= 0x94: // hyphen to em dash
		return '-', 3
	}
	return 0, 0
}

// read takes the groups that start at i, as many as could make one finding.
func (r *run) read(t []byte, i int) {
	r.start = i
	if at(t, i-1) == '(' && at(t, skip(t, i, digit)) == ')' {
		r.start, r.area = i-1, true
	}
	if at(t, r.start-1) == '+' && !is(t, r.start-2, digit|plus) {
		r.start, r.plus = r.start-1, true
		if at(t, r.start-1) == '(' && at(t, skip(t, i, digit)) == ')' {
			r.start--
		}
	}
	closes := at(t, r.start) == '(' || r.area
	for total, separator := 0, byte(0); ; {
		end := skip(t, i, digit)
		if r.count == len(r.groups) || total+end-i > len(r.digits) {
			r.more = true
			return
		}
		total += copy(r.digits[total:], t[i:end])
		r.groups[r.count] = group{i, end, total, separator}
		r.count++
		if closes {
			end++
		}
		var width int
		separator, width = separatorAt(t, end)
		if i = end + width; closes {
			separator, closes = ')', false
		}
		if separator == ' ' && r.plus && hasAt(t, i, "- ") {
			i += 2
		}
		if at(t, i) == '(' && r.count == 1 && at(t, skip(t, i+1, digit)) == ')' {
			i, separator, closes = i+1, '(', true
		}
		if separator == 0 || !is(t, i, digit) {
			return
		}
	}
}

// endsAt reports whether a number can end at i, and is not the start of an
// identifier, a decimal or a longer code.
func endsAt(t []byte, i int) bool {
	switch at(t, i) {
	case '.', '_':
		return !is(t, i+1, digit)
	case '-':
		return !is(t, i+1, digit) && classesIn(t[i+1:skip(t[:min(len(t), i+13)], i+1, alnum)])&digit == 0
	}
	return !is(t, i, alnum)
}

// digits examines the number that starts a word at i.
func (s *scanner) digits(t []byte, i int) (done int) {
	first := skip(t, i, digit)
	// Most numbers are short and alone.
	if first-i < 7 && !is(t, first, blank|dash|dot|high) && at(t, first) != ')' && at(t, first) != '(' {
		return first
	}
	if at(t, i-1) == '.' && !is(t, i-2, letter|dot|high) || at(t, i-1) == '.' && is(t, skipBack(t, i-1, letter)-1, digit) {
		return first // a fraction, or a later part of a version
	}
	var r run
	if r.read(t, i); r.count == 0 || len(r.number(r.count)) < 4 {
		return first
	}
	if end := s.ipv4(t, &r); end > 0 {
		s.add(IP, i, end)
		return end
	}
	if len(r.number(r.count)) < 7 || at(t, i-1) == '-' && is(t, i-2, digit) {
		return first
	}
	kind, start, end := s.classify(t, &r)
	if kind == 0 {
		return first
	}
	if s.add(kind, start, end); kind == Phone {
		s.phoneEnd = end
	}
	return end
}

// classify says what a run is, whichever kinds are wanted, so that a card
// which is not to be masked is not taken for a phone number.
func (s *scanner) classify(t []byte, r *run) (kind Kinds, start, end int) {
	start = r.groups[0].start
	if r.count > 2 && isDate(r) && !r.plus {
		return 0, 0, 0
	}
	context := lazyCues{s: s, t: t, at: r.start}
	if end = cnID(t, r, &context); end > 0 {
		if s.Kinds&CNID != 0 || card(t, r, &context) == 0 {
			return CNID, start, end
		}
	}
	if r.plus {
		if end = phone(t, r, &context); end > 0 {
			return Phone, r.start, end
		}
	}
	if end = card(t, r, &context); end > 0 {
		return Card, start, end
	}
	if end = ssn(t, r, &context); end > 0 {
		return SSN, start, end
	}
	if end = phone(t, r, &context); end > 0 {
		return Phone, r.start, end
	}
	return 0, 0, 0
}

// isDate reports whether the first three groups are a date, in any usual order.
func isDate(r *run) bool {
	a, b, c := r.groups[0], r.groups[1], r.groups[2]
	if b.separator != c.separator || b.separator != '-' && b.separator != '.' || b.size() > 2 {
		return false
	}
	x, y, z := decimal(r.digits[:a.through]), decimal(r.digits[a.through:b.through]), decimal(r.digits[b.through:c.through])
	isYear := func(n int) bool { return n >= 1900 && n < 2200 }
	return isYear(x) && y <= 12 && c.size() <= 2 && z <= 31 || a.size() <= 2 && max(x, y) <= 31 && isYear(z)
}

// number examines a JSON number, which is masked whole and as a string.
func (s *scanner) number(v []byte, start, end int) {
	t, kind := v[start:end], Kinds(0)
	if len(t) < shortestFinding {
		return
	}
	if s.Credentials != nil && len(s.Credentials.find(nil, t, false)) > 0 {
		s.found = append(s.found, span{start, end, quoted(Secret.mask())})
		return
	}
	if n := skip(t, 0, digit); n == len(t) || string(t[n:]) == ".0" { // as a column of floats is exported
		var r run
		if r.read(t[:n], 0); r.count == 1 && n >= 7 && s.Kinds != 0 {
			s.phoneEnd = 0
			kind, _, _ = s.classify(t[:n], &r)
		}
	}
	if kind&s.Kinds != 0 && (kind != Phone || s.cuesOfLabel()&cuePhone != 0) {
		s.found = append(s.found, span{start, end, quoted(kind.mask())})
	}
}
