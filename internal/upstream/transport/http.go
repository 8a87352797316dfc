package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"gatehouse/internal/mcp"
)

// HTTP is Streamable HTTP, in either era. A message that names its protocol
// version in _meta gets the modern headers; any other gets the session's.
type HTTP struct {
	Options
	*endpoint
	session atomic.Pointer[session]
}

type session struct{ id, version string }

// NewHTTP prepares the transport. It does not connect.
func NewHTTP(url string, headers map[string]string, o Options) (*HTTP, error) {
	e, err := newEndpoint(url, headers, o)
	if err != nil {
		return nil, err
	}
	h := &HTTP{Options: o, endpoint: e}
	h.session.Store(&session{})
	return h, nil
}

// HasSession reports whether the server keeps a session for this transport.
func (h *HTTP) HasSession() bool { return h.session.Load().id != "" }

func (s *session) appendFields(fields []field) []field {
	if s.id != "" {
		fields = append(fields, field{mcp.HeaderSession, s.id})
	}
	if s.version != "" {
		fields = append(fields, field{mcp.HeaderVersion, s.version})
	}
	return fields
}

// post returns a response whose status is 2xx, or an error.
func (h *HTTP) post(ctx context.Context, req Request) (*http.Response, error) {
	fields := append(make([]field, 0, 8), field{"Content-Type", mcp.JSON}, field{"Accept", mcp.JSON + ", " + mcp.EventStream})
	s := &session{}
	if version := req.Meta.Text(mcp.MetaVersion); version != "" {
		fields = append(fields, field{mcp.HeaderVersion, mcp.EncodeHeader(version)}, field{mcp.HeaderMethod, mcp.EncodeHeader(req.Method)})
		if name, ok := mcp.Subject(req.Method, req.Params); ok {
			fields = append(fields, field{mcp.HeaderName, mcp.EncodeHeader(name)})
		}
		for _, m := range req.Mirrors {
			if value, ok := m.Value(req.Params.Get("arguments")); ok {
				fields = append(fields, field{m.Header, mcp.EncodeHeader(value)})
			}
		}
	} else if req.Method != mcp.Initialize {
		s = h.session.Load()
	}
	return h.exchange(ctx, h.endpoint, s, http.MethodPost, s.appendFields(fields), req.Message)
}

// The specification wants 404 for an unknown session, but servers built on the
// SDKs' examples answer 400 with one of these sentences. The call is then sent
// again, so a sentence that merely mentions a session is not enough.
var sessionComplaint = regexp.MustCompile(`(?i)^(bad request: )?(no valid session id provided|server not initialized|` +
	`(invalid|unknown|invalid or missing) session( id)?|session not found|no transport found for sessionid)\.?$`)

func (e *StatusError) complainsOfSession() bool {
	answer := mcp.AsObject(e.Body)
	sentence := cmp.Or(answer.Object("error").Text("message"), string(e.Body))
	if e.Code == http.StatusNotFound { // unless a tool is saying that it found nothing
		return !answer.Has("id") || strings.Contains(strings.ToLower(sentence), "session")
	}
	return e.Code == http.StatusBadRequest && sessionComplaint.MatchString(sentence)
}

// exchange makes a request within a session, and fails unless its status is 2xx.
func (o *Options) exchange(ctx context.Context, e *endpoint, s *session, method string, fields []field, m *mcp.Message) (*http.Response, error) {
	res, err := e.do(ctx, method, fields, m)
	if err != nil || res.StatusCode < http.StatusMultipleChoices {
		return res, err
	}
	defer res.Body.Close()
	status := statusError(res, o.Mask)
	if s.id != "" && status.complainsOfSession() {
		return nil, ErrSessionGone
	}
	return nil, status
}

// Send implements Transport.
func (h *HTTP) Send(ctx context.Context, m *mcp.Message) error {
	res, err := h.post(ctx, Request{Message: m})
	if err != nil {
		return err
	}
	return res.Body.Close()
}

// RoundTrip implements Transport.
func (h *HTTP) RoundTrip(ctx context.Context, req Request) (*mcp.Message, error) {
	res, err := h.post(ctx, req)
	if status, ok := errors.AsType[*StatusError](err); ok && !status.Overloaded() && status.Code != http.StatusUnauthorized && status.Code != http.StatusForbidden {
		if m, invalid := mcp.ParseServer(status.Body, h.Limits.Depth); invalid == nil && m.Error != nil && bytes.Equal(m.ID, req.ID) {
			return m, nil
		}
	}
	if err != nil {
		return nil, err
	}
	m, err := h.response(ctx, req, res)
	if err == nil && req.Method == mcp.Initialize && m.Error == nil {
		s := &session{res.Header.Get(mcp.HeaderSession), m.Result.Text("protocolVersion")}
		if !httpguts.ValidHeaderFieldValue(s.id + s.version) {
			return nil, &InvalidError{Reason: "the session id or the protocol version cannot be sent in a header"}
		}
		h.session.Store(s)
	}
	return m, err
}

func (h *HTTP) response(ctx context.Context, req Request, res *http.Response) (*mcp.Message, error) {
	mediaType := mcp.MediaType(res.Header.Get("Content-Type"))
	if mediaType == mcp.EventStream {
		return h.streamed(ctx, req, res.Body)
	}
	defer res.Body.Close()
	if mediaType != mcp.JSON {
		return nil, &InvalidError{Reason: fmt.Sprintf("HTTP %d with content type %q; is this the server's MCP endpoint?", res.StatusCode, mediaType)}
	}
	body, err := mcp.ReadBody(res.Body, res.ContentLength, h.Limits.Result)
	if err != nil {
		return nil, err
	}
	m, invalid := mcp.ParseServer(body, h.Limits.Depth)
	if invalid != nil {
		return nil, &InvalidError{invalid.Message, body}
	}
	if !answers(m, req.ID) {
		return nil, &InvalidError{Reason: "it answers another request"}
	}
	return m, nil
}

func answers(m *mcp.Message, id mcp.Raw) bool {
	return m.IsResponse() && (bytes.Equal(m.ID, id) || m.ID == nil && m.Error != nil)
}

// streamed reads events up to the response. A legacy server may end the stream
// early, and expects the client to come back for the rest.
func (h *HTTP) streamed(ctx context.Context, req Request, body io.ReadCloser) (*mcp.Message, error) {
	var from resumePoint
	for {
		m, err := h.events(body, req, &from)
		_, invalid := errors.AsType[*InvalidError](err)
		_, tooLarge := errors.AsType[*mcp.TooLargeError](err)
		if err == nil || invalid || tooLarge || from.id == "" || req.Meta.Has(mcp.MetaVersion) {
			return m, err
		}
		if err = Sleep(ctx, cmp.Or(from.retry, 100*time.Millisecond)); err == nil {
			body, err = h.open(ctx, from.id)
		}
		if err != nil {
			// The request itself was sent, whatever became of this one.
			return nil, fmt.Errorf("resume the response stream: %s", err.Error())
		}
	}
}

type resumePoint struct {
	id    string
	retry time.Duration
}

// events reads a stream to the response to req, or to its end, and closes it.
func (h *HTTP) events(body io.ReadCloser, req Request, from *resumePoint) (*mcp.Message, error) {
	defer body.Close()
	stream := mcp.NewEventReader(body, h.Limits.Result)
	stream.LastID, stream.Retry = from.id, from.retry
	defer func() { *from = resumePoint{stream.LastID, stream.Retry} }()
	for {
		event, data, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("the stream ended before the response")
		}
		if err != nil {
			return nil, err
		}
		if event != "" && event != "message" {
			continue
		}
		switch m, invalid := mcp.ParseServer(data, h.Limits.Depth); {
		case invalid != nil && req.ID != nil && bytes.Equal(mcp.ResponseID(data), req.ID):
			return nil, &InvalidError{invalid.Message, data}
		case invalid != nil:
			h.Log("dropped an event: " + invalid.Message)
		case m.IsResponse():
			if req.ID != nil && answers(m, req.ID) {
				return m, nil
			}
		case req.Related != nil:
			req.Related(m)
		default:
			h.Stray(m)
		}
	}
}

func (h *HTTP) open(ctx context.Context, lastID string) (io.ReadCloser, error) {
	s := h.session.Load()
	fields := s.appendFields([]field{{"Accept", mcp.EventStream}})
	if lastID != "" && httpguts.ValidHeaderFieldValue(lastID) {
		fields = append(fields, field{"Last-Event-Id", lastID})
	}
	res, err := h.exchange(ctx, h.endpoint, s, http.MethodGet, fields, nil)
	if err != nil {
		return nil, err
	}
	if mcp.MediaType(res.Header.Get("Content-Type")) != mcp.EventStream {
		return nil, errors.Join(&StatusError{Code: http.StatusMethodNotAllowed}, res.Body.Close())
	}
	return res.Body, nil
}

// Watch reads a legacy session's stream of stray messages until it ends, and
// returns why it did. It calls opened once the server has accepted it.
func (h *HTTP) Watch(ctx context.Context, opened func()) error {
	body, err := h.open(ctx, "")
	if err != nil {
		return err
	}
	opened()
	_, err = h.events(body, Request{Message: &mcp.Message{}}, &resumePoint{})
	return err
}

// Close implements Transport.
func (h *HTTP) Close() {
	if h.HasSession() {
		h.Delete()
	}
}

// Delete tells the server, without insisting, that this client has left.
func (h *HTTP) Delete() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if res, err := h.do(ctx, http.MethodDelete, h.session.Load().appendFields(nil), nil); err == nil {
		_ = res.Body.Close()
	}
}

// Sleep waits for d, or returns why ctx ended first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
