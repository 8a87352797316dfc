package front

import (
	"net/http"

	"gatehouse/internal/mcp"
)

func (r *request) serveLegacy() {
	if r.Method == mcp.Initialize && r.IsRequest() {
		r.initialize()
		return
	}
	if !r.joinSession() {
		return
	}
	defer r.e.sessions.release(r.session)
	switch {
	case r.IsResponse():
		r.e.questions.answered(r.caller, r.Message)
		r.accept()
	case !r.IsRequest():
		if r.Method == mcp.Cancelled {
			r.session.cancel(r.Params.Get("requestId"))
		}
		r.accept()
	case r.Method == mcp.Ping:
		r.reply(nil)
	case r.Method == mcp.SetLevel:
		r.setLevel()
	case r.Method == mcp.Subscribe:
		r.subscribeSession()
	case r.Method == mcp.Unsubscribe:
		r.session.unsubscribe(r.Params.Text("uri"))
		r.reply(nil)
	case r.Method == mcp.ListTasks:
		r.listTasks()
	case r.Method == mcp.GetTask || r.Method == mcp.TaskResult || r.Method == mcp.CancelTask:
		r.serveTask()
	default:
		r.serveEitherEra()
	}
}

func (r *request) initialize() {
	version := r.Params.Text("protocolVersion")
	if !mcp.IsLegacy(version) {
		version = mcp.LatestLegacy
	}
	capabilities := r.Params.Get("capabilities")
	if len(capabilities) > maxCapabilities {
		r.invalidParams("capabilities are larger than %d bytes", maxCapabilities)
		return
	}
	result := r.introduction().With("protocolVersion", mcp.Quote(version)).With("serverInfo", mcp.Self)
	s := &session{owner: r.caller, scope: r.scope, capabilities: mcp.AsObject(capabilities.Clone())}
	s.seen = r.e.digests(r.caller, r.scope)
	if !r.e.sessions.add(s, r.e.Config().Limits.Sessions) {
		r.reject(http.StatusServiceUnavailable, errFull)
		return
	}
	r.out.w.Header().Set(mcp.HeaderSession, s.id)
	r.reply(result)
}

const maxCapabilities = 16 << 10

var errFull = mcp.Errorf(mcp.CodeInternal, "the gateway has as many sessions and streams as limits.sessions allows")

// joinSession answers the request itself if it reports false. A request that
// names no session, as from curl, gets a session that ends with it.
func (r *request) joinSession() bool {
	id := r.http.Header.Get(mcp.HeaderSession)
	if id == "" {
		r.session = new(session)
		return true
	}
	if r.session = r.e.sessions.acquire(id, r.caller, r.scope); r.session == nil {
		r.out.finish(http.StatusNotFound, &mcp.Message{ID: r.ID, Error: mcp.Errorf(mcp.CodeInvalidRequest, "the session is unknown or has ended: initialize again")})
	}
	return r.session != nil
}

// leave ends a session, and what was started for the client's window.
func (r *request) leave() {
	if !r.joinSession() {
		return
	}
	r.e.sessions.remove(r.session)
	r.e.Pool.EndInstance(r.caller)
	r.out.w.WriteHeader(http.StatusNoContent)
}

func (r *request) setLevel() {
	level := r.Params.Text("level")
	if mcp.Severity(level) < 0 {
		r.invalidParams("%.40q is not a log level", level)
		return
	}
	r.session.mu.Lock()
	r.session.level = level
	r.session.mu.Unlock()
	r.reply(nil)
}

func (r *request) subscribeSession() {
	s, uri := r.session, r.Params.Text("uri")
	if s.id == "" || uri == "" {
		r.invalidParams("a subscription needs a session and a uri")
		return
	}
	stop, err := r.subscribe(uri, s.currentListener)
	if err == nil {
		err = s.keepSubscription(uri, stop)
	}
	if err != nil {
		r.fail(err)
		return
	}
	r.reply(nil)
}

// watchSession serves a legacy session's stream. A newer one replaces it.
func (r *request) watchSession() {
	if !r.joinSession() {
		return
	}
	s := r.session
	defer r.e.sessions.release(s)
	l := r.newListener()
	if l == nil {
		return
	}
	l.wants = [mcp.Kinds]bool{true, true, true, true}
	s.mu.Lock()
	previous := s.listener
	s.listener, l.seen = l, s.seen
	s.mu.Unlock()
	if previous != nil {
		previous.end()
	}
	r.out.push(nil)
	l.run()
	s.mu.Lock()
	if s.listener == l {
		s.listener, s.seen = nil, l.seen
	}
	s.mu.Unlock()
	r.out.finish(http.StatusOK, nil)
}
