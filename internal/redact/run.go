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

// separatedBy returns the separator that the first n groups share, or 0.
func (r *run) separatedBy(n int) byte {
	for _, g := range r.groups[1:n] {
		if g.separator != r.groups[1].separator {
			return 0
		}
	}
	return r.groups[1].separator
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

// inTable reports whether the first n groups are cells in a row of a table or
// of a hexadecimal dump, by how many neighbours they have of the same width.
func (r *run) inTable(t []byte, n, neighbours int) bool {
	width := r.groups[0].size()
	for _, g := range r.groups[1:n] {
		if g.size() != width || g.separator != ' ' {
			return false
		}
	}
	left, right := skipBack(t, r.start, blank), skip(t, r.groups[n-1].end, blank)
	cells := 0
	for _, word := range [...][]byte{t[skipBack(t, left, alnum):left], t[right:skip(t, right, alnum)]} {
		// "de" and "be" are words too.
		if len(word) == width && skip(word, 0, hex) == width && string(word) != "de" && string(word) != "be" {
			cells++
		}
	}
	return cells >= neighbours
}
