package redact

import "strings"

// urlPassword reads the authority that starts at i.
func (s *scanner) urlPassword(t []byte, i int) int {
	colon, lastAt, end := -1, -1, i
	for ; end < len(t) && !endsAuthority(t[end]); end++ {
		if t[end] == ':' && colon < 0 {
			colon = end
		} else if t[end] == '@' {
			lastAt = end
			// The host ends the authority, unless the password has an @ of its own.
			if host := skip(t, end+1, base64URL|dot); colon >= 0 && (at(t, host) == ',' || at(t, host) == ';') {
				break
			}
		}
	}
	if s.cut && end == len(t) && end-colon > 64 {
		lastAt = end // the @ may lie beyond the cut
	}
	// A port and then a list is no password: http://host:80,ana@example.com.
	port := skip(t, colon+1, digit)
	if colon >= 0 && lastAt > colon && (port == colon+1 || at(t, port) != ',' && !is(t, port, high)) &&
		(t[i] != '[' || hasAt(t, i, maskOpening)) && is(t, colon-1, base64URL|dot|slash) {
		if hasAt(t, colon+1-len(maskOpening), maskOpening) { // the user is masked already
			colon = indexEither(t[:lastAt], colon+1, ':', ':')
		}
		if colon < lastAt && !isPlaceholder(t[colon+1:lastAt]) {
			s.add(Secret, colon+1, lastAt)
		}
	}
	return i
}

func endsAuthority(c byte) bool {
	return c <= ' ' || c == '/' || c == '?' || c == '#' || c == '"' || c == '\\' || c == '`'
}

// authorization reads the token after "Bearer", or after "Authorization: Basic".
func (s *scanner) authorization(t []byte, scheme int) int {
	start := skip(t, skip(t, scheme, letter), blank)
	end := start
	for is(t, end, base64Std|base64URL|dot) || at(t, end) == '~' {
		end++
	}
	end = skip(t, skipBack(t, end, dot), equals)
	header := scheme
	for scheme-header < 8 && strings.IndexByte(" :=\"'\\", at(t, header-1)) >= 0 {
		header--
	}
	inHeader := hasFoldAt(t, header-len("authorization"), "authorization") ||
		scheme == 0 && hasFoldAt(s.label.name, len(s.label.name)-len("authorization"), "authorization")
	token := t[start:end]
	c := classesIn(token)
	switch {
	case len(token) < 6, !inHeader && t[scheme+1] == 'a':
	case c&digit == 0 && mentionsToken(token):
	case inHeader, len(token) >= 8 && c&digit != 0, len(token) >= 16 && !readsAsWords(token):
		s.add(Secret, start, end)
		return end
	}
	return start
}

// mentionsToken reports whether t is a stand-in such as YOUR_ACCESS_TOKEN.
func mentionsToken(t []byte) bool {
	for _, word := range [...]string{"token", "key", "here"} {
		if hasFoldAt(t, len(t)-len(word), word) {
			return true
		}
	}
	return false
}
