package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"gatehouse/internal/mcp"
)

// mux matches responses to requests where all of them share one stream.
type mux struct {
	Options
	gone context.Context
	end  context.CancelCauseFunc

	mu      sync.Mutex
	pending map[string]*waiter
}

type waiter struct {
	related func(*mcp.Message)
	reply   chan reply
}

type reply struct {
	msg *mcp.Message
	err error
}

var errClosed = errors.New("the connection was closed")

func newMux(o Options) *mux {
	m := &mux{Options: o, pending: map[string]*waiter{}}
	m.gone, m.end = context.WithCancelCause(context.Background())
	return m
}

func (m *mux) lose(err error) {
	if m.gone.Err() == nil {
		m.Lost(err)
		m.end(err)
	}
}

// outgoing is a message on its way. Whoever takes it first decides its fate:
// the writer sends it, or the caller withdraws it.
type outgoing struct {
	*mcp.Message
	mu    sync.Mutex
	taken bool
}

// take reports whether it was first, and if so calls use. A later take waits
// for that, so that once the caller's has returned nothing reads the message.
func (o *outgoing) take(use func()) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	first := !o.taken
	if o.taken = true; first && use != nil {
		use()
	}
	return first
}

func (m *mux) roundTrip(ctx context.Context, req Request, send func(context.Context, *outgoing) error) (*mcp.Message, error) {
	w := &waiter{req.Related, make(chan reply, 1)}
	id := string(req.ID)
	m.mu.Lock()
	m.pending[id] = w
	m.mu.Unlock()

	out := &outgoing{Message: req.Message}
	defer out.take(nil) // a server may answer a request that it has not been sent
	err := send(ctx, out)
	if err == nil {
		select {
		case r := <-w.reply:
			return r.msg, r.err
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-m.gone.Done():
			err = context.Cause(m.gone)
		}
	}
	if m.find(req.ID, true) == nil { // the response came at the last moment
		r := <-w.reply
		return r.msg, r.err
	}
	if out.take(nil) {
		return nil, NotSent(err)
	}
	return nil, err
}

func (m *mux) crowded() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.pending) > 2
}

func (m *mux) find(id mcp.Raw, remove bool) *waiter {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.pending[string(id)]
	if remove {
		delete(m.pending, string(id))
	}
	return w
}

// receive handles one frame, or the error in its place. It reports false if
// the stream has ended.
func (m *mux) receive(data []byte, err error) bool {
	if tooLarge, ok := errors.AsType[*mcp.TooLargeError](err); ok {
		m.Log("dropped: " + err.Error())
		m.answer(tooLarge.ID, reply{err: err})
		return true
	}
	if err != nil {
		return false
	}
	msg, invalid := mcp.ParseServer(data, m.Limits.Depth)
	if start := bytes.IndexByte(data, '{'); invalid != nil && start > 0 {
		// A stray print with no line break runs into the response after it.
		if rest, err := mcp.ParseServer(data[start:], m.Limits.Depth); err == nil && rest.IsResponse() {
			m.Log(fmt.Sprintf("stdout: %.4000s", data[:start]))
			msg, invalid = rest, nil
		}
	}
	switch {
	case invalid != nil:
		if m.answer(mcp.ResponseID(data), reply{err: &InvalidError{invalid.Message, data}}) {
			m.Log("dropped a response: " + invalid.Message)
		} else {
			m.Log(fmt.Sprintf("stdout: %.4000s", data))
		}
	case msg.IsResponse():
		if !m.answer(msg.ID, reply{msg: msg}) && msg.ID == nil && msg.Error != nil {
			m.Log("error for no request: " + msg.Error.Error())
		}
	default:
		m.relate(msg)(msg)
	}
	return true
}

func (m *mux) answer(id mcp.Raw, r reply) bool {
	w := m.find(id, true)
	if w != nil {
		w.reply <- r
	}
	return w != nil
}

// relate finds who a message is for. A request's progress token is its id.
func (m *mux) relate(msg *mcp.Message) func(*mcp.Message) {
	id := msg.Meta.Get(mcp.MetaSubscription)
	if msg.Method == mcp.Progress {
		id = msg.Params.Get(mcp.MetaProgress)
	}
	if w := m.find(id, false); w != nil && w.related != nil {
		return w.related
	}
	return m.Stray
}
