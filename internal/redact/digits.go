package redact

// digits examines the number that starts a word at i.
func (s *scanner) digits(t []byte, i int) (done int) {
	first := skip(t, i, digit)
	// Most numbers are short and alone.
	if first-i < 7 && !is(t, first, blank|dash|dot|high) && at(t, first) != ')' && at(t, first) != '(' {
		return first
	}
	if first-i == 4 && at(t, first) == '-' && at(t, first+3) == '-' && at(t, first+6) == 'T' {
		return first + 6 // an ISO timestamp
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
	return a.size() == 4 && x >= 1000 && y <= 12 && c.size() <= 2 && z <= 31 || a.size() <= 2 && max(x, y) <= 31 && z >= 1900 && z < 2200
}

// number examines a JSON number, which is masked whole and as a string.
func (s *scanner) number(v []byte, start, end int) {
	t := v[start:end]
	if s.Credentials != nil && len(s.Credentials.find(nil, t, false)) > 0 {
		s.found = append(s.found, span{start, end, quoted(Secret.mask())})
		return
	}
	// A column of floats is exported with ".0".
	n := skip(t, 0, digit)
	if n < 7 || n > 19 || n < len(t) && string(t[n:]) != ".0" || s.Kinds&(Phone|Card|SSN|CNID) == 0 {
		return
	}
	// No checksum vouches for fewer than 14 digits, so the name must.
	if n < 14 && s.cuesOfLabel()&(cuePhone|cueCard|cueSSN) == 0 {
		return
	}
	var r run
	r.read(t[:n], 0)
	s.phoneEnd = 0
	if kind, _, _ := s.classify(t[:n], &r); kind&s.Kinds != 0 && (kind != Phone || s.cuesOfLabel()&cuePhone != 0) {
		s.found = append(s.found, span{start, end, quoted(kind.mask())})
	}
}
