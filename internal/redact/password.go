package redact

import (
	"bytes"
	"strings"
)

// secrecy is how plainly a name says that its value is a secret.
type secrecy uint8

const (
	notSecret      secrecy = iota
	secretIfRandom         // "token" also names coins, words and cursors
	alwaysSecret
)

// secretEndings lists, by their last byte, the ways that a secret's name ends
// once it is in lower case and without separators.
var secretEndings = func() (table [256][]string) {
	for ending := range strings.FieldsSeq(`password passwd passphrase secret apikey secretkey privatekey accesskey
		signingkey encryptionkey masterkey accountkey accesstoken refreshtoken authtoken idtoken sessiontoken apitoken
		bottoken bearertoken securitytoken privatetoken secrettoken 密码 密碼 密钥 口令`) {
		last := ending[len(ending)-1]
		table[last] = append(table[last], ending)
	}
	return table
}()

// mayBeSecretName is a quick test of a member name as it was written, which may end in an escape.
func mayBeSecretName(name []byte) bool {
	return secretEndings[toLower(at(name, len(name)-1))] != nil || at(name, len(name)-len(`\uXXXX`)) == '\\'
}

func secrecyOf(name []byte) secrecy {
	endings := secretEndings[toLower(at(name, len(name)-1))]
	if endings == nil {
		return notSecret
	}
	var buffer [16]byte
	i := len(buffer)
	for j := len(name) - 1; j >= max(0, len(name)-nameTail) && i > 0; j-- {
		if !is(name, j, underscore|dash|blank) {
			i--
			buffer[i] = toLower(name[j])
		}
	}
	plain := buffer[i:]
	for _, ending := range endings {
		if hasAt(plain, len(plain)-len(ending), ending) {
			return alwaysSecret
		}
	}
	switch string(plain) {
	case "token", "pwd", "authorization":
		return secretIfRandom
	}
	if bytes.HasSuffix(name, []byte("_TOKEN")) && !bytes.HasSuffix(plain, []byte("pagetoken")) && !bytes.HasSuffix(plain, []byte("nexttoken")) {
		return secretIfRandom
	}
	return notSecret
}

func (s *scanner) secrecyOfLabel() secrecy {
	name := s.label.name[max(0, len(s.label.name)-nameTail):]
	if bytes.IndexByte(name, '\\') >= 0 {
		name = s.decode(name, nextNested)
		s.held--
	}
	return secrecyOf(name)
}

func (level secrecy) covers(value []byte) bool {
	if level == notSecret || isPlaceholder(value) {
		return false
	}
	if level == alwaysSecret {
		return true
	}
	c := classesIn(value)
	return len(value) >= 16 && c&digit != 0 && c&letter != 0 && c&(space|high) == 0 && value[0] != '/' && !hasAt(value, 0, "0x")
}

// isPlaceholder reports whether the value only shows where a secret would go:
// ${NAME}, $NAME, {{name}}, <name>, %s, *** or nothing.
func isPlaceholder(v []byte) bool {
	if len(bytes.Trim(v, "*.")) == 0 {
		return true
	}
	switch first, last := v[0], v[len(v)-1]; first {
	case '$':
		return at(v, 1) == '{' && last == '}' || at(v, 1) == '(' || is(v, 1, upper) && skip(v, 1, upper|underscore) == len(v)
	case '{', '<':
		inner := bytes.Trim(v, "{}<>")
		return last == first+2 && skip(inner, 0, letter|underscore|dash|dot|blank) == len(inner)
	case '%':
		return len(v) == len("%s")
	}
	return false
}

// secretMember reads `"password": "value"` in prose, with the quotes escaped
// to any depth, or as Python prints it.
func (s *scanner) secretMember(t []byte, colon int) int {
	quote := t[colon-1]
	depth := backslashesBefore(t, colon-1)
	if depth&(depth+1) != 0 { // layers of escaping give 0, 1, 3, 7 and so on
		return colon
	}
	nameEnd := colon - 1 - depth
	name := skipBack(t, nameEnd, base64URL|dot|high)
	if at(t, name-1) != quote {
		return colon
	}
	level := secrecyOf(t[name:nameEnd])
	open := skip(t, colon+1, space) + depth
	if quote = at(t, open); level == notSecret || quote != '"' && quote != '\'' || backslashesBefore(t, open) != depth {
		return colon
	}
	// Each layer doubles the backslashes of the content and adds one to a quote.
	end := indexEither(t, open+1, quote, quote)
	for end < len(t) && backslashesBefore(t, end)%(2*depth+2) != depth {
		end = indexEither(t, end+1, quote, quote)
	}
	if end < len(t) {
		end -= depth
	} else {
		end = indexEither(t, open+1, '\n', '\r')
	}
	if level.covers(t[open+1 : end]) {
		s.add(Secret, open+1, end)
	}
	return end
}

// secretAssignment reads name=value in a query, a connection string or an
// environment file. An assignment in code has spaces or another kind of name.
func (s *scanner) secretAssignment(t []byte, sign int) int {
	name := skipBack(t, sign, base64URL)
	before := at(t, name-1)
	inList := before == '?' || before == '&' || before == ';'
	if !inList && classesIn(t[name:sign])&lower != 0 || at(t, sign+1) == '=' {
		return sign
	}
	level := secrecyOf(t[name:sign])
	if level == notSecret {
		return sign
	}
	start, ends := sign+1, "\"'`\\"
	if inList {
		ends += "&;#,)<"
	}
	end := start
	if quote := at(t, start); !inList && (quote == '"' || quote == '\'') {
		start++
		end = indexEither(t, start, quote, '\n')
	} else {
		for end < len(t) && t[end] > ' ' && t[end] < 0x80 && strings.IndexByte(ends, t[end]) < 0 {
			end++
		}
	}
	if level.covers(t[start:end]) {
		s.add(Secret, start, end)
	}
	return end
}
