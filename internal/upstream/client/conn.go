// Package client is an MCP client for one connection to one server. It hides
// the server's era: whichever it speaks, a call blocks until its final result,
// and whatever happens on the way goes to the call's Peer.
package client

import (
	"container/list"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/transport"
)

// Options say what to connect to. The callbacks must be set, and must not block.
type Options struct {
	config.Connection
	Limits      config.Limits
	Launch      transport.Launch                                     // starts a local server
	Inner       func(transport.Options) (transport.Transport, error) // if set, makes the server itself, which is a modern one with no state
	Via         http.RoundTripper
	Credentials func(context.Context) transport.Credentials

	// Private means that only one user's calls use the connection, so that a
	// message that names no call may still go to one of them.
	Private bool

	// Extensions are client extensions to declare to a legacy server, which
	// hears of capabilities only once.
	Extensions mcp.Object

	Log     func(line string)
	Mask    func(text string) string               // for what the server says in an error that will be logged
	Changed func(notification string)              // a list changed; "" if any may have
	Notify  func(method string, params mcp.Object) // for the user of a private connection, between calls
}

// Info is what a server says about itself.
type Info struct {
	Version      string  `json:"version"`
	Capabilities mcp.Raw `json:"capabilities,omitzero"`
	Server       mcp.Raw `json:"server,omitzero"`
	Instructions string  `json:"instructions,omitzero"`
}

// Conn is a connection whose handshake is done.
type Conn struct {
	Info
	opts         Options
	capabilities mcp.Object
	modern       bool
	transport    transport.Transport
	http         *transport.HTTP // the transport, if it is Streamable HTTP
	lastID       atomic.Int64

	life context.Context // ends when the connection should take no more calls
	end  context.CancelCauseFunc

	mu        sync.Mutex
	active    list.List     // of *exchange, the newest first
	activated chan struct{} // closed when one is added
	asking    map[questionKey]context.CancelFunc
	answering int // more than len(asking) if the server reuses an id
	logLevel  string
	watches   map[string]*watch
	watching  chan struct{} // held while a subscription is made or ended
}

var errClosed = errors.New("the connection was closed")

// Done is closed when the connection should be replaced.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Err says why Done is closed, or is nil.
func (c *Conn) Err() error { return context.Cause(c.life) }

// Stateless reports whether the server cannot tell this connection from another.
func (c *Conn) Stateless() bool { return c.opts.Inner != nil || c.http != nil && !c.http.HasSession() }

// Transport names the transport in use.
func (c *Conn) Transport() string {
	if c.opts.Inner != nil {
		return "openapi"
	}
	switch c.transport.(type) {
	case *transport.Stdio:
		return "stdio"
	case *transport.SSE:
		return config.TransportSSE
	}
	return config.TransportHTTP
}

// Close ends the connection, and the process if there is one.
func (c *Conn) Close() {
	c.end(errClosed)
	c.transport.Close()
}

func (c *Conn) newID() mcp.Raw { return mcp.Number(c.lastID.Add(1)) }

var (
	modernVersion = mcp.Quote(mcp.Modern)
	emptyObject   = mcp.Raw("{}")
)

// withEnvelope adds what a modern server wants on every request.
func withEnvelope(meta mcp.Object, capabilities mcp.Raw) mcp.Object {
	return append(append(make(mcp.Object, 0, len(meta)+5), meta...),
		mcp.Member{Name: mcp.MetaVersion, Value: modernVersion},
		mcp.Member{Name: mcp.MetaClientInfo, Value: mcp.Self},
		mcp.Member{Name: mcp.MetaCapabilities, Value: capabilities},
	)
}

// request makes a request on the gateway's own account.
func (c *Conn) request(ctx context.Context, method string, params mcp.Object, related func(*mcp.Message)) (mcp.Object, error) {
	m := &mcp.Message{ID: c.newID(), Method: method, Params: params}
	if c.modern {
		m.Meta = withEnvelope(nil, c.ownCapabilities().JSON())
	}
	return c.roundTrip(ctx, transport.Request{Message: m, Related: related})
}

// roundTrip returns a JSON-RPC error as an *mcp.Error.
func (c *Conn) roundTrip(ctx context.Context, req transport.Request) (mcp.Object, error) {
	res, err := c.transport.RoundTrip(ctx, req)
	switch {
	case err == nil && res.Error != nil:
		return nil, res.Error
	case err == nil:
		req.Memory.HoldResponse(res)
		return res.Result, nil
	case ctx.Err() != nil && errors.Is(err, transport.ErrNotSent):
		return nil, transport.NotSent(context.Cause(ctx))
	case ctx.Err() != nil:
		// To a modern HTTP server, hanging up has said it already.
		if !c.modern || c.http == nil {
			go c.send(&mcp.Message{Method: mcp.Cancelled, Params: mcp.Object{{Name: "requestId", Value: req.ID}}})
		}
		return nil, context.Cause(ctx)
	case errors.Is(err, transport.ErrSessionGone):
		c.end(err)
	}
	return nil, err
}

const sendTimeout = 5 * time.Second

// send sends a notification or a response that nothing waits for.
func (c *Conn) send(m *mcp.Message) {
	ctx, cancel := context.WithTimeout(context.Background(), sendTimeout)
	defer cancel()
	if err := c.transport.Send(ctx, m); err != nil && c.Err() == nil {
		c.opts.Log("could not send a message: " + err.Error())
	}
}

// Abandon makes the connection take no more calls.
func (c *Conn) Abandon(why error) { c.end(why) }

// Busy reports whether a call is under way.
func (c *Conn) Busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.active.Len() > 0
}

// Answers reports whether the server answers, if only with an error. The modern
// era has no ping, and some legacy servers ignore it but do list their tools.
func (c *Conn) Answers(ctx context.Context, within time.Duration) bool {
	first := mcp.Ping
	if c.modern {
		first = mcp.Discover
	}
	for _, method := range []string{first, mcp.Listings[mcp.Tools].Method} {
		ctx, cancel := context.WithTimeout(ctx, within/2)
		_, err := c.request(ctx, method, nil, nil)
		cancel()
		if _, refused := errors.AsType[*mcp.Error](err); err == nil || refused {
			return true
		}
	}
	return false
}
