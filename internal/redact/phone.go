package redact

import "bytes"

// phone returns the end of the phone number that the run starts with, or 0.
func phone(t []byte, r *run, context *lazyCues) int {
	// A form that needs no context may have another number after it.
	for n := r.count; n > 0; n-- {
		if digits := len(r.number(n)); digits >= 7 && digits <= 16 {
			if end := phoneEnd(t, r.groups[n-1].end); end > 0 && isPhoneForm(t, r, n, context) {
				return end
			}
		}
	}
	n := r.count
	for n > 1 && (len(r.number(n)) > 15 || r.groups[n-2].size() >= 7 || phoneEnd(t, r.groups[n-1].end) == 0) {
		n--
	}
	number, end := r.number(n), phoneEnd(t, r.groups[n-1].end)
	if len(number) < 7 || len(number) > 15 || end == 0 || n == 2 && r.groups[1].separator == '.' && !r.plus ||
		n == 4 && r.separatedBy(n) == '.' && r.shape(n)&0xcccc == 0 && r.shape(n) != 0x2222 {
		return 0 // too short or long, a decimal, or like an IP address
	}
	cues := context.get()
	switch {
	case cues&cueOther != 0:
	case cues&cuePhone != 0 && (n > 1 || !isUnixTime(number) || cues&cueAdjacent != 0):
		return end
	case n > 1 && r.groups[0].size() > 1 && !isRange(r, n) && (cues&cueCall != 0 || labelAfter(t, end)):
		return end
	case len(number) >= 10 && len(number) <= 11 && !isUnixTime(number) && (cues&cueCall != 0 && cues&cueAt != 0 || labelAfter(t, end)):
		return end
	}
	return 0
}

func isUnixTime(number []byte) bool {
	return number[0] == '1' && (len(number) == 10 || len(number) == 13)
}

// isRange reports whether the groups read as 2019-2024 or 1000-2000.
func isRange(r *run, n int) bool {
	if n != 2 || r.groups[1].separator != '-' {
		return false
	}
	low, high := decimal(r.number(1)), decimal(r.number(2)[r.groups[0].through:])
	return low < high && (low >= 1900 && high < 2100 || low%100 == 0 && high%100 == 0)
}

// phoneEnd returns the end of any extension after the digits that end at i, or
// 0 if a number cannot end there.
func phoneEnd(t []byte, i int) int {
	word := i
	if at(t, word) == ' ' {
		word++
	}
	if c := toLower(at(t, word)); c == 'x' || c == 'e' || c == "转"[0] {
		for _, mark := range [...]string{"x", "ext. ", "ext.", "ext ", "ext", "转"} {
			from := word + len(mark)
			if end := skip(t, from, digit); hasFoldAt(t, word, mark) && end > from && end-from <= 6 && endsAt(t, end) {
				return end
			}
		}
	}
	if !endsAt(t, i) || at(t, i) == ':' && is(t, i+1, digit) && is(t, i-3, blank) { // the hour of a time
		return 0
	}
	return i
}

// isPhoneForm reports whether the first n groups are written as only phone numbers are.
func isPhoneForm(t []byte, r *run, n int, context *lazyCues) bool {
	number, shape := r.number(n), r.shape(n)
	if r.plus {
		arithmetic := n == 1 && (is(t, r.start-1, alnum) || at(t, r.start-1) == ')' || at(t, r.start-1) == ']')
		return !arithmetic && (n != 2 || r.groups[1].separator != '.') && (isInternational(number, n > 1) ||
			shape == 0x134 && n == r.count && number[0] == '1') // without its area code
	}
	if n == 1 && len(number) != 11 {
		return false
	}
	if before := at(t, r.start-1); before == '_' || before == '#' || before == '$' || before == '/' && context.s.phoneEnd != r.start-1 ||
		before == '-' && !is(t, r.start-2, high) {
		return false // part of a path, a name or an amount
	}
	alone := n == r.count && !r.more && (at(t, r.start-1) != ' ' || !is(t, r.start-2, digit) || context.s.phoneEnd == r.start-1)
	var form bool
	switch {
	case isChineseMobile(number) && (n == 1 || shape == 0x344 || shape == 0x38) && r.groups[min(1, n-1)].separator != '.':
		form = string(number[2:]) != "000000000"
	case len(number) > 12 && isChineseMobile(bytes.TrimPrefix(bytes.TrimPrefix(number, []byte("00")), []byte("86"))):
		form = (n == 2 && shape&0xf == 11 || n == 4 && shape&0xfff == 0x344) && r.groups[1].separator != '.'
	case n == 1:
	case shape == 0x334: // North America
		separator := r.groups[2].separator
		form = number[0] >= '2' && (r.area || separator != ' ' && r.groups[1].separator == separator) ||
			alone && number[0] == '0' && number[1] != '0'
	case shape == 0x1334 && number[0] == '1', shape == 0x3334 && decimal(number[:3]) == 1:
		form = r.groups[3].separator != ' ' && r.groups[2].separator != ' '
	case !alone || r.groups[n-1].size() < 2:
	case r.area: // (02) 9876 5432, but not a year and pages
		area := r.groups[0].size()
		form = len(number) >= 9 && len(number) <= 12 && (area == 2 || area == 3 || area <= 5 && number[0] == '0') &&
			r.groups[n-1].separator != '.' && !is(t, r.start-1, alnum)
	case hasAt(number, 0, "00"):
		form = n > 2 && shape != 0x444 && r.groups[0].size() <= 5 && r.groups[0].size() >= 3 && r.groups[1].separator != '.' && isInternational(number[2:], true)
	case number[0] == '0':
		form = isNational(r, n) && !r.inTable(t, n, 1) && (shape != 0x22222 || at(t, r.groups[n-1].end) != '-') // a MAC address
	}
	return form && context.get()&cueOther == 0
}

// isNational recognizes a trunk prefix, an area code and a subscriber's number.
func isNational(r *run, n int) bool {
	number, separator := r.number(n), r.separatedBy(n)
	if area := r.groups[0].size(); len(number) < 10 || len(number) > 12 || area < 2 || area > 5 {
		return false
	}
	if r.shape(n) == 0x22222 { // France, unless it is counting
		return separator != 0 && decimal(number[2:4])+1 != decimal(number[4:6])
	}
	return r.shape(n) != 0x444 && r.shape(n) != 0x222222 && r.groups[1].separator != '.' && r.groups[n-1].separator != '.' && r.groups[1].size() > 1
}

func isChineseMobile(number []byte) bool {
	if len(number) != 11 || number[0] != '1' {
		return false
	}
	switch prefix := decimal(number[1:3]); prefix {
	case 40, 41, 42, 43, 44, 54, 60, 61, 63, 64, 68, 69, 79, 94:
		return false
	default:
		return prefix >= 30
	}
}

// isInternational checks the length of a number against its country code.
func isInternational(number []byte, grouped bool) bool {
	length := len(number)
	if number[0] == '1' || number[0] == '7' {
		return length == 11 && (grouped || number[1] >= '2')
	}
	if number[2] == '0' && grouped { // +44 (0)20
		length--
	}
	switch decimal(number[:2]) {
	case 45, 47, 65:
		return length == 10
	case 27, 31, 33, 34, 41, 48, 61:
		return length == 11
	case 44, 86, 90, 91:
		return length >= 11 && length <= 13
	case 28, 83, 89: // not assigned
		return false
	}
	// Ten digits with a sign are more often a 32-bit integer.
	return number[0] != '0' && length <= 14 && (length >= 11 || grouped && length >= 9)
}

// labelAfter reports whether a word such as "(mobile)" follows, and ends the phrase.
func labelAfter(t []byte, i int) bool {
	start := i
	for start-i < 3 && (is(t, start, blank|dash) || at(t, start) == '(') {
		start++
	}
	end := skip(t, start, letter)
	return cuesOfWord(t[start:end])&(cuePhone|cueLine) != 0 && !is(t, skip(t, end, blank), letter) && at(t, end) != ':'
}
