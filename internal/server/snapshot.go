package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/stage/policy"
	"gatehouse/internal/upstream"
)

// snapshot is a tenant's config, compiled. It is swapped whole.
type snapshot struct {
	config  *config.Config
	rules   *policy.Rules
	callers map[string]*call.Caller
	broken  error // why its document does not load under the operator's config

	derived      sync.Map // auth.Hash → *call.Caller, for tokens and minted keys
	derivedCount atomic.Int64
}

func (t *tenant) compile(cfg *config.Config) *snapshot {
	s := &snapshot{config: cfg, rules: policy.Compile(cfg), callers: map[string]*call.Caller{}}
	for _, u := range cfg.Users {
		c := s.rules.Caller(u)
		c.Masks, s.callers[u.Name] = &t.masks, &c
	}
	return s
}

func (t *tenant) config() *config.Config { return t.snapshot.Load().config }

// as returns a copy of a user as a caller with no key, or nil.
func (t *tenant) as(user string) *call.Caller {
	if c := t.snapshot.Load().callers[user]; c != nil {
		return new(*c)
	}
	return nil
}

// load joins the operator's part of the tenant's config to a document, which may be nil.
func (t *tenant) load(document *string, secrets map[string]string) (*config.Config, error) {
	base := t.server.Config().Of(t.name)
	switch {
	case base == nil:
		return nil, errNoTenant
	case document == nil:
		return base, nil
	}
	return base.With(*document, secrets)
}

func (t *tenant) text() *string {
	if t.document == nil {
		return nil
	}
	return &t.document.Text
}

// reconfigure applies the operator's config as it is now, and the tenant's document.
func (t *tenant) reconfigure() error {
	t.changing.Lock()
	defer t.changing.Unlock()
	cfg, broken := t.load(t.text(), t.secrets.All())
	if broken == nil {
		t.run(t.compile(cfg))
		return nil
	}
	// Without the document's guards and denies the operator's roles would allow
	// too much. So nobody is granted anything, and the admins can still mend it.
	base, err := t.load(nil, nil)
	if err != nil {
		return err
	}
	slog.Error("a tenant's document no longer loads, so its calls are refused:\n"+broken.Error(), "tenant", t.name)
	bare := *base
	bare.Roles = nil
	s := t.compile(&bare)
	s.broken = broken
	t.run(s)
	return nil
}

// run makes a snapshot the one in force. It needs t.changing.
func (t *tenant) run(s *snapshot) {
	cfg, root := s.config, t.server.root.Load()
	t.masks.Configure(cfg.Patterns, slices.Concat(root.keys, cfg.Credentials))
	t.snapshot.Store(s)
	host := upstream.Host{DataDir: cfg.DataDir, Hidden: root.hidden}
	t.pool.Configure(cfg, host)
	t.code.Configure(cfg.Code, host)
	t.endpoint.Recheck()
}

// putSecret stores a secret, or with no value deletes it, and applies the
// config again. It changes nothing if the config would not load with it.
func (t *tenant) putSecret(ctx context.Context, name string, value *string) error {
	if t.name == config.DefaultTenant { // whose secrets the operator's config reads
		t.server.reloading.Lock()
		defer t.server.reloading.Unlock()
	}
	secrets := t.secrets.All()
	if delete(secrets, name); value != nil {
		secrets[name] = *value
	}
	t.changing.Lock()
	_, err := t.load(t.text(), secrets)
	if t.snapshot.Load().broken != nil {
		err = nil
	}
	t.changing.Unlock()
	apply := t.reconfigure
	if err == nil && t.name == config.DefaultTenant {
		apply, err = t.server.withSecrets(ctx, secrets)
	}
	switch {
	case err != nil:
		return fmt.Errorf("nothing is changed, because the config would not load: %w", err)
	case value == nil:
		err = t.secrets.Delete(ctx, name)
	default:
		if err = t.room(ctx, len(*value)); err == nil {
			err = t.secrets.Set(ctx, name, *value)
		}
	}
	if err != nil {
		return err
	}
	return apply()
}

// testsWithin bounds the test blocks of one tenant.
const testsWithin = 2 * time.Second

// failures describes the test blocks that fail.
func failures(cfg *config.Config) error {
	var lines []string
	for _, test := range policy.RunTests(cfg, testsWithin) {
		if !test.Passed && len(lines) < 20 {
			lines = append(lines, fmt.Sprintf("%s: the test %q expects %s, and gets %s by %s", test.Source, test.Name, test.Expect, test.Decision, test.Rule))
		}
	}
	if lines == nil {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}
