package config

import (
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// secretName matches the names under which credentials are passed.
var secretName = regexp.MustCompile(`(?i)(key|token|secret|pass(word|wd|phrase)?|pwd|auth|authorization|credentials?|cookie|signature|(^|[-_])(pat|sig|jwt))$`)

var (
	authScheme  = regexp.MustCompile(`(?i)^(bearer|basic|token|apikey|key|bot) +`)
	userInURL   = regexp.MustCompile(`://[^/:@\s]*:([^/\s]+)@`)
	assignments = regexp.MustCompile(`([A-Za-z_][A-Za-z0-9_-]*)(?:=|"\s*:\s*"|: )((?:(?i:bearer|basic) )?[^\s&;"']+)`)
)

// held collects the values that must reach no client and no log.
type held []string

// add takes a value that is known to be a credential. One that could be an
// ordinary word is masked only where the text around it shows what it is,
// since masking every "postgres" would spoil results.
func (h *held) add(before, value, after string) {
	wordLike := len(value) < 12 && !strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsLetter(r) })
	if len(value) < 8 || wordLike {
		if value == "" || before == "" || slices.Contains([]string{"true", "false", "none", "off", "0", "1"}, strings.ToLower(value)) {
			return
		}
		value = before + value + after
	}
	if len(value) >= 6 {
		*h = append(*h, value)
	}
}

// named takes a setting, whose name says whether it is a credential.
func (h *held) named(name, joint, value string) {
	if secretName.MatchString(name) && !isPlace(value) {
		scheme := authScheme.FindString(value)
		if scheme != "" {
			name, joint = "", scheme
		}
		h.add(name+joint, value[len(scheme):], "")
	}
}

// isPlace reports whether a value says where a credential is, and is not one.
func isPlace(value string) bool {
	_, err := os.Stat(value)
	return strings.HasPrefix(value, "/") && err == nil || strings.HasPrefix(value, "http://") || strings.HasPrefix(value, "https://")
}

// within takes what a URL, a connection string or a flag holds.
func (h *held) within(text string) {
	for _, m := range userInURL.FindAllStringSubmatch(text, -1) {
		h.add(":", m[1], "@")
		if decoded, err := url.PathUnescape(m[1]); err == nil && decoded != m[1] {
			h.add(":", decoded, "@")
		}
	}
	for _, m := range assignments.FindAllStringSubmatch(text, -1) {
		h.named(m[1], "=", m[2])
	}
}

// credentials lists what the config holds that looks like one by its name or its place.
func (c *Config) credentials(top *body) []string {
	var h held
	for _, u := range c.Users {
		h.add("Bearer ", u.Key, "")
	}
	h.add("", c.Approvals.Secret, "")
	for name, value := range top.environment {
		h.named(name, "=", value)
	}
	for _, s := range c.Servers {
		h.within(s.URL)
		for name, value := range s.Headers {
			h.named(name, ": ", value)
			h.within(value)
		}
		for name, value := range s.Env {
			h.named(name, "=", value)
			h.within(value)
		}
		for i, word := range s.Command {
			if h.within(word); i > 0 && strings.HasPrefix(s.Command[i-1], "--") {
				h.named(s.Command[i-1], " ", word)
			}
		}
	}
	slices.Sort(h)
	return slices.Compact(h)
}
