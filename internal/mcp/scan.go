package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/segmentio/asm/utf8"
)

// scanner validates JSON in place, in one pass that also bounds its depth and
// refuses duplicate names. jsontext has no depth limit to set and reads strings
// a byte at a time, which would be a third of the cost of a large call; a test
// holds the two to the same verdicts.
type scanner struct {
	data     []byte
	at       int
	depth    int
	maxDepth int
	// strict refuses broken Unicode. JavaScript servers that cut a string inside
	// a surrogate pair send half of it, and their clients accept that, so what a
	// server sends is not held to it.
	strict bool
	// splitting skips the search for duplicates, in what has been or will be checked.
	splitting bool
	names     [][]byte // of the objects that are open
}

// Errors for JSON that is well formed, but not accepted.
var (
	errTooDeep   = errors.New("JSON is nested too deeply")
	errDuplicate = errors.New("ambiguous JSON: duplicate key")
)

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(data []byte, maxDepth int, strict bool) *scanner {
	s := scanners.Get().(*scanner)
	*s = scanner{data: data, maxDepth: maxDepth, strict: strict, names: s.names[:0]}
	return s
}

func (s *scanner) release() {
	s.data = nil
	clear(s.names[:cap(s.names)])
	scanners.Put(s)
}

func (s *scanner) unexpected(wanted string) error {
	if s.at >= len(s.data) {
		return fmt.Errorf("malformed JSON: it ends where %s should be", wanted)
	}
	return fmt.Errorf("malformed JSON: %q at byte %d, where %s should be", s.data[s.at:s.at+1], s.at, wanted)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// end checks that the value that was read is all there is.
func (s *scanner) end() error {
	if s.peek(); s.at < len(s.data) {
		return s.unexpected("the end")
	}
	if s.strict && !utf8.Valid(s.data) {
		return errors.New("malformed JSON: it is not UTF-8")
	}
	return nil
}

// value validates the next value and returns its place in the input.
func (s *scanner) value() (Raw, error) {
	c, start := s.peek(), s.at
	var err error
	switch c {
	case '"':
		_, err = s.string()
	case '{':
		err = s.object(nil)
	case '[':
		err = s.array(nil)
	case 't':
		err = s.literal("true")
	case 'f':
		err = s.literal("false")
	case 'n':
		err = s.literal("null")
	default:
		err = s.number()
	}
	if err != nil {
		return nil, err
	}
	return s.data[start:s.at:s.at], nil
}

func (s *scanner) literal(word string) error {
	if rest := s.data[s.at:]; len(rest) < len(word) || string(rest[:len(word)]) != word {
		return s.unexpected("a value")
	}
	s.at += len(word)
	return nil
}

func (s *scanner) accept(a, b byte) bool {
	ok := s.at < len(s.data) && (s.data[s.at] == a || s.data[s.at] == b)
	if ok {
		s.at++
	}
	return ok
}

func (s *scanner) digits() bool {
	start := s.at
	for s.at < len(s.data) && s.data[s.at]-'0' <= 9 {
		s.at++
	}
	return s.at > start
}

func (s *scanner) number() error {
	s.accept('-', '-')
	if !s.accept('0', '0') && !s.digits() {
		return s.unexpected("a value")
	}
	if s.accept('.', '.') && !s.digits() {
		return s.unexpected("a digit")
	}
	if s.accept('e', 'E') {
		if s.accept('+', '-'); !s.digits() {
			return s.unexpected("a digit")
		}
	}
	return nil
}

// open enters an object or an array, and reports whether it has anything in it.
func (s *scanner) open(closer byte) (more bool, _ error) {
	if s.depth++; s.depth > s.maxDepth {
		return false, fmt.Errorf("%w: the limit is %d levels", errTooDeep, s.maxDepth)
	}
	if s.at++; s.peek() != closer {
		return true, nil
	}
	return s.next(closer)
}

// next steps over the comma before another element, or over the closer.
func (s *scanner) next(closer byte) (more bool, _ error) {
	switch s.peek() {
	case ',':
		s.at++
		return true, nil
	case closer:
		s.at++
		s.depth--
		return false, nil
	}
	return false, s.unexpected("a comma or " + string(closer))
}

// array reads the array that starts here.
func (s *scanner) array(each func(Raw)) error {
	more, err := s.open(']')
	for ; more; more, err = s.next(']') {
		v, err := s.value()
		if err != nil {
			return err
		}
		if each != nil {
			each(v)
		}
	}
	return err
}

// fewNames is how many names are quicker to compare than to hash.
const fewNames = 24

// object reads the object that starts here. If each is set, it must read the
// value of each member.
func (s *scanner) object(each func(name []byte) error) error {
	first := len(s.names)
	var many map[string]bool
	more, err := s.open('}')
	for ; more; more, err = s.next('}') {
		name, err := s.name()
		if err != nil {
			return err
		}
		switch {
		case !s.splitting && s.repeats(name, first, &many):
			err = fmt.Errorf("%w %.100q", errDuplicate, name)
		case each != nil:
			err = each(name)
		default:
			_, err = s.value()
		}
		if err != nil {
			return err
		}
	}
	s.names = s.names[:first]
	return err
}

// repeats notes a name of the object whose names start at first and go on in
// many, and reports whether it had that name already.
func (s *scanner) repeats(name []byte, first int, many *map[string]bool) bool {
	for _, earlier := range s.names[first:] {
		if bytes.Equal(earlier, name) {
			return true
		}
	}
	if len(s.names)-first < fewNames {
		s.names = append(s.names, name)
		return false
	}
	if *many == nil {
		*many = map[string]bool{}
	}
	seen := (*many)[string(name)]
	(*many)[string(name)] = true
	return seen
}

// name reads a member's name and its colon, and returns the name decoded.
func (s *scanner) name() ([]byte, error) {
	if s.peek() != '"' {
		return nil, s.unexpected("a quoted key")
	}
	start := s.at
	escaped, err := s.string()
	if err != nil {
		return nil, err
	}
	name := s.data[start+1 : s.at-1]
	if escaped {
		name = []byte(Unquote(s.data[start:s.at]))
	}
	if s.peek() != ':' {
		return nil, s.unexpected("a colon")
	}
	s.at++
	return name, nil
}
