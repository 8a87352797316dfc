// Package fake is a small MCP server for tests. It speaks either era over any
// transport, and misbehaves on request. It shares no code with the gateway.
package fake

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// Options say how a Server behaves. They are JSON, so that a process can get them.
type Options struct {
	Modern     bool
	Extra      []string // more tool definitions, as JSON
	PageSize   int
	LoopCursor bool   // the last page of tools points back to the second
	OnDiscover string // for a legacy server: "ignore" or "exit"
	Stubborn   bool   // over stdio, outlive the end of input and SIGTERM
	OddEvents  bool   // over HTTP, answer in SSE with CRLF, comments and an empty first event
	Name       string // appears in what its resources say
}

// Server is a fake server.
type Server struct {
	Options

	mu       sync.Mutex
	counts   map[string]int
	sessions map[string]*session
	shared   *session // the one state of a modern HTTP server
	tasks    map[string]*task
	serial   int
}

// New makes a server.
func New(o Options) *Server {
	s := &Server{Options: o, counts: map[string]int{}, sessions: map[string]*session{}, tasks: map[string]*task{}}
	s.shared = s.newSession()
	return s
}

// Count says how often a tool was called, a method requested, or something
// such as "cancelled" happened.
func (s *Server) Count(what string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts[what]
}

func (s *Server) count(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[what]++
}

func (s *Server) newID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	return strconv.Itoa(s.serial)
}

// session is a process, a legacy HTTP session, or all of a modern HTTP server.
type session struct {
	*Server
	values    sync.Map // set and get, subscriptions, and what the client declared
	running   sync.Map // request id → cancel
	asked     sync.Map // question id → chan gjson.Result
	listeners sync.Map // *func(method, params string) → true
}

func (s *Server) newSession() *session { return &session{Server: s} }

func (s *session) value(key string) string {
	v, _ := s.values.Load(key)
	text, _ := v.(string)
	return text
}

func (s *session) broadcast(method, params string) {
	s.listeners.Range(func(l, _ any) bool {
		(*l.(*func(method, params string)))(method, params)
		return true
	})
}

func (s *session) listen(ctx context.Context, l func(method, params string)) {
	s.listeners.Store(&l, true)
	defer s.listeners.Delete(&l)
	s.count("listening")
	<-ctx.Done()
}

// request is a request being served.
type request struct {
	*session
	ctx     context.Context
	id      string // as JSON
	params  gjson.Result
	headers string // as JSON
	send    func(message string)
	hangUp  func()
}

func quote(s string) string {
	b, _ := json.Marshal(s) //nolint:errchkjson // a string always encodes
	return string(b)
}

func notification(method, params string) string {
	return `{"jsonrpc":"2.0","method":"` + method + `","params":` + params + `}`
}

func (r *request) meta(key string) gjson.Result { return r.params.Get("_meta." + gjson.Escape(key)) }

// reply puts the id last, as the TypeScript SDK does. Members are without braces.
func (r *request) reply(members string) {
	if r.Modern && !strings.Contains(members, `"resultType"`) {
		members = strings.TrimSuffix(`"resultType":"complete",`+members, ",")
	}
	r.send(`{"result":{` + members + `},"jsonrpc":"2.0","id":` + r.id + `}`)
}

func (r *request) fail(code int, message, data string) {
	r.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s,"data":%s}}`, r.id, code, quote(message), data))
}

func text(s string) string { return `"content":[{"type":"text","text":` + quote(s) + `}]` }

// receive handles a message that is not a request, or else returns the request, to be served.
func (s *session) receive(ctx context.Context, message string, r request) (serve func()) {
	m := gjson.Parse(message)
	method, id := m.Get("method").String(), m.Get("id").Raw
	switch {
	case method == "":
		if answer, ok := s.asked.LoadAndDelete(m.Get("id").String()); ok {
			answer.(chan gjson.Result) <- m
		}
	case method == "notifications/cancelled":
		if cancel, ok := s.running.Load(m.Get("params.requestId").Raw); ok {
			cancel.(context.CancelFunc)()
		}
	case id != "":
		ctx, cancel := context.WithCancel(ctx)
		s.running.Store(id, cancel)
		r.session, r.ctx, r.id, r.params = s, ctx, id, m.Get("params")
		return func() {
			defer s.running.Delete(id)
			defer cancel()
			s.count(method)
			r.serve(method)
		}
	}
	return nil
}

const capabilities = `"tools":{"listChanged":true},"prompts":{},"resources":{"subscribe":true},"logging":{},"completions":{}`

func (r *request) serve(method string) {
	if r.Modern && r.meta("io.modelcontextprotocol/protocolVersion").String() != "2026-07-28" {
		r.fail(-32602, "a modern request names its version", "null")
		return
	}
	switch {
	case method == "server/discover" && r.Modern:
		r.reply(`"supportedVersions":["2026-07-28"],"instructions":"Be brief.","capabilities":{` + capabilities +
			`,"extensions":{"io.modelcontextprotocol/tasks":{},"example.com/odd":{"level":3}}}`)
	case method == "server/discover" && r.OnDiscover == "exit":
		r.hangUp()
	case method == "server/discover" && r.OnDiscover == "ignore":
	case method == "initialize" && !r.Modern:
		r.values.Store("capabilities", r.params.Get("capabilities").Raw)
		r.reply(`"protocolVersion":"2025-11-25","instructions":"Be brief.","serverInfo":{"name":"fake","version":"1"},"capabilities":{` +
			capabilities + `,"tasks":{"cancel":{},"requests":{"tools":{"call":{}}}}}`)
	case method == "subscriptions/listen" && r.Modern:
		r.subscription()
	case method == "tools/list":
		r.listTools()
	case method == "tools/call":
		r.call()
	case strings.HasPrefix(method, "tasks/"):
		r.serveTask(method)
	default:
		r.serveOthers(method)
	}
}

func (r *request) serveOthers(method string) {
	uri := r.params.Get("uri").String()
	switch method {
	case "prompts/list":
		r.reply(`"prompts":[{"name":"greet","arguments":[{"name":"who"}]},{"name":"secret"}]`)
	case "prompts/get":
		r.reply(`"messages":[{"role":"user","content":{"type":"text","text":` + quote(r.params.Get("name").String()+" "+r.params.Get("arguments.who").String()) + `}}]`)
	case "resources/list":
		r.reply(`"resources":[{"uri":"fake://` + r.Name + `/doc","name":"doc"},{"uri":"ui://both/app","name":"app"}]`)
	case "resources/templates/list":
		r.reply(`"resourceTemplates":[{"uriTemplate":"fake://` + r.Name + `/files/{path}","name":"file"}]`)
	case "resources/read":
		if strings.HasSuffix(uri, "missing") {
			r.fail(map[bool]int{true: -32602, false: -32002}[r.Modern], "Resource not found", "null")
			return
		}
		members := `"contents":[{"uri":` + quote(uri) + `,"text":` + quote("from "+r.Name) + `}]`
		if r.Modern {
			members += `,"ttlMs":5000,"cacheScope":"public"`
		}
		r.reply(members)
	case "completion/complete":
		r.reply(`"completion":{"values":[` + quote(r.params.Get("ref.name").String()+r.params.Get("ref.uri").String()) + `]}`)
	case "resources/subscribe", "resources/unsubscribe":
		r.values.Store(uri, method)
		r.reply("")
	case "logging/setLevel":
		r.values.Store("level", r.params.Get("level").String())
		r.reply("")
	default:
		r.fail(-32601, "Method not found", "null")
	}
}

func (r *request) subscription() {
	filter := r.params.Get("notifications")
	tag := `{"_meta":{"io.modelcontextprotocol/subscriptionId":` + r.id + `}`
	var once sync.Once
	acknowledge := func() {
		once.Do(func() {
			r.send(notification("notifications/subscriptions/acknowledged", tag+`,"notifications":`+filter.Raw+`}`))
		})
	}
	l := func(method, params string) {
		acknowledge()
		uri := gjson.Get(params, "uri").Raw
		switch {
		case method == "notifications/tools/list_changed" && filter.Get("toolsListChanged").Bool():
			r.send(notification(method, tag+`}`))
		case uri != "" && strings.Contains(filter.Get("resourceSubscriptions").Raw, uri):
			r.send(notification(method, tag+`,"uri":`+uri+`}`))
		}
	}
	r.listeners.Store(&l, true)
	defer r.listeners.Delete(&l)
	acknowledge()
	r.count("listening")
	<-r.ctx.Done()
}
