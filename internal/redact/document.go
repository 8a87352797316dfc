package redact

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// label holds the member names that say what a value is, as they were written.
type label struct {
	name   []byte // of the value, or of the array that it is in
	parent []byte // of the object that the member is in
	isName bool   // the text is itself a member name
}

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
		if s.label = (label{name: name.in(v), parent: parent.in(v), isName: outer.isName}); name.end == 0 {
			s.label = outer
		}
		switch c {
		case '{', '[':
			s.frames = append(s.frames, frame{object: c == '{', name: name, parent: parent, members: len(s.members)})
			wantName, afterValue = c == '{', false
			i++
		case '"':
			end, escaped := stringEnd(v, i+1)
			s.string(v, extent{i + 1, end}, escaped, depth, s.Kinds&Secret != 0 && name.end > 0)
			i = end + 1
		default:
			end := literalEnd(v, i)
			if end == i {
				return false
			}
			s.number(v, i, end)
			i = end
		}
	}
	return true
}

// string scans the content of a string, which may be masked whole for its name.
func (s *scanner) string(v []byte, e extent, escaped bool, depth int, named bool) {
	raw, first := e.in(v), len(s.found)
	t := raw
	if escaped {
		t = s.decode(raw, nextEscape)
	}
	if named && s.namesSecret(s.label.name, t) {
		s.wholeSecret(t)
	} else if len(t) >= shortestFinding || len(s.Patterns) > 0 {
		s.text(t, depth+1)
	}
	if escaped {
		s.held--
		restore(s.found[first:], raw, nextEscape)
	}
	for i := first; i < len(s.found); i++ {
		f := &s.found[i]
		f.start, f.end = f.start+e.start, f.end+e.start
		if f.mask[0] != '[' {
			f.mask = escaper.Replace(f.mask)
		}
	}
}

// shortestFinding is the length of the shortest email address and credential.
const shortestFinding = 6

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func quoted(mask string) string { return `"` + mask + `"` }

// wholeSecret masks all of t, with a JSON string if t is a JSON document.
func (s *scanner) wholeSecret(t []byte) {
	first, mask := len(s.found), Secret.mask()
	if start, end := s.nextOwnMask(t, 0); end-start == len(t) || start == 1 && end == len(t)-1 && t[0] == '"' && t[end] == '"' {
		return
	}
	s.found = append(s.found[:first], span{0, len(t), mask})
	if opensDocument(t) && jsontext.Value(t).IsValid() {
		s.found[first].mask = quoted(mask)
	}
}

// stringEnd returns the closing quote of the string whose content starts at i, or len(v).
func stringEnd(v []byte, i int) (end int, escaped bool) {
	for {
		if i = indexEither(v, i, '"', '\\'); i == len(v) || v[i] == '"' {
			return i, escaped
		}
		i, escaped = i+2, true
	}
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
