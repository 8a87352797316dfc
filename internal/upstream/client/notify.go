package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/transport"
)

// stray handles a message that the transport could not tie to a call.
func (c *Conn) stray(m *mcp.Message) {
	if m.IsRequest() {
		c.answer(m, nil)
		return
	}
	switch m.Method {
	case mcp.Cancelled:
		c.withdraw(m, nil)
	case mcp.Updated:
		c.updated(m)
	case mcp.Log, mcp.ElicitationDone:
		c.strayNotice(m)
	default:
		for _, l := range mcp.Listings {
			if m.Method == l.Changed {
				c.opts.Changed(m.Method)
				return
			}
		}
	}
}

// strayNotice may hold anything about the server's state, so on a shared
// connection it reaches only the operator.
func (c *Conn) strayNotice(m *mcp.Message) {
	c.mu.Lock()
	x := c.likeliest(m)
	c.mu.Unlock()
	if x != nil {
		x.call.Peer.Notify(m.Method, m.AllParams())
		return
	}
	if c.opts.Private {
		c.opts.Notify(m.Method, m.AllParams())
	}
	if m.Method == mcp.Log {
		c.opts.Log(fmt.Sprintf("%.20s: %.4000s", m.Params.Text("level"), []byte(m.Params.Get("data"))))
	}
}

// watchLists keeps open the stream on which the server announces changes, if
// it needs one. A change may have been missed before each time it opens.
// A server that refuses the stream is still listed from time to time.
func (c *Conn) watchLists() {
	opened := func() { c.opts.Changed("") }
	if !c.modern {
		if c.http != nil {
			_ = c.keepOpen(c.life, opened, c.http.Watch)
		}
		return
	}
	var filter mcp.Object
	for _, l := range mcp.Listings {
		if c.capabilities.Object(l.Capability).Bool("listChanged") {
			filter = filter.With(l.Filter, mcp.Raw("true"))
		}
	}
	if filter != nil {
		_ = c.keepOpen(c.life, opened, c.listen(filter))
	}
}

// stream opens a stream and reads it to its end.
type stream func(ctx context.Context, opened func()) error

func (c *Conn) listen(filter mcp.Object) stream {
	return func(ctx context.Context, opened func()) error {
		_, err := c.request(ctx, mcp.Listen, mcp.Object{{Name: "notifications", Value: filter.JSON()}}, func(m *mcp.Message) {
			if m.Method == mcp.Acknowledged {
				opened()
			} else {
				c.stray(m)
			}
		})
		return err
	}
}

// keepOpen reopens a stream until ctx ends. It gives up, and returns why, if
// the server refuses the stream outright.
func (c *Conn) keepOpen(ctx context.Context, opened func(), open stream) error {
	worked := make(chan struct{}, 1)
	for failures := 0; ctx.Err() == nil; failures++ {
		start := time.Now()
		err := open(ctx, func() {
			select {
			case worked <- struct{}{}:
			default:
			}
			opened()
		})
		_, refused := errors.AsType[*mcp.Error](err)
		gone := errors.Is(err, transport.ErrSessionGone)
		switch {
		case len(worked) == 0 && (refused || gone || transport.Misdirected(err)):
			return err // many servers answer 404 only because they serve no GET
		case gone:
			c.end(err)
		case time.Since(start) > 10*time.Second:
			failures = 0
		}
		_ = transport.Sleep(ctx, Backoff(failures))
	}
	return context.Cause(ctx)
}

// Backoff returns about 1, 2, 4 and then 8 seconds, less up to a quarter so
// that clients do not return in step.
func Backoff(failures int) time.Duration {
	d := time.Second << min(failures, 3)
	return d - rand.N(d/4)
}
