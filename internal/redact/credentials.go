package redact

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/mcp"
)

// Credentials is a set of exact values, each found as it is, JSON-escaped,
// percent-encoded or in base64. It is immutable. The time to search for them
// depends on the length of the shortest, and hardly on how many there are.
type Credentials struct {
	whole *index
	// openings holds the start of each spelling that could reach from before
	// the cut of Head to beyond its slack.
	openings *index
	// documents are the values that are JSON, and so can span several tokens.
	documents []string
}

// A spelling up to this long fits in HeadSlack even if each byte is escaped twice over.
const fitsInSlack = HeadSlack / 8

// NewCredentials indexes the values, leaving out any shorter than six bytes.
// It returns nil if that leaves none.
func NewCredentials(values []string) *Credentials {
	var c Credentials
	var whole, openings []needle
	for _, value := range values {
		if len(value) < shortestFinding {
			continue
		}
		if trimmed := strings.TrimSpace(value); opensDocument(bytesOf(trimmed)) && jsontext.Value(trimmed).IsValid() {
			c.documents = append(c.documents, trimmed)
		}
		for _, n := range needlesOf(value) {
			whole = append(whole, n)
			if len(n.text) > fitsInSlack {
				end := fitsInSlack / 2
				for end > fitsInSlack/4 && !utf8.RuneStart(n.text[end]) {
					end--
				}
				openings = append(openings, needle{text: n.text[:end], before: n.before, opening: true})
			}
		}
	}
	if whole == nil {
		return nil
	}
	c.whole, c.openings = newIndex(whole), newIndex(openings)
	return &c
}

// needlesOf returns the spellings of a value that decoding the text will not undo.
func needlesOf(value string) (needles []needle) {
	add := func(n needle) {
		if len(n.text) >= shortestFinding && !slices.Contains(needles, n) {
			needles = append(needles, n)
		}
	}
	add(needle{text: value})
	add(needle{text: strings.TrimSpace(value)})
	if spellings(bytesOf(value))&(hasBackslash|hasWide) != 0 || strings.Contains(value, `"`) {
		// In JSON that is part of prose, these are not decoded back to the value.
		escaped := value
		for range 3 {
			add(needle{text: escaped})
			add(needle{text: string(appendDecoded(nil, bytesOf(escaped), nextFolded))})
			quote := mcp.Quote(escaped)
			escaped = string(quote[1 : len(quote)-1])
		}
	}
	if strict := url.QueryEscape(value); strict != value {
		for _, encoded := range []string{
			strict, strings.ReplaceAll(strict, "+", "%20"), url.PathEscape(value), url.User(value).String(),
			percentEncode(value, "/"), percentEncode(value, "!'()*"), percentEncode(value, "!'()*;/?:@&=+$,#"),
		} {
			add(needle{text: encoded})
			add(needle{text: lowerEscapes(encoded)})
		}
	}
	// Base64 spells a value in one of three ways, by where it starts among the
	// other bytes. The characters at each end also depend on those bytes.
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for shift := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, shift), value...))
			bits := (shift + len(value)) * 8
			n := needle{text: encoded[(shift*8+5)/6 : bits/6], before: shift > 0, after: bits%6 != 0}
			add(n)
			if shift == 0 && encoding == base64.RawStdEncoding { // as the base64 command wraps it
				n.text = string(bytes.Join(slices.Collect(slices.Chunk([]byte(n.text), 76)), []byte("\n")))
				add(n)
			}
		}
	}
	return needles
}

// percentEncode encodes all but the unreserved characters and those in keep.
func percentEncode(value, keep string) string {
	var out []byte
	for _, c := range []byte(value) {
		if classes[c]&(base64URL|dot) != 0 || c == '~' || strings.IndexByte(keep, c) >= 0 {
			out = append(out, c)
		} else {
			out = fmt.Appendf(out, "%%%02X", c)
		}
	}
	return string(out)
}

func lowerEscapes(encoded string) string {
	out := []byte(encoded)
	for i := range out {
		if at(out, i-1) == '%' || at(out, i-2) == '%' {
			out[i] = toLower(out[i])
		}
	}
	return string(out)
}

// mayBeIn reports whether v, read without decoding it, may hold a credential.
func (c *Credentials) mayBeIn(v []byte, cut bool) bool {
	return c.whole.mayBeIn(v) || cut && c.openings.mayBeIn(v)
}

// find appends the credentials in decoded text.
func (c *Credentials) find(found []span, t []byte, cut bool) []span {
	if found = c.whole.find(found, t); cut {
		found = c.openings.find(found, t)
	}
	return found
}

// documentAt returns the length of the JSON credential that v starts with, or 0.
func (c *Credentials) documentAt(v []byte, cut bool) int {
	for _, d := range c.documents {
		if hasAt(v, 0, d) {
			return len(d)
		}
		// The last bytes may be half of an escape.
		if n := len(v) - 16; cut && n >= fitsInSlack/2 && n < len(d) && hasAt(v, 0, d[:n]) {
			return len(v)
		}
	}
	return 0
}
