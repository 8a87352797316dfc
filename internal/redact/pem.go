package redact

import "bytes"

const pemDashes = "-----"

// privateKey reads a PEM or PGP private key, given the start of "BEGIN".
func (s *scanner) privateKey(t []byte, begin int) int {
	start := begin - len(pemDashes)
	if !hasAt(t, start, pemDashes) {
		return begin + 1
	}
	body := skip(t, begin, upper|digit|blank)
	if !hasAt(t, body, pemDashes) || !bytes.Contains(t[begin:body], []byte("PRIVATE KEY")) {
		return body
	}
	body += len(pemDashes)
	rest := t[body:]
	if n := bytes.Index(rest, []byte(pemDashes)); n >= 0 {
		rest = rest[:n]
	}
	end := body + len(rest)
	if hasAt(t, end, pemDashes+"END ") && holdsKey(rest) {
		end = skip(t, end+len(pemDashes), upper|digit|blank)
		if hasAt(t, end, pemDashes) {
			end += len(pemDashes)
		}
	} else if end = body + keyPrefix(rest); end == body {
		return body // code that merely mentions the label
	}
	s.add(Secret, start, end)
	return end
}

// holdsKey reports whether the text between two labels is base64, or has a
// line of it among the quotes or line numbers of a listing.
func holdsKey(t []byte) bool {
	if skip(t, 0, base64Std|equals|dot|space) == len(t) {
		return classesIn(t)&alnum != 0
	}
	for i := 0; i < len(t); i++ {
		end := skip(t, i, base64Std)
		if end-i >= 40 {
			return true
		}
		i = end
	}
	return false
}

// keyPrefix returns how much of t belongs to a key that has no closing label.
func keyPrefix(t []byte) (end int) {
	const longestGap = 16 // room for a listing's quotes or line numbers
	for i := skip(t, 0, space); i < len(t); i = skip(t, i, space) {
		word := skip(t, i, base64Std|equals)
		switch name := skip(t[:min(len(t), i+longestGap)], i, letter|dash); {
		case end == 0 && name > i && hasAt(t, name, ": "): // a header, such as DEK-Info
			header := indexEither(t, name, '\n', '\r')
			if header == len(t) {
				return header
			}
			i = header
		case word-i >= 40, word-i >= 16 && classesIn(t[i:word])&alnum == alnum:
			i, end = word, word
		case word > i && (end > 0 || hasAt(t, i, "MI")) && (word == len(t) || is(t, word, newline) || hasAt(t, word, "...")):
			return word // the short last line
		default:
			gap := i
			for gap-i < longestGap && gap < len(t) && skip(t[:min(len(t), gap+40)], gap, base64Std) < gap+40 {
				gap++
			}
			if gap-i == longestGap || gap == len(t) {
				return end
			}
			i = gap
		}
	}
	return end
}
