package redact

import "bytes"

const localPart = alnum | dot | dash | underscore | plus

// alphabetic reports whether a two-byte letter starts at i: accented Latin,
// Greek or Cyrillic. Scripts written without spaces are left out, because
// nothing would show where the address starts.
func alphabetic(t []byte, i int) bool {
	lead, next := at(t, i), at(t, i+1)
	return lead >= 0xC3 && lead <= 0xD3 && next&0xC0 == 0x80 && (lead != 0xC3 || next&^0x20 != 0x97)
}

func (s *scanner) email(t []byte, sign int) int {
	start := localStart(t, sign)
	end := domainEnd(t, sign+1)
	if start == sign || end < 0 || at(t, end) == '(' && is(t, end+1, lower) {
		return sign
	}
	// In smtp://ana@example.com:secret@host the user is an address.
	if isUser := at(t, end) == ':' && at(t, skip(t, end+1, localPart)) == '@'; !isUser && inAuthority(t, start) {
		return sign
	}
	// git@github.com:x/y and ana@host.example:/srv are places, not mailboxes.
	if next := at(t, end); string(t[start:sign]) == "git" && (next == ':' || next == '/') ||
		next == ':' && at(t, skip(t, end+1, base64URL|dot)) == '/' || hasAt(t, end, ":~") {
		return sign
	}
	s.add(Email, start, end)
	return sign
}

func localStart(t []byte, sign int) int {
	start := sign
	for {
		start = skipBack(t, start, localPart)
		switch {
		case alphabetic(t, start-2):
			start -= 2
		case at(t, start-1) == '\'' && is(t, start-2, letter) && is(t, start, letter): // o'brien
			start--
		default:
			if i := bytes.LastIndex(t[start:sign], []byte("..")); i >= 0 && start+i+2 < sign {
				start += i
			}
			return skip(t[:sign], start, dot|dash|plus)
		}
	}
}

// domainEnd returns the end of the mail domain that starts at i, or -1.
func domainEnd(t []byte, i int) int {
	version := i
	if t[version] == 'v' {
		version++
	}
	if n := skip(t, version, digit); n > version && at(t, n) == '.' && is(t, n+1, digit) && at(t, skip(t, n+1, digit)) == '.' {
		return -1 // pkg@1.2.3-beta.rc
	}
	end := -1
	for labels := 0; ; labels++ {
		label := i
		for i = skip(t, i, alnum|dash); alphabetic(t, i); {
			i = skip(t, i+2, alnum|dash)
		}
		if i == label {
			return end
		}
		if labels > 0 {
			if n := topLevel(t[label:i]); n > 0 {
				end = label + n
			}
		}
		if at(t, i) != '.' {
			return end
		}
		i++
	}
}

// topLevel returns how much of a label can be a top-level domain.
func topLevel(label []byte) int {
	if hasAt(label, 0, "xn--") {
		return len(label)
	}
	n := skip(label, 0, letter|high)
	if n < 2 || is(label, n, digit) && skip(label, n, digit)-n < 7 {
		return 0
	}
	if n > 3 && classesIn(label[:n])&letter == letter { // m.Path@m.Version
		return 0
	}
	switch string(label[:n]) {
	case "png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "ico", "js", "mjs", "cjs", "jsx", "ts", "tsx", "css", "html",
		"json", "yaml", "yml", "go", "txt", "log", "tgz", "gz", "tar", "patch", "lock", "service", "socket", "timer", "target":
		return 0 // icon@2x.png, getty@tty1.service
	}
	return n
}

// inAuthority reports whether what starts at i is a URL's user or password.
func inAuthority(t []byte, i int) bool {
	user := i
	for i-user < 128 && user > 0 && !endsAuthority(t[user-1]) && t[user-1] != ',' && !is(t, user-1, high) {
		user--
	}
	return hasAt(t, user-len("://"), "://")
}
