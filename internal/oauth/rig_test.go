package oauth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/oauth/oauthtest"
)

type memoryVault struct {
	values sync.Map
	full   atomic.Bool
}

func (v *memoryVault) Get(_ context.Context, name string) ([]byte, error) {
	value, _ := v.values.Load(name)
	raw, _ := value.([]byte)
	return raw, nil
}

func (v *memoryVault) Put(ctx context.Context, name string, value []byte) error {
	if v.full.Load() || ctx.Err() != nil {
		return errors.New("the disk is full")
	}
	v.values.Store(name, value)
	return nil
}

func (v *memoryVault) Delete(_ context.Context, name string) error {
	v.values.Delete(name)
	return nil
}

// rig is one server of the tenant "acme", with its issuer. A Gatehouse key is "tenant/user".
type rig struct {
	*testing.T
	issuer   *oauthtest.Issuer
	resource *oauthtest.Resource
	office   *Office
	broker   *Broker
	vault    memoryVault
	up       Upstream
	skew     atomic.Int64
	masked   sync.Map
	changes  chan string
}

func newRig(t *testing.T, in config.SignIn) *rig {
	r := &rig{T: t, issuer: oauthtest.NewIssuer(t), changes: make(chan string, 100)}
	r.office = &Office{
		clock: func() time.Time { return time.Now().Add(time.Duration(r.skew.Load())) },
		Identify: func(_ context.Context, key string) (string, string, bool, error) {
			if tenant, user, ok := strings.Cut(key, "/"); ok {
				return tenant, user, user == "root", nil
			}
			return "", "", false, errors.New("unknown key")
		},
	}
	pages := httptest.NewServer(r.office)
	t.Cleanup(pages.Close)
	r.office.BaseURL = func() string { return pages.URL }
	r.up = Upstream{Name: "s", SignIn: in, Client: &http.Client{
		Timeout: time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	r.repoint(r.issuer)
	r.restart()
	return r
}

// repoint moves the server to a new origin.
func (r *rig) repoint(issuer *oauthtest.Issuer) {
	r.resource = oauthtest.NewResource(r, oauthtest.Demands{Issuer: issuer, Scope: "read"}, func(w http.ResponseWriter, _ *http.Request, g oauthtest.Grant) {
		_, _ = io.WriteString(w, g.Person)
	})
	r.up.URL = r.resource.URL
}

// restart forgets all that is not in the vault.
func (r *rig) restart() {
	r.broker = r.office.Broker("acme", &r.vault, Hooks{
		Changed: func(server, user string, connected bool) { r.changes <- fmt.Sprint(server, " ", user, " ", connected) },
		Current: func(string) (Upstream, bool) { return r.up, true },
		Holding: func(values ...string) {
			for _, v := range values {
				r.masked.Store(v, true)
			}
		},
	})
}

func (r *rig) source(user string) *Source { return r.broker.For(r.up, user) }
func (r *rig) pass(d time.Duration)       { r.skew.Add(int64(d)) }
func (r *rig) count(kind string) int      { return len(r.issuer.Requests(kind)) }

func (r *rig) visit(user string) oauthtest.Page {
	return oauthtest.NewBrowser(user).Submit(r.source(user).Link(), "acme/"+user, "")
}

func (r *rig) connect(user string) {
	r.Helper()
	r.shows(r.visit(user), http.StatusOK, "Connected to s")
}

// call does what a transport does, and returns whom the server saw, or else what went wrong.
func (r *rig) call(user string) string {
	who, err := r.try(r.Context(), r.source(user))
	if _, ok := errors.AsType[*ConnectError](err); ok {
		return "connect"
	} else if errors.Is(err, ErrNotAboutAuth) {
		return "refused"
	} else if err != nil {
		r.discreet(err.Error())
		return "fault"
	}
	return who
}

func (r *rig) try(ctx context.Context, s *Source) (string, error) {
	for range 4 {
		name, value, err := s.Header(ctx)
		if err != nil {
			return "", err
		}
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.up.URL, nil)
		if name != "" {
			if _, ok := r.masked.Load(strings.TrimPrefix(value, "Bearer ")); !ok {
				r.Error("a token was handed out before it was masked")
			}
			req.Header.Set(name, value)
		}
		res, err := s.up.Client.Do(req)
		if err != nil {
			return "", err
		}
		body, _ := io.ReadAll(res.Body)
		if res.Body.Close(); res.StatusCode == http.StatusOK {
			return string(body), nil
		}
		if err := s.Rejected(ctx, value, res.StatusCode, res.Header); err != nil {
			return "", err
		}
	}
	return "sent for ever", nil
}

// settle waits for work in the background.
func (r *rig) settle(user string) {
	s := r.source(user)
	s.mu.Lock()
	under := s.renewal
	s.mu.Unlock()
	_ = under.wait(r.Context())
}

func (r *rig) discreet(text string) {
	r.Helper()
	for _, secret := range r.issuer.Secrets() {
		if strings.Contains(text, secret) {
			r.Errorf("a secret is in %q", text)
		}
	}
}

func (r *rig) shows(p oauthtest.Page, status int, text string) {
	r.Helper()
	if r.discreet(p.Text); p.Status != status || !p.Says(text) {
		_, shown, _ := strings.Cut(p.Text, "<main>")
		r.Fatalf("want %d and %q, got %d: %.100s%s", status, text, p.Status, p.Text, shown)
	}
}

func (r *rig) is(what string, got, want any) {
	r.Helper()
	if got != want {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}
