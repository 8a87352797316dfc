// Package transport carries JSON-RPC messages to an MCP server over stdio,
// Streamable HTTP or the old HTTP+SSE. It knows nothing of what they mean.
package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

// Transport is a way to one server.
type Transport interface {
	// RoundTrip sends a request and waits for its response. Ending ctx
	// abandons the request, but sends no notification of that.
	RoundTrip(ctx context.Context, req Request) (*mcp.Message, error)

	// Send sends a notification or a response.
	Send(ctx context.Context, m *mcp.Message) error

	// Close returns once everything that the transport started has ended.
	Close()
}

// Request is a request and what goes with it.
type Request struct {
	*mcp.Message
	Mirrors []mcp.Mirror
	Memory  *mcp.Memory // takes on the response's buffer

	// Related gets what the server sends about this request before it
	// responds. It must not block. If nil, Options.Stray does.
	Related func(*mcp.Message)
}

// Options are common to all transports. The callbacks must not block.
type Options struct {
	Limits config.Limits
	Stray  func(*mcp.Message)       // a message that concerns no request in particular
	Log    func(line string)        // the server's stderr, and its misbehavior
	Mask   func(text string) string // for what the server says in an error that will be logged
	Lost   func(error)              // the server ended the connection for good

	Via         http.RoundTripper                 // if set, makes every request
	Credentials func(context.Context) Credentials // if set, signs every request
}

// ErrNotSent is in any error after which the server cannot have acted on the request.
var ErrNotSent = errors.New("not sent")

// ErrSessionGone means that the server does not know the session any more.
var ErrSessionGone = NotSent(errors.New("the server has forgotten the session"))

type notSentError struct{ error }

func (e notSentError) Unwrap() error      { return e.error }
func (notSentError) Is(target error) bool { return target == ErrNotSent }

// NotSent marks err with ErrNotSent, and keeps its text.
func NotSent(err error) error { return notSentError{err} }

// InvalidError is a response that could not be read.
type InvalidError struct {
	Reason string
	Data   []byte // the response, if there was one
}

func (e *InvalidError) Error() string { return "invalid response: " + e.Reason }

// StatusError is an HTTP failure that carried no answer to the request.
type StatusError struct {
	Code   int
	Body   []byte // its start
	Header http.Header
	said   string // the body, masked
}

func (e *StatusError) Error() string {
	if to, _, _ := strings.Cut(e.Header.Get("Location"), "?"); to != "" {
		return fmt.Sprintf("HTTP %d %s, to %.200s", e.Code, http.StatusText(e.Code), to)
	}
	if len(e.Body) == 0 {
		return fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code))
	}
	return fmt.Sprintf("HTTP %d %s: %.200s", e.Code, http.StatusText(e.Code), e.said)
}

// turnedAway are the statuses that prove that nothing was done. A 303 follows
// an act, and a proxy may send 408 or 409 after it has forwarded a request.
var turnedAway = []int{301, 307, 308, 400, 401, 402, 403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 421, 422, 429, 431}

// Is matches ErrNotSent for those statuses.
func (e *StatusError) Is(target error) bool {
	return target == ErrNotSent && slices.Contains(turnedAway, e.Code)
}

// Overloaded reports whether the status is about the server's state, whatever its body says.
func (e *StatusError) Overloaded() bool {
	return e.Code == http.StatusTooManyRequests || e.Code >= http.StatusBadGateway && e.Code <= http.StatusGatewayTimeout
}

// Misdirected reports whether err says that the URL does not speak this form
// of the protocol.
func Misdirected(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && (status.Code == http.StatusBadRequest || status.Code == http.StatusNotFound || status.Code == http.StatusMethodNotAllowed)
}
