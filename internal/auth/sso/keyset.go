package sso

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

const (
	// refetchPause keeps tokens with made-up key ids from making the gateway flood the issuer.
	refetchPause = time.Second
	// keysGoodFor is how long a key that the issuer has withdrawn may still be trusted.
	keysGoodFor = 10 * time.Minute
)

// keySet is an issuer's public keys. It keeps them while the issuer is away.
type keySet struct {
	issuer string

	mu       sync.Mutex
	keys     []jose.JSONWebKey
	err      error
	fetched  time.Time
	fetching chan struct{}
}

// ErrUnreachable means that a token could not be checked, which is not the caller's fault.
var ErrUnreachable = errors.New("the issuer's keys cannot be fetched")

// find returns the keys that may have made a signature. One that is not known may be new, so they are fetched again.
func (s *keySet) find(ctx context.Context, id string) ([]jose.JSONWebKey, error) {
	s.mu.Lock()
	found := s.matching(id)
	if found == nil || time.Since(s.fetched) > keysGoodFor {
		s.refresh()
	}
	done := s.fetching
	s.mu.Unlock()
	if found != nil {
		return found, nil
	}
	select {
	case <-done:
	case <-ctx.Done():
		return nil, ErrUnreachable
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if found = s.matching(id); found == nil && s.err != nil {
		return nil, ErrUnreachable
	}
	return found, nil
}

func (s *keySet) matching(id string) (found []jose.JSONWebKey) {
	for _, key := range s.keys {
		if id == "" || key.KeyID == id {
			found = append(found, key)
		}
	}
	return found
}

// refresh starts a fetch unless one is under way. It needs s.mu.
func (s *keySet) refresh() {
	if s.fetching != nil {
		return
	}
	done, pause := make(chan struct{}), time.Until(s.fetched.Add(refetchPause))
	s.fetching = done
	go func() {
		defer close(done)
		time.Sleep(pause)
		keys, err := fetchKeys(s.issuer)
		s.mu.Lock()
		defer s.mu.Unlock()
		if err == nil {
			s.keys = keys
		} else if s.err == nil {
			slog.Warn("could not fetch an issuer's keys", "issuer", s.issuer, "error", err)
		}
		s.err, s.fetched, s.fetching = err, time.Now(), nil
	}()
}

func fetchKeys(issuer string) (keys []jose.JSONWebKey, _ error) {
	var metadata struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if err := fetch(strings.TrimSuffix(issuer, "/")+"/.well-known/openid-configuration", &metadata); err != nil {
		return nil, err
	}
	if metadata.Issuer != issuer {
		return nil, fmt.Errorf("it calls itself %.200q; the config must spell it the same way", metadata.Issuer)
	}
	var set struct {
		Keys []mcp.Raw `json:"keys"`
	}
	if err := fetch(metadata.Keys, &set); err != nil {
		return nil, err
	}
	for _, raw := range set.Keys {
		var key jose.JSONWebKey // one of an unknown type must not cost the others
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && slices.Contains([]string{"", "sig"}, key.Use) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func checkSecure(u *url.URL) error {
	if u.Scheme != "https" && !config.IsLoopback(u) {
		return fmt.Errorf("%.200s is not https", u)
	}
	return nil
}

var client = &http.Client{Timeout: 10 * time.Second, CheckRedirect: func(req *http.Request, via []*http.Request) error {
	if len(via) > 3 {
		return errors.New("too many redirects")
	}
	return checkSecure(req.URL)
}}

func fetch(address string, into any) error {
	req, err := http.NewRequest(http.MethodGet, address, nil)
	if err == nil {
		err = checkSecure(req.URL)
	}
	if err != nil {
		return err
	}
	res, err := client.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", address, res.Status)
	}
	return json.UnmarshalRead(io.LimitReader(res.Body, 1<<20), into)
}
