package redact

// label holds the member names that say what a value is, as they were written.
type label struct {
	name   []byte // of the value, or of the array that it is in
	parent []byte // of the object that the member is in
	isName bool   // the text is itself a member name
}

// within returns the label of a value in the document that l labels.
func (l label) within(v []byte, name, parent extent) label {
	if name.end > 0 {
		l.name, l.parent = name.in(v), parent.in(v)
	}
	return l
}

// maxNesting is the most open objects and arrays that the JSON parser allows.
const maxNesting = 10_000

// nameTail is how much of a name is read for its meaning. One name labels every
// element of an array, so reading it must take constant time.
const nameTail = 128

// extent is a range of a document. Unlike a slice, it does not keep the
// document alive from the pool.
type extent struct{ start, end int }

func (e extent) in(v []byte) []byte { return v[e.start:e.end] }

// frame is an open object or array.
type frame struct {
	object       bool
	renamed      bool   // one of its names has a finding
	name, parent extent // its own label
	members      int    // where its members start in scanner.members
}

func opensDocument(t []byte) bool {
	c := at(t, skip(t, 0, space))
	return c == '{' || c == '[' || c == '"'
}

// document scans the tokens of v that start before stop. It accepts JSON, JSON
// lines, and either cut short. On anything else it finds nothing and returns false.
func (s *scanner) document(v []byte, stop, depth int) bool {
	first, frames, members, outer := len(s.found), len(s.frames), len(s.members), s.label
	ok := s.tokens(v, stop, depth, frames)
	for ok && len(s.frames) > frames {
		s.closeFrame(v)
	}
	if !ok {
		s.found = s.found[:first]
	}
	s.frames, s.members, s.label = s.frames[:frames], s.members[:members], outer
	return ok
}

func (s *scanner) tokens(v []byte, stop, depth, base int) bool {
	var name, parent extent
	outer := s.label
	wantName, afterValue := false, false
	for i := 0; i < stop; {
		c := v[i]
		switch c {
		case ' ', '\t', '\r', '\n':
			i = skip(v, i+1, space)
			continue
		case ',', ':':
			if len(s.frames) == base {
				return false
			}
			wantName, afterValue = c == ',' && s.frames[len(s.frames)-1].object, false
			i++
			continue
		case '}', ']':
			if len(s.frames) == base {
				return false
			}
			closed := s.closeFrame(v)
			name, parent = closed.name, closed.parent
			wantName, afterValue = false, len(s.frames) > base
			i++
			continue
		}
		if afterValue || wantName && c != '"' {
			return false
		}
		afterValue = true
		if wantName {
			name, parent = s.memberName(v, i, depth), s.frames[len(s.frames)-1].name
			i = name.end + 1
			continue
		}
		if s.Credentials != nil {
			if n := s.Credentials.documentAt(v[i:], s.cut); n > 0 {
				s.found = append(s.found, span{i, i + n, quoted(Secret.mask())})
				i += n
				continue
			}
		}
		end := i + 1
		switch c {
		case '{', '[':
			if len(s.frames)-base == maxNesting {
				return false
			}
			s.frames = append(s.frames, frame{object: c == '{', name: name, parent: parent, members: len(s.members)})
			wantName, afterValue = c == '{', false
		case '"':
			var escaped, quiet bool
			end, escaped, quiet = s.readString(v, i+1)
			named := s.Kinds&Secret != 0 && name.end > 0 && mayBeSecretName(name.in(v))
			if !quiet || named {
				s.label = outer.within(v, name, parent)
				s.string(v, extent{i + 1, end}, escaped, depth, named)
			}
			end++
		default:
			if end = literalEnd(v, i); end == i {
				return false
			}
			if end-i >= shortestFinding {
				s.label = outer.within(v, name, parent)
				s.number(v, i, end)
			}
		}
		i = end
	}
	return true
}

// literalEnd returns the end of the number, true, false or null at i, or i.
func literalEnd(v []byte, i int) int {
	if is(v, i, lower) {
		end := skip(v, i, lower)
		for _, word := range [...]string{"true", "false", "null"} {
			if word == string(v[i:end]) || end == len(v) && hasAt(bytesOf(word), 0, string(v[i:])) {
				return end
			}
		}
		return i
	}
	end := i
	if v[end] == '-' {
		end++
	}
	if at(v, end) == '0' {
		end++
	} else {
		end = skip(v, end, digit)
	}
	if at(v, end) == '.' {
		end = skip(v, end+1, digit)
	}
	if at(v, end)|0x20 == 'e' {
		end = skip(v, skip(v, end+1, plus|dash), digit)
	}
	return end
}
