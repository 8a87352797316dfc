package egress

import (
	"bytes"
	"encoding/base64"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"gatehouse/internal/mcp"
)

// scrubber puts placeholders back where a server's answer holds a secret.
type scrubber struct {
	forms    []form // longest first
	alphabet [256]bool
}

type form struct{ text, placeholder []byte }

// minEncoded keeps the base64 of a very short value from matching by chance.
const minEncoded = 6

func newScrubber(secrets []secret) *scrubber {
	var s scrubber
	for _, secret := range secrets {
		for _, text := range spellings(secret.Value) {
			s.forms = append(s.forms, form{[]byte(text), []byte(secret.placeholder)})
			for _, c := range []byte(text) {
				s.alphabet[c] = true
			}
		}
	}
	for c := range rune(128) {
		s.alphabet[c] = s.alphabet[c] || isAlphanumeric(c) || strings.ContainsRune(`-._~+/=%\`, c)
	}
	slices.SortStableFunc(s.forms, func(a, b form) int { return len(b.text) - len(a.text) })
	return &s
}

// spellings lists the ways in which servers commonly echo a value.
func spellings(value string) []string {
	quoted := string(mcp.Quote(value))
	quoted = quoted[1 : len(quoted)-1]
	all := []string{
		value, quoted, strings.ReplaceAll(quoted, "/", `\/`),
		url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value),
	}
	// Inside longer base64, as in Basic auth, the value falls in one of three
	// alignments. Only the characters that its neighbours do not touch are known.
	for shift := range 3 {
		padded := append(make([]byte, shift), value...)
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			if from, to := (shift*8+5)/6, len(padded)*8/6; to-from >= minEncoded {
				all = append(all, encoding.EncodeToString(padded)[from:to])
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// next returns the earliest match that starts before limit.
func (s *scrubber) next(data []byte, limit int) (at int, found *form) {
	at = limit
	for i, f := range s.forms {
		if j := bytes.Index(data[:min(len(data), at+len(f.text)-1)], f.text); j >= 0 {
			at, found = j, &s.forms[i]
		}
	}
	return at, found
}

// clean appends data to out, scrubbed, but for a tail in which a secret may yet
// be completed. That tail is chosen by its alphabet and not by comparing it to
// the secret, since a sandbox could otherwise guess a secret letter by letter
// from what is held back. A line break ends it, so events are never delayed.
func (s *scrubber) clean(out, data []byte, final bool) (cleaned, tail []byte) {
	limit := len(data)
	for !final && limit > 0 && len(data)-limit < len(s.forms[0].text)-1 && s.alphabet[data[limit-1]] {
		limit--
	}
	for limit > 0 {
		at, found := s.next(data, limit)
		out = append(out, data[:at]...)
		if found != nil {
			out = append(out, found.placeholder...)
			at += len(found.text)
		}
		data, limit = data[at:], limit-at
	}
	return out, data
}

// copy sends src to dst as it arrives.
func (s *scrubber) copy(dst io.Writer, src io.Reader) error {
	buffer := make([]byte, 32<<10+len(s.forms[0].text))
	var out, tail []byte
	for {
		kept := copy(buffer, tail)
		n, err := src.Read(buffer[kept:])
		if out, tail = s.clean(out[:0], buffer[:kept+n], err == io.EOF); len(out) > 0 {
			if _, err := dst.Write(out); err != nil {
				return err
			}
		}
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// copyHeader leaves out a field whose very name, in any case, holds a secret.
func (s *scrubber) copyHeader(dst, src http.Header, prefix string) {
	for name, values := range src {
		lower := bytes.ToLower([]byte(name))
		if slices.ContainsFunc(s.forms, func(f form) bool { return bytes.Contains(lower, bytes.ToLower(f.text)) }) {
			continue
		}
		for _, value := range values {
			cleaned, _ := s.clean(nil, []byte(value), true)
			dst[prefix+name] = append(dst[prefix+name], string(cleaned))
		}
	}
}
