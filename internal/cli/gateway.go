package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/bridge"
	"gatehouse/internal/config"
	"gatehouse/internal/datadir"
	"gatehouse/internal/mcp"
)

// gateway finds the gateway to talk to, and the key to use.
func (a *app) gateway() (url, key string, err error) {
	url = strings.TrimSuffix(strings.TrimRight(os.Getenv("GATEHOUSE_URL"), "/"), "/mcp")
	key, keySet := os.LookupEnv("GATEHOUSE_KEY")
	if key = strings.TrimSpace(key); keySet && key == "" {
		// Whoever meant to give a key must not get the admin's in its place.
		return "", "", errors.New("GATEHOUSE_KEY is set but empty; give it a key, or unset it to use the admin key")
	}
	if url != "" && !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://") {
		return "", "", errors.New("GATEHOUSE_URL must start with http:// or https://")
	}
	if keySet && !config.WellFormedKey(key) {
		return "", "", errors.New("GATEHOUSE_KEY holds a space or another character that no key has")
	}
	if url != "" && key != "" {
		return url, key, nil
	}
	dir, err := a.findDataDir()
	if err != nil {
		return "", "", err
	}
	local, err := dir.Read(datadir.URL)
	running := err == nil && dir.InUse()
	switch {
	case url != "" && (!running || strings.Replace(url, "//localhost:", "//127.0.0.1:", 1) != local):
		// The local admin key is sent to no other gateway.
		return "", "", errors.New("GATEHOUSE_URL is set, so set GATEHOUSE_KEY too")
	case !running:
		return "", "", fmt.Errorf("no gateway is running on the data folder %s; start one with `gatehouse serve`, "+
			"or name another with --config, --data-dir, or with GATEHOUSE_URL and GATEHOUSE_KEY", dir)
	case key == "":
		if key, err = dir.Read(datadir.AdminKey); err != nil {
			return "", "", fmt.Errorf("read admin key: %w; set GATEHOUSE_KEY", err)
		}
	}
	return local, key, nil
}

func (a *app) findDataDir() (datadir.Dir, error) {
	if a.dataDir != "" {
		dir, err := filepath.Abs(a.dataDir)
		return datadir.Dir(dir), err
	}
	src, err := config.Read(a.config)
	if err != nil {
		return "", err
	}
	dir, err := config.DataDir(src)
	return datadir.Dir(dir), err
}

// request makes one API request and decodes its answer into result.
func (a *app) request(ctx context.Context, method, path string, body []byte, result any) error {
	url, key, err := a.gateway()
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, method, url+"/api"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+key)
	req.Header.Set("Content-Type", mcp.JSON)
	req.Header.Set(mcp.HeaderWorkspace, bridge.Workspace())
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return fmt.Errorf("reach the gateway: %w", err)
	}
	defer res.Body.Close()
	if res.StatusCode >= http.StatusMultipleChoices {
		return problem(res)
	}
	if err := json.UnmarshalRead(res.Body, result, jsontext.AllowInvalidUTF8(true)); err != nil {
		return fmt.Errorf("read the gateway's answer: %w", err)
	}
	return nil
}

func (a *app) get(ctx context.Context, path string, result any) error {
	return a.request(ctx, http.MethodGet, path, nil, result)
}

func problem(res *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(res.Body, 1<<20))
	details := mcp.AsObject(text)
	parts := []string{cmp.Or(details.Text("detail"), "the gateway answered "+res.Status)}
	for _, raw := range details.Array("errors") {
		e := mcp.AsObject(raw)
		parts = append(parts, e.Text("location")+": "+e.Text("message"))
	}
	return errors.New(strings.Join(parts, "; "))
}
