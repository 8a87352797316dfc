package main

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// user is a legacy client written by hand. It knows nothing of the modern
// era's headers and retries, so whatever the suite sees of them is the gateway's work.
type user struct {
	url, session string
	requests     int
	links        int
	err          error // of every request that got no answer
}

func (u *user) ask(method, params string) gjson.Result {
	u.requests++
	return u.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, u.requests, method, params))
}

// post sends a message, accepts the forms that come back, and returns the response.
func (u *user) post(body string) (response gjson.Result) {
	req, err := http.NewRequest(http.MethodPost, u.url, strings.NewReader(body))
	if err != nil {
		u.err = errors.Join(u.err, err)
		return response
	}
	req.Header.Set("Authorization", "Bearer "+key)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	if u.session != "" {
		req.Header.Set("Mcp-Session-Id", u.session)
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		u.err = errors.Join(u.err, err)
		return response
	}
	defer res.Body.Close()
	if u.session == "" {
		u.session = res.Header.Get("Mcp-Session-Id")
	}
	lines := bufio.NewScanner(res.Body)
	for lines.Buffer(nil, 16<<20); lines.Scan(); {
		switch m := gjson.Parse(strings.TrimPrefix(lines.Text(), "data: ")); {
		case m.Get("method").String() == "elicitation/create":
			u.post(`{"jsonrpc":"2.0","id":` + m.Get("id").Raw + `,"result":{"action":"accept","content":` + fill(m.Get("params.requestedSchema")) + `}}`)
		case m.IsObject() && !m.Get("method").Exists():
			response = m
		}
	}
	u.err = errors.Join(u.err, lines.Err())
	return response
}
