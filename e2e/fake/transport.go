package fake

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
)

// ServeStdio serves on the process's standard input and output.
func (s *Server) ServeStdio() {
	if s.Stubborn {
		signal.Ignore(syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
		defer time.Sleep(2 * time.Minute)
	}
	var writing sync.Mutex
	send := func(message string) {
		writing.Lock()
		defer writing.Unlock()
		fmt.Println(message)
	}
	if !s.Modern {
		l := func(method, params string) { send(notification(method, params)) }
		s.shared.listeners.Store(&l, true)
	}
	exit := func() {
		fmt.Fprintln(os.Stderr, "fatal: giving up")
		os.Exit(3)
	}
	for in := bufio.NewReader(os.Stdin); ; {
		line, err := in.ReadString('\n')
		if err != nil {
			return
		}
		if serve := s.shared.receive(context.Background(), line, request{headers: "{}", send: send, hangUp: exit}); serve != nil {
			go serve()
		}
	}
}

// Forget drops every session, as a restart would.
func (s *Server) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.sessions)
}

func (s *Server) session(id string, create bool) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if create {
		s.sessions[id] = s.newSession()
	}
	return s.sessions[id]
}

// events writes a response as server-sent events.
type events struct {
	mu     sync.Mutex
	w      http.ResponseWriter
	odd    bool
	opened bool
	closed bool
}

func (e *events) write(event string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	if !e.opened {
		e.opened = true
		e.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		if e.odd {
			event = "\uFEFF: hello\n\nid: 0\ndata:\n\nevent: ping\ndata: not JSON\n\n" + event
		}
	}
	if e.odd { // and the data in two lines
		event = strings.ReplaceAll(strings.Replace(event, `data: {`, ": note\ndata:{\ndata: ", 1), "\n", "\r\n")
	}
	_, _ = io.WriteString(e.w, event)
	_ = http.NewResponseController(e.w).Flush()
}

func (e *events) send(message string) { e.write("event: message\ndata: " + message + "\n\n") }

func (e *events) notify(method, params string) { e.send(notification(method, params)) }

func (e *events) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
}

// ServeHTTP serves Streamable HTTP at /mcp, and the old HTTP+SSE at /sse.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := &events{w: w, odd: s.OddEvents}
	defer out.close()
	body, _ := io.ReadAll(r.Body)
	headers, _ := json.Marshal(r.Header) //nolint:errchkjson // strings always encode
	switch r.Method + " " + r.URL.Path {
	case "GET /sse":
		s.serveOldStream(r.Context(), out)
	case "POST /inbox":
		s.serveInbox(w, r.URL.Query().Get("session"), string(body), string(headers))
	case "POST /mcp", "GET /mcp", "DELETE /mcp":
		s.serveStreamable(out, r, string(body), string(headers))
	case "POST /moved":
		http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusTemporaryRedirect)
	default:
		http.NotFound(w, r)
	}
}

func (s *Server) serveStreamable(out *events, r *http.Request, body, headers string) {
	w, sess, ctx := out.w, s.shared, r.Context()
	if method := gjson.Get(body, "method").String(); !s.Modern {
		id := r.Header.Get("Mcp-Session-Id")
		if method == "initialize" {
			id = s.newID()
			w.Header().Set("Mcp-Session-Id", id)
		}
		if sess = s.session(id, method == "initialize"); sess == nil {
			w.WriteHeader(map[bool]int{true: http.StatusBadRequest, false: http.StatusNotFound}[id == ""])
			return
		}
		ctx = context.WithoutCancel(ctx)
	} else if r.Header.Get("Mcp-Method") != method || method == "tools/call" && r.Header.Get("Mcp-Name") == "" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	if r.Method == http.MethodGet {
		l := out.notify
		sess.listeners.Store(&l, true)
		defer sess.listeners.Delete(&l)
		out.write(":\n\n")
		s.count("listening")
		<-r.Context().Done()
		return
	}
	send := func(message string) {
		out.mu.Lock()
		plain := !out.opened && !s.OddEvents && !gjson.Get(message, "method").Exists()
		out.mu.Unlock()
		if plain {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, message)
		} else {
			out.send(message)
		}
	}
	if serve := sess.receive(ctx, body, request{headers: headers, send: send, hangUp: func() { panic(http.ErrAbortHandler) }}); serve != nil {
		serve()
	} else {
		w.WriteHeader(http.StatusAccepted)
	}
}

func (s *Server) serveOldStream(ctx context.Context, out *events) {
	id := s.newID()
	sess := s.session(id, true)
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	sess.values.Store("stream", request{ctx: ctx, send: out.send, hangUp: hangUp})
	out.write("event: endpoint\ndata: /inbox?session=" + id + "\n\n")
	sess.listen(ctx, out.notify)
}

func (s *Server) serveInbox(w http.ResponseWriter, id, body, headers string) {
	sess := s.session(id, false)
	if sess == nil {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	stream, _ := sess.values.Load("stream")
	r := stream.(request)
	r.headers = headers
	if serve := sess.receive(r.ctx, body, r); serve != nil {
		go serve()
	}
	w.WriteHeader(http.StatusAccepted)
}
