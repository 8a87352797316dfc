package front

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"gatehouse/internal/audit"
	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream"
)

// Endpoint serves /mcp and /mcp/{server}.
type Endpoint struct {
	// Life ends every call and stream when it ends.
	Life   context.Context
	Config func() *config.Config
	Path   call.Handler
	Pool   *upstream.Pool
	Audit  *audit.Log
	// Closing is closed when new calls should be refused.
	Closing <-chan struct{}

	sessions    sessions
	listeners   listeners
	parked      parking
	tasks       tasks
	questions   questions
	budget      budget
	subscribers sync.Map // *subscriber → nil
}

// Drain hurries the calls that wait for a client. Those under way still get their clients' answers.
func (e *Endpoint) Drain() { e.parked.hurry() }

func (e *Endpoint) draining() bool {
	select {
	case <-e.Closing:
		return true
	default:
		return false
	}
}

// Tidy ends idle sessions, and the subscriptions of expired keys.
func (e *Endpoint) Tidy() {
	e.sessions.dropIdle()
	e.recheckSubscribers()
}

// request is one HTTP request from an authenticated caller.
type request struct {
	*mcp.Message
	e        *Endpoint
	http     *http.Request
	out      stream
	scope    string
	identity call.Identity
	caller   *call.Caller
	modern   bool
	session  *session    // for a legacy request
	charged  int         // its share of Endpoint.budget
	spent    *mcp.Memory // of a call that it delivered
}

func (e *Endpoint) serve(w http.ResponseWriter, hr *http.Request, scope string, identity call.Identity, caller *call.Caller) {
	r := &request{Message: &noMessage, e: e, http: hr, scope: scope, identity: identity, caller: caller}
	r.out.w, r.out.allowed = w, acceptsStream(hr.Header["Accept"])
	defer r.discharge()
	switch {
	case scope != "" && (!e.Pool.Has(scope) || !caller.Sees(scope)):
		r.reject(http.StatusNotFound, mcp.Errorf(mcp.CodeInvalidRequest, "there is no server %.100q that this key may use", scope))
	case hr.Method == http.MethodPost:
		if r.post(); r.spent != nil {
			r.spent.Recycle()
		}
	case hr.Method == http.MethodGet && hr.Header.Get(mcp.HeaderSession) != "":
		r.watchSession()
	case hr.Method == http.MethodDelete && caller.Instance != "":
		r.leave()
	default:
		w.Header().Set("Allow", http.MethodPost)
		r.out.finish(http.StatusMethodNotAllowed, &mcp.Message{Error: mcp.Errorf(mcp.CodeInvalidRequest,
			"this endpoint speaks Streamable HTTP: send messages by POST")})
	}
}

var noMessage mcp.Message

func acceptsStream(accept []string) bool {
	for _, a := range accept {
		if strings.Contains(a, mcp.EventStream) || strings.Contains(a, "*/*") {
			return true
		}
	}
	return false
}

func (r *request) post() {
	body, status, err := r.readBody()
	if err != nil {
		r.rejectUnread(status, err)
		return
	}
	if r.Message, err = mcp.ParseClient(body, r.e.Config().Limits.Depth); err == nil {
		r.modern, err = r.era()
	}
	switch {
	case err != nil:
		r.reject(http.StatusBadRequest, err)
	case r.modern:
		r.serveModern()
	default:
		r.serveLegacy()
	}
}

func (r *request) readBody() (body []byte, status int, _ *mcp.Error) {
	if mcp.MediaType(r.http.Header.Get("Content-Type")) != mcp.JSON {
		return nil, http.StatusUnsupportedMediaType, mcp.Errorf(mcp.CodeInvalidRequest, wrongContentType)
	}
	if encoding := r.http.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, http.StatusUnsupportedMediaType, mcp.Errorf(mcp.CodeInvalidRequest, "Content-Encoding %.40q is not accepted", encoding)
	}
	limits, length := r.e.Config().Limits, r.http.ContentLength
	limit := limits.Request
	var source io.Reader = r.http.Body
	if length < 0 {
		source = chargingReader{r, limits}
	}
	var err error
	if length <= int64(limit) {
		err = r.charge(perRequest+int(max(length, 0)), limits)
	}
	if err == nil {
		body, err = mcp.ReadBody(source, length, limit)
	}
	switch _, tooLarge := errors.AsType[*mcp.TooLargeError](err); {
	case err == nil:
		return body, 0, nil
	case tooLarge:
		return nil, http.StatusRequestEntityTooLarge, mcp.Errorf(mcp.CodeInvalidRequest, "the request is too large: the limit is %d bytes", limit)
	case errors.Is(err, errBusy):
		return nil, http.StatusServiceUnavailable, mcp.Errorf(mcp.CodeInternal, "%v", err)
	}
	return nil, http.StatusBadRequest, mcp.Errorf(mcp.CodeInvalidRequest, "read the request: %v", err)
}

// reject turns away, and records, a request that cannot become a call.
func (r *request) reject(status int, err *mcp.Error) {
	code := call.InvalidRequest
	switch status {
	case http.StatusRequestEntityTooLarge:
		code = call.TooLarge
	case http.StatusServiceUnavailable:
		code = call.Unavailable
		r.out.w.Header().Set("Retry-After", "1")
	}
	r.e.Audit.Refuse(r.caller, r.Method, r.Params.Text("name"), code, err.Message)
	r.out.finish(status, &mcp.Message{ID: r.ID, Error: err})
}

// rejectUnread answers at once, and then lets the client finish sending for a
// moment, since many read no answer until they have.
func (r *request) rejectUnread(status int, err *mcp.Error) {
	control := http.NewResponseController(r.out.w)
	_ = control.EnableFullDuplex()
	r.out.w.Header().Set("Connection", "close")
	r.reject(status, err)
	r.discharge()
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(2*time.Second)) == nil {
		_, _ = io.Copy(io.Discard, r.http.Body)
	}
}

func (r *request) invalidParams(format string, args ...any) {
	r.reject(http.StatusOK, mcp.Errorf(mcp.CodeInvalidParams, format, args...))
}

func (r *request) accept() { r.out.w.WriteHeader(http.StatusAccepted) }

// reply answers with a result, giving a modern one its resultType.
func (r *request) reply(result mcp.Object) {
	if r.modern && result.Get("resultType") == nil {
		result = result.With("resultType", complete)
	}
	r.out.finish(http.StatusOK, &mcp.Message{ID: r.ID, Result: result})
}

var complete = mcp.Quote("complete")

// fail answers with an error.
func (r *request) fail(err *mcp.Error) {
	status := http.StatusOK
	if r.modern {
		switch err.Code {
		case mcp.CodeMethodNotFound:
			status = http.StatusNotFound
		case mcp.CodeHeaderMismatch, mcp.CodeMissingCapability, mcp.CodeUnsupportedVersion:
			status = http.StatusBadRequest
		}
	}
	r.out.finish(status, &mcp.Message{ID: r.ID, Error: err})
}

// serveEitherEra serves the methods that both eras have.
func (r *request) serveEitherEra() {
	switch r.Method {
	case mcp.CallTool, mcp.GetPrompt, mcp.Read, mcp.Complete:
		r.serveCall()
		return
	}
	for kind, l := range mcp.Listings {
		if r.Method == l.Method {
			r.list(mcp.Kind(kind))
			return
		}
	}
	r.fail(&mcp.Error{Code: mcp.CodeMethodNotFound, Message: fmt.Sprintf("Method not found: %.100s", r.Method)})
}
