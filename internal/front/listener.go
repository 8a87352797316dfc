package front

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream"
)

// keepAliveEvery is under the idle timeouts of common proxies. It is also how
// soon an idle stream notices that its key has expired.
const keepAliveEvery = 25 * time.Second

// listener is a stream that a client keeps open for news: a legacy session's
// GET, or a modern subscriptions/listen.
type listener struct {
	*request
	wants [mcp.Kinds]bool
	seen  digests
	ctx   context.Context
	end   context.CancelFunc
	wake  chan struct{}

	mu        sync.Mutex
	announced [][2]string // servers, and the list_changed that each sent
}

type listeners struct {
	mu  sync.RWMutex
	all map[*listener]bool
}

// digests change when what a caller would be listed does.
type digests [mcp.Kinds]uint64

func (e *Endpoint) digests(c *call.Caller, scope string) (d digests) {
	for kind := range mcp.Kinds {
		for _, entry := range e.Pool.Listed(c, scope, kind) {
			d[kind] += entry.Hash
		}
	}
	return d
}

// newListener answers the request itself if it returns nil. Otherwise the
// listener must be run.
func (r *request) newListener() *listener {
	if !r.out.allowed {
		r.reject(http.StatusNotAcceptable, mcp.Errorf(mcp.CodeInvalidRequest, "Accept must include %s", mcp.EventStream))
		return nil
	}
	t := &r.e.listeners
	t.mu.Lock()
	if len(t.all) >= r.e.Config().Limits.Sessions {
		t.mu.Unlock()
		r.reject(http.StatusServiceUnavailable, errFull)
		return nil
	}
	defer t.mu.Unlock()
	if t.all == nil {
		t.all = map[*listener]bool{}
	}
	l := &listener{request: r, wake: make(chan struct{}, 1)}
	l.ctx, l.end = context.WithCancel(r.http.Context())
	t.all[l] = true
	return l
}

// run returns when the client leaves, its key ends, or the gateway stops.
func (l *listener) run() {
	defer func() {
		l.end()
		l.e.listeners.mu.Lock()
		defer l.e.listeners.mu.Unlock()
		delete(l.e.listeners.all, l)
	}()
	tick := time.NewTicker(keepAliveEvery)
	defer tick.Stop()
	for woken := true; ; {
		caller, err := l.identity()
		if err != nil {
			return
		}
		if woken {
			l.reportChanges(caller)
		}
		select {
		case <-l.ctx.Done():
			return
		case <-l.wake:
			woken = true
		case <-tick.C:
			woken = false
			l.out.push(nil)
		}
	}
}

func (l *listener) reportChanges(caller *call.Caller) {
	l.mu.Lock()
	announced := l.announced
	l.announced = nil
	l.mu.Unlock()
	now, sent := l.e.digests(caller, l.scope), ""
	for kind := range mcp.Kinds {
		method := mcp.Listings[kind].Changed
		due := now[kind] != l.seen[kind] || slices.ContainsFunc(announced, func(a [2]string) bool {
			return a[1] == method && len(l.e.Pool.Visible(caller, a[0], kind)) > 0
		})
		if due && l.wants[kind] && method != sent {
			l.notify(method, nil)
			sent = method
		}
	}
	l.seen = now
}

func (l *listener) notify(method string, params mcp.Object) {
	if l.modern {
		params = params.WithMeta(mcp.MetaSubscription, l.ID)
	}
	l.out.push(&mcp.Message{Method: method, Params: params})
}

// Recheck makes every stream and subscription look again at its key, its grants and its lists.
func (e *Endpoint) Recheck() {
	e.recheckSubscribers()
	e.Observe(upstream.Event{})
}

// Observe passes news from the servers to the streams that may hear it.
func (e *Endpoint) Observe(ev upstream.Event) {
	e.listeners.mu.RLock()
	defer e.listeners.mu.RUnlock()
	for l := range e.listeners.all {
		if (ev.User == "" || ev.User == l.caller.User) && (ev.Instance == "" || ev.Instance == l.caller.Instance) &&
			(ev.Server == "" || l.scope == "" || l.scope == ev.Server) {
			l.observe(ev)
		}
	}
}

func (l *listener) observe(ev upstream.Event) {
	switch ev.Method {
	case mcp.Log, mcp.ElicitationDone: // the modern era has neither outside a call
		if caller, err := l.identity(); err == nil && !l.modern && caller.Sees(ev.Server) &&
			// Between calls nothing says which rule a message would fall under.
			(ev.Method != mcp.Log || !caller.Grants.Shapes(ev.Server)) && loudEnough(ev.Method, ev.Params, l.session.logLevel()) {
			l.notify(ev.Method, ev.Params)
		}
		return
	case "":
	default:
		l.mu.Lock()
		if a := [2]string{ev.Server, ev.Method}; !slices.Contains(l.announced, a) {
			l.announced = append(l.announced, a)
		}
		l.mu.Unlock()
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func loudEnough(method string, params mcp.Object, level string) bool {
	return method != mcp.Log || mcp.Severity(params.Text("level")) >= mcp.Severity(level)
}
