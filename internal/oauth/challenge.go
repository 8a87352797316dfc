package oauth

import (
	"context"
	"net/http"
	"strings"
)

// maxChallenge bounds one WWW-Authenticate header.
const maxChallenge = 16 << 10

// challenge is what a server said in the Bearer part of WWW-Authenticate.
type challenge struct {
	seen     bool
	metadata string // the URL of the protected resource metadata
	problem  string
	scopes   []string
}

// parseChallenge reads the first Bearer challenge. A header may hold several
// schemes, and commas part both them and their parameters (RFC 9110, 11.6.1).
func parseChallenge(h http.Header) (c challenge) {
	for _, rest := range h.Values("WWW-Authenticate") {
		if len(rest) > maxChallenge {
			continue
		}
		for rest != "" {
			var name, value string
			name, rest = cutAny(strings.TrimLeft(rest, ", \t"), "=, \t")
			after, isParameter := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "=")
			if !isParameter {
				if c.seen && name != "" {
					return c
				}
				c.seen = c.seen || strings.EqualFold(name, "Bearer")
				continue
			}
			if value, rest = cutValue(strings.TrimLeft(after, " \t")); !c.seen {
				continue
			}
			switch strings.ToLower(name) {
			case "resource_metadata":
				c.metadata = value
			case "error":
				c.problem = value
			case "scope":
				c.scopes = union(strings.Fields(value))
			}
		}
	}
	return c
}

func cutAny(s, stops string) (before, rest string) {
	if i := strings.IndexAny(s, stops); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

// cutValue takes a token or a quoted string.
func cutValue(s string) (value, rest string) {
	if !strings.HasPrefix(s, `"`) {
		return cutAny(s, ", \t")
	}
	var b strings.Builder
	for i := 1; i < len(s); i++ {
		if s[i] == '"' {
			return b.String(), s[i+1:]
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		b.WriteByte(s[i])
	}
	return "", ""
}

// challenged returns the server's challenge. If no request has met one yet, it
// makes harmless ones without credentials: some servers name their metadata nowhere else.
func (s *Source) challenged(ctx context.Context) challenge {
	s.mu.Lock()
	known := s.challenge
	s.mu.Unlock()
	if known.seen || known.metadata != "" {
		return known
	}
	for _, try := range [][2]string{{http.MethodGet, ""}, {http.MethodPost, `{"jsonrpc":"2.0","id":0,"method":"tools/list"}`}} {
		req, err := http.NewRequestWithContext(ctx, try[0], s.up.URL, strings.NewReader(try[1]))
		if err != nil {
			break
		}
		if req.Header.Set("Accept", "application/json, text/event-stream"); try[1] != "" {
			req.Header.Set("Content-Type", "application/json")
		}
		res, err := s.up.Client.Do(req)
		if err != nil {
			break
		}
		res.Body.Close()
		if c := parseChallenge(res.Header); c.seen && res.StatusCode == http.StatusUnauthorized {
			s.mu.Lock()
			s.challenge = c
			s.mu.Unlock()
			return c
		}
	}
	return known
}
