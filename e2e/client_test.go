package e2e

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

type era string

const (
	modern era = "modern"
	legacy era = "legacy"
)

var (
	eras       = []era{modern, legacy}
	httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: 2 * patience}
	lastID     atomic.Int64
)

// client writes the protocol by hand, so that a test sees and sets every byte.
type client struct {
	t            *testing.T
	era          era
	url, key     string
	capabilities string
	headers      map[string]string
	answer       func(question gjson.Result) string
}

const (
	answerName   = `{"action":"accept","content":{"name":"Ana"}}`
	canAnswerAll = `{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{}}`
)

func (g *gateway) client(t *testing.T, e era, user string, options ...func(*client)) *client {
	t.Helper()
	c := &client{t: t, era: e, url: g.url + "/mcp", key: keyOf(user), capabilities: "{}", headers: map[string]string{}}
	c.answer = func(gjson.Result) string { return answerName }
	for _, option := range options {
		option(c)
	}
	if e == legacy {
		r := c.do("initialize", `"protocolVersion":"2025-11-25","clientInfo":{"name":"test","version":"1"},"capabilities":`+c.capabilities)
		if c.headers["Mcp-Session-Id"] = r.header.Get("Mcp-Session-Id"); r.status != http.StatusOK {
			t.Fatalf("initialize: %d %s", r.status, r.Raw)
		}
		c.post(context.Background(), `{"jsonrpc":"2.0","method":"notifications/initialized"}`, nil)
	}
	return c
}

func at(server string) func(*client)        { return func(c *client) { c.url += "/" + server } }
func can(capabilities string) func(*client) { return func(c *client) { c.capabilities = capabilities } }
func withKey(key string) func(*client)      { return func(c *client) { c.key = key } }
func header(name, value string) func(*client) {
	return func(c *client) { c.headers[name] = value }
}

// reply is the last message of a response, and what came before it.
type reply struct {
	gjson.Result
	status int
	header http.Header
	before []gjson.Result
	err    error
}

func (r reply) text() string   { return r.Get("result.content.0.text").String() }
func (r reply) denial() string { return r.Get("result._meta.gatehouse/denial.code").String() }
func (r reply) code() int64    { return r.Get("error.code").Int() }

// message builds a request. Params and meta are members, without braces.
func (c *client) message(id, method, params, meta string) string {
	join := func(a, b string) string { return strings.Trim(a+","+b, ",") }
	if c.era == modern {
		meta = join(meta, `"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":`+c.capabilities)
	}
	if meta != "" {
		params = join(params, `"_meta":{`+meta+`}`)
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":{%s}}`, cmp.Or(id, fmt.Sprint(lastID.Add(1))), method, params)
}

func toolCall(tool, arguments string) string {
	return `"name":` + quote(tool) + `,"arguments":` + cmp.Or(arguments, "{}")
}

func (c *client) open(ctx context.Context, method, body string) (*http.Response, error) {
	req := must(http.NewRequestWithContext(ctx, method, c.url, strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer "+c.key)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	if m := gjson.Parse(body); c.era == modern {
		req.Header.Set("Mcp-Protocol-Version", "2026-07-28")
		req.Header.Set("Mcp-Method", m.Get("method").String())
		if name := m.Get("params.name").String() + m.Get("params.uri").String() + m.Get("params.taskId").String(); name != "" {
			req.Header.Set("Mcp-Name", name)
		}
	}
	for name, value := range c.headers {
		req.Header.Set(name, value)
	}
	return httpClient.Do(req)
}

func readMessages(res *http.Response, each func(gjson.Result)) error {
	defer res.Body.Close()
	if res.Header.Get("Content-Type") != "text/event-stream" {
		body, err := io.ReadAll(res.Body)
		if err == nil {
			each(gjson.ParseBytes(body))
		}
		return err
	}
	lines := bufio.NewScanner(res.Body)
	lines.Buffer(nil, 128<<20)
	for lines.Scan() {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
			each(gjson.Parse(data))
		}
	}
	return lines.Err()
}

// post sends a body, and answers any requests that come back on its stream.
func (c *client) post(ctx context.Context, body string, watch func(gjson.Result)) (r reply) {
	res, err := c.open(ctx, http.MethodPost, body)
	if err != nil {
		return reply{err: err}
	}
	r.status, r.header = res.StatusCode, res.Header
	r.err = readMessages(res, func(m gjson.Result) {
		if m.Raw != "" && !gjson.Valid(m.Raw) {
			c.t.Errorf("not JSON: %.300s", m.Raw)
		}
		if !m.Get("method").Exists() {
			r.Result = m
			return
		}
		if r.before = append(r.before, m); watch != nil {
			watch(m)
		}
		if id := m.Get("id"); id.Exists() {
			c.post(ctx, `{"jsonrpc":"2.0","id":`+id.Raw+`,"result":`+c.answer(m)+`}`, nil)
		}
	})
	return r
}

// do makes one request.
func (c *client) do(method, params string, meta ...string) reply {
	c.t.Helper()
	r := c.post(context.Background(), c.message("", method, params, strings.Join(meta, ",")), nil)
	if r.err != nil {
		c.t.Errorf("%s: %v", method, r.err)
	}
	return r
}

// call calls a tool, with as many rounds of questions as it takes.
func (c *client) call(tool, arguments string, meta ...string) reply {
	c.t.Helper()
	r := c.do("tools/call", toolCall(tool, arguments), meta...)
	for c.era == modern && r.Get("result.resultType").String() == "input_required" {
		r = c.do("tools/call", toolCall(tool, arguments)+","+c.responses(r.Get("result"))+`,"requestState":`+r.Get("result.requestState").Raw, meta...)
	}
	return r
}

func (c *client) responses(result gjson.Result) string {
	var answers []string
	for key, question := range result.Get("inputRequests").Map() {
		answers = append(answers, quote(key)+":"+c.answer(question))
	}
	return `"inputResponses":{` + strings.Join(answers, ",") + `}`
}

func (c *client) tools() string { return c.do("tools/list", "").Get("result.tools.#.name").Raw }

// news is an open stream of notifications.
type news struct {
	t        *testing.T
	messages chan gjson.Result // closed when the stream ends
}

// watch opens the client's stream for list changes, and for updates of the resources.
func (c *client) watch(uris ...string) *news {
	c.t.Helper()
	method, body := http.MethodGet, ""
	for i, uri := range uris {
		if uris[i] = quote(uri); c.era == legacy {
			c.do("resources/subscribe", `"uri":`+uris[i])
		}
	}
	if c.era == modern {
		method = http.MethodPost
		body = c.message("", "subscriptions/listen", `"notifications":{"toolsListChanged":true,"resourceSubscriptions":[`+strings.Join(uris, ",")+`]}`, "")
	}
	res, err := c.open(c.t.Context(), method, body) //nolint:bodyclose // readMessages closes it
	if err != nil || res.StatusCode != http.StatusOK {
		c.t.Fatalf("open a stream: %v, %v", res, err)
	}
	n := &news{c.t, make(chan gjson.Result, 1000)}
	go func() {
		defer close(n.messages)
		_ = readMessages(res, func(m gjson.Result) { n.messages <- m })
	}()
	if c.era == modern {
		n.expect("notifications/subscriptions/acknowledged")
	}
	return n
}

// expect fails unless the next message has the method. An empty one stands for the end.
func (n *news) expect(method string) gjson.Result {
	n.t.Helper()
	select {
	case m := <-n.messages:
		if m.Get("method").String() != method {
			n.t.Fatalf("expected %q, and got %s", method, m.Raw)
		}
		return m
	case <-time.After(patience):
		n.t.Fatalf("%q never came", method)
	}
	return gjson.Result{}
}
