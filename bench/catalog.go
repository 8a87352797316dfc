package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
)

// catalog is tool definitions, by server.
type catalog map[string][]definition

type definition struct {
	Name         string          `json:"name"`
	Description  string          `json:"description,omitempty"`
	InputSchema  json.RawMessage `json:"inputSchema"`
	OutputSchema map[string]any  `json:"outputSchema,omitempty"`
	Annotations  map[string]any  `json:"annotations,omitempty"`
}

func readCatalog(path string) (catalog, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var read catalog
	if err := json.Unmarshal(data, &read); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	c, unfit := catalog{}, regexp.MustCompile(`[^A-Za-z0-9]+`)
	for server, tools := range read {
		c[unfit.ReplaceAllString(server, "-")] = tools
	}
	if c.size() == 0 {
		return nil, fmt.Errorf("%s has no tools", path)
	}
	return c, nil
}

func (c catalog) size() (n int) {
	for _, tools := range c {
		n += len(tools)
	}
	return n
}

// grown returns a catalog of n tools, in which the same servers repeat theirs under numbered names.
func (c catalog) grown(n int) catalog {
	more := catalog{}
	for round := 0; n > 0; round++ {
		for _, server := range slices.Sorted(maps.Keys(c)) {
			for _, tool := range c[server][:min(n, len(c[server]))] {
				tool.Name = fmt.Sprint(tool.Name, "_", round)
				more[server] = append(more[server], tool)
				n--
			}
		}
	}
	return more
}

// serve runs an echo server for each of the catalog's, and returns their server blocks.
func (c catalog) serve() (_ *httptest.Server, config string, _ error) {
	mux := http.NewServeMux()
	for server, tools := range c {
		list, err := json.Marshal(tools)
		if err != nil {
			return nil, "", err
		}
		mux.HandleFunc("POST /"+server, func(w http.ResponseWriter, r *http.Request) {
			message, _ := io.ReadAll(r.Body) // a broken one gets no answer
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(bytes.Replace(echo(nil, message, modern), []byte(echoTools), append([]byte(`"tools":`), list...), 1))
		})
	}
	s := httptest.NewServer(mux)
	var b strings.Builder
	for _, server := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintf(&b, "server %q { url = %q }\n", server, s.URL+"/"+server)
	}
	return s, b.String(), nil
}
