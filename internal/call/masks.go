package call

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"gatehouse/internal/redact"
)

// Masks is what is masked whatever the rules say. Its zero value is ready to use.
type Masks struct {
	mu      sync.Mutex
	held    map[string]bool
	current atomic.Pointer[redact.Rules]
}

// Configure sets the operator's patterns and adds credentials. None is
// forgotten, since a server that is being replaced may still repeat an old one.
func (m *Masks) Configure(patterns []*redact.Pattern, credentials []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.held == nil {
		m.held = map[string]bool{}
	}
	rules, before := m.ForLogs(), len(m.held)
	for _, value := range credentials {
		m.held[value] = true
	}
	if rules.Patterns = patterns; len(m.held) > before {
		rules.Credentials = redact.NewCredentials(slices.Collect(maps.Keys(m.held)))
	}
	m.current.Store(&rules)
}

// ForLogs masks every kind and pattern, and the credentials that the gateway holds.
func (m *Masks) ForLogs() redact.Rules {
	if rules := m.current.Load(); rules != nil {
		return *rules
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
