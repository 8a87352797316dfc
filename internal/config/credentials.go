package config

import (
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// These match a name whose words are in lower case and joined by _.
var (
	secretWord = regexp.MustCompile(`(secrets?|token|pass(word|wd|phrase)s?|pwd|credentials?|authorization|cookie|_(pat|jwt|pass)|` +
		`(api|access|private|license|app|auth|signing|master|encryption|subscription|service)_?keys?)_`)
	// Under these, only a value that looks random is taken for a credential: PARTITION_KEY is none.
	doubtfulWord = regexp.MustCompile(`_(keys?|auth|sig|signature|tokens)_`)
	// A name that ends in one of these is about a credential, and does not hold one.
	aboutWord = regexp.MustCompile(`_(file|path|dir|name|type|mode|method|header|prefix|id|ttl|limit|count|budget|scopes?|env|user|username)_$`)
	wordBreak = regexp.MustCompile(`[^A-Za-z0-9]+|([a-z])([A-Z])`)
)

var (
	authScheme  = regexp.MustCompile(`(?i)^(bearer|basic|token|apikey|key|bot) +`)
	userInURL   = regexp.MustCompile(`://(?:[^/:@\s]*:([^/\s]+)|([^/:@\s]{16,}))@|^\w+:([^\s/]+)@\w*\(`)
	assignments = regexp.MustCompile(`([A-Za-z_][A-Za-z0-9_-]*)(?:=|"\s*:\s*"|: )((?:(?i:bearer|basic) )?[^\s&;"']+)`)
)

func (h *held) isCredential(name, value string) bool {
	name = "_" + strings.ToLower(wordBreak.ReplaceAllString(name, "${1}_$2")) + "_"
	random := len(value) >= 16 && strings.ContainsFunc(value, unicode.IsDigit) && strings.ContainsFunc(value, unicode.IsLetter)
	return !aboutWord.MatchString(name) && !h.isPlace(value) && (secretWord.MatchString(name) || random && doubtfulWord.MatchString(name))
}

// held collects the values that must reach no client and no log.
type held struct {
	values []string
	blind  bool // to files, whose existence a document must not learn of
}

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
		h.values = append(h.values, value)
	}
}

// named takes a setting, whose name says whether it is a credential.
func (h *held) named(name, joint, value string) {
	if h.isCredential(name, value) {
		scheme := authScheme.FindString(value)
		if scheme != "" {
			name, joint = "", scheme
		}
		for one := range strings.SplitSeq(value[len(scheme):], ",") { // as in API_KEYS
			if len(one) >= 16 {
				h.add("", one, "")
			}
		}
		h.add(name+joint, value[len(scheme):], "")
	}
}

// isPlace reports whether a value says where a credential is, and is not one.
func (h *held) isPlace(value string) bool {
	if strings.HasPrefix(value, "/") && !h.blind {
		_, err := os.Stat(value)
		return err == nil
	}
	return strings.HasPrefix(value, "http://") || strings.HasPrefix(value, "https://")
}

// within takes what a URL, a connection string or a flag holds.
func (h *held) within(text string) {
	for _, m := range userInURL.FindAllStringSubmatch(text, -1) {
		password := m[1] + m[2] + m[3]
		h.add(":", password, "@")
		if decoded, err := url.PathUnescape(password); err == nil && decoded != password {
			h.add(":", decoded, "@")
		}
	}
	for _, m := range assignments.FindAllStringSubmatch(text, -1) {
		h.named(m[1], "=", m[2])
	}
}

// secret takes a value that the operator has said is one.
func (h *held) secret(value string) {
	if h.within(value); len(value) >= 6 {
		h.values = append(h.values, value)
	}
}

func (h *held) endpoint(e *Connection) {
	h.within(e.URL)
	for name, value := range e.Headers {
		h.named(name, ": ", value)
		h.within(value)
	}
	for name, value := range e.Env {
		h.named(name, "=", value)
		h.within(value)
	}
	for i, word := range e.Command {
		if h.within(word); i > 0 && strings.HasPrefix(e.Command[i-1], "--") {
			h.named(e.Command[i-1], " ", word)
		}
	}
	if e.SignIn != nil {
		h.secret(e.SignIn.ClientSecret)
	}
	for _, credential := range e.Sandbox.Credentials {
		h.secret(credential.Value)
	}
}

// credentials lists what the config holds that looks like one by its name or its place.
func (c *Config) credentials() []string {
	var h held
	for _, u := range c.Users {
		h.add("Bearer ", u.Key, "")
	}
	h.add("", c.Approvals.Secret, "")
	for _, s := range c.Servers {
		h.values = append(h.values, s.held...)
	}
	slices.Sort(h.values)
	return slices.Compact(h.values)
}
