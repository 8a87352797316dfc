package redact

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// readString finds the end of the string whose content starts at i. Most names
// and short values are quiet: the same search has shown that they hold no finding.
func (s *scanner) readString(v []byte, i int) (end int, escaped, quiet bool) {
	if s.Credentials == nil && len(s.Patterns) == 0 {
		const short = 32 // a longer string is likely to need the sweep, which starts again
		window := v[:min(len(v), i+short)]
		if i, _ = nextTrigger(window, i, afterBoundary, s.Kinds.triggers()|1<<(lastPosition+onSyntax)); at(window, i) == '"' {
			return i, false, true
		}
	}
	end, escaped = stringEnd(v, i)
	return end, escaped, false
}

// string scans the content of a string, which may be masked whole for its name.
func (s *scanner) string(v []byte, e extent, escaped bool, depth int, named bool) {
	raw, first := e.in(v), len(s.found)
	t := raw
	if escaped {
		t = s.hold(unescape(s.spare(), raw))
	}
	level := notSecret
	if named {
		level = s.secrecyOfLabel()
	}
	if level != notSecret && level.covers(t) {
		s.wholeSecret(t)
	} else if len(t) >= shortestFinding || len(s.Patterns) > 0 {
		s.text(t, depth+1)
		s.settled = s.settled && (level == notSecret || len(s.found) == first)
	}
	if escaped {
		s.held--
		restoreUnescaped(s.found[first:], raw)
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
	mask := Secret.mask()
	if start, end := s.nextOwnMask(t, 0); end-start == len(t) || start == 1 && end == len(t)-1 && t[0] == '"' && t[end] == '"' {
		return
	}
	if opensDocument(t) && jsontext.Value(t).IsValid() {
		mask = quoted(mask)
	}
	s.found = append(s.found, span{0, len(t), mask})
}
