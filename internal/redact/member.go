package redact

import (
	"slices"
	"strconv"
)

// member is a name of an open object, and the range of scanner.found that lies in it.
type member struct{ name, found extent }

// memberName scans the name whose opening quote is at i, and returns its content.
func (s *scanner) memberName(v []byte, i, depth int) extent {
	end, escaped, quiet := s.readString(v, i+1)
	name, first := extent{i + 1, end}, len(s.found)
	if !quiet {
		s.label = label{isName: true}
		s.string(v, name, escaped, depth, false)
	}
	s.members = append(s.members, member{name, extent{first, len(s.found)}})
	if len(s.found) > first {
		s.frames[len(s.frames)-1].renamed = true
		s.settled = false
	}
	return name
}

func (s *scanner) closeFrame(v []byte) frame {
	f := s.frames[len(s.frames)-1]
	if f.renamed {
		s.keepNamesUnique(v, s.members[f.members:])
	}
	s.frames, s.members = s.frames[:len(s.frames)-1], s.members[:f.members]
	return f
}

// keepNamesUnique numbers the masked names that would repeat another.
func (s *scanner) keepNamesUnique(v []byte, members []member) {
	taken := make(map[string]bool, len(members))
	for _, m := range members {
		if m.found.start == m.found.end {
			taken[s.maskedName(v, m)] = true
		}
	}
	repeats := map[string]int{}
	for _, m := range members {
		if m.found.start == m.found.end {
			continue
		}
		last := &s.found[m.found.end-1]
		plain, mask := s.maskedName(v, m), last.mask
		name := plain
		for taken[name] {
			repeats[plain]++
			last.mask = numbered(mask, repeats[plain]+1)
			name = s.maskedName(v, m)
		}
		taken[name] = true
	}
}

// numbered puts the suffix inside any quotes that the mask has.
func numbered(mask string, n int) string {
	end := slices.Index(bytesOf(mask), ']') + 1
	return mask[:end] + "#" + strconv.Itoa(n) + mask[end:]
}

// maskedName returns the name as a reader of the output will decode it.
func (s *scanner) maskedName(v []byte, m member) string {
	found := slices.Clone(s.found[m.found.start:m.found.end])
	move(found, -m.name.start)
	return string(unescape(nil, replace(m.name.in(v), found)))
}
