package call

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"

	"gatehouse/internal/redact"
)

// Masks is what is masked whatever the rules say. Each tenant has its own,
// so that none can probe or spoil another's. The zero value is ready to use, and nil masks every kind.
type Masks struct {
	mu       sync.Mutex
	held     map[string]bool
	passing  []string
	patterns []*redact.Pattern
	current  atomic.Pointer[redact.Rules]
}

// Configure sets the patterns and adds credentials. None is forgotten, since a
// server that is being replaced may still repeat an old one.
func (m *Masks) Configure(patterns []*redact.Pattern, credentials []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.patterns = patterns
	m.update(credentials, false)
}

// maxPassing bounds the tokens that are masked, since refreshing makes ever more.
const maxPassing = 20_000

// Hold adds users' tokens for servers. The oldest give way.
func (m *Masks) Hold(tokens ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// Anyone could hand in a word as their key, and so spoil everyone's results.
	m.update(slices.DeleteFunc(slices.Clone(tokens), isWord), true)
}

func isWord(text string) bool {
	return len(text) < 16 && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) })
}

func (m *Masks) update(values []string, passing bool) {
	if m.held == nil {
		m.held = map[string]bool{}
	}
	rules, added := m.ForLogs(), false
	for _, value := range values {
		if len(value) >= 6 && !m.held[value] {
			if m.held[value], added = true, true; passing {
				m.passing = append(m.passing, value)
			}
		}
	}
	for ; len(m.passing) > maxPassing; m.passing = m.passing[1:] {
		delete(m.held, m.passing[0])
	}
	if rules.Patterns = m.patterns; added {
		rules.Credentials = redact.NewCredentials(slices.Collect(maps.Keys(m.held)))
	}
	m.current.Store(&rules)
}

// ForLogs masks every kind and pattern, and the credentials that the gateway holds.
func (m *Masks) ForLogs() redact.Rules {
	if m != nil {
		if rules := m.current.Load(); rules != nil {
			return *rules
		}
	}
	return redact.Rules{Kinds: redact.All}
}

// ForClients masks only the credentials.
func (m *Masks) ForClients() redact.Rules { return redact.Rules{Credentials: m.ForLogs().Credentials} }

// Cause masks the text of an error, and keeps the addresses that say who called and where to.
func (m *Masks) Cause(text string) string {
	rules := m.ForLogs()
	rules.Kinds &^= redact.IP
	return rules.Text(text)
}
