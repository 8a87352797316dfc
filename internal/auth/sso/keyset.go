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
	// refetchPause keeps tokens with made-up signatures from making the gateway flood the issuer.
	refetchPause = time.Second
	// keysGoodFor is how long a key that the issuer has withdrawn may still be trusted.
	keysGoodFor = 10 * time.Minute
	// staleWait is how long a token signed with an older key than that waits for a silent issuer.
	staleWait = 2 * time.Second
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

var errSignature = errors.New("the token's signature is not its issuer's")

// check returns nil if one of the issuer's keys signed. If none that is known did, a new one may have, so they are fetched again.
func (s *keySet) check(ctx context.Context, signed func(jose.JSONWebKey) bool) error {
	s.mu.Lock()
	keys, fresh, failing := s.keys, time.Since(s.fetched) <= keysGoodFor, s.err != nil
	s.mu.Unlock()
	known := slices.ContainsFunc(keys, signed)
	if known && fresh {
		if failing {
			s.refresh()
		}
		return nil
	}
	var impatient <-chan time.Time
	if known {
		impatient = time.After(staleWait)
	}
	select {
	case <-s.refresh():
	case <-impatient:
		return nil
	case <-ctx.Done():
		return ErrUnreachable
	}
	s.mu.Lock()
	keys, failing = s.keys, s.err != nil
	s.mu.Unlock()
	switch {
	case slices.ContainsFunc(keys, signed):
		return nil
	case failing:
		return ErrUnreachable
	}
	return errSignature
}

// refresh starts a fetch unless one is under way. The channel is closed when it ends.
func (s *keySet) refresh() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fetching != nil {
		return s.fetching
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
	return done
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
	if strings.HasPrefix(issuer, "https:") && !strings.HasPrefix(metadata.Keys, "https:") {
		return nil, fmt.Errorf("its jwks_uri %.200q is not https", metadata.Keys)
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
	if via[0].URL.Scheme == "https" && req.URL.Scheme != "https" {
		return errors.New("redirected away from https")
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
