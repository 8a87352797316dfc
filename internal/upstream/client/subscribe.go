package client

import (
	"context"
	"strings"

	"gatehouse/internal/mcp"
)

// watch is the one subscription to a resource that all its subscribers share.
type watch struct {
	subscribers map[*func(mcp.Object)]bool
	stop        func()
}

// Subscribe passes a resource's updates to notify, which must not block, until
// stop is called or the connection ends.
func (c *Conn) Subscribe(ctx context.Context, uri string, notify func(params mcp.Object)) (stop func(), err error) {
	select {
	case c.watching <- struct{}{}:
		defer func() { <-c.watching }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	w := c.watches[uri]
	if w == nil {
		w = &watch{subscribers: map[*func(mcp.Object)]bool{}}
		if w.stop, err = c.subscribe(ctx, uri); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watches[uri], w.subscribers[&notify] = w, true
	return func() {
		c.watching <- struct{}{}
		defer func() { <-c.watching }()
		c.mu.Lock()
		delete(w.subscribers, &notify)
		last := len(w.subscribers) == 0
		if last {
			delete(c.watches, uri)
		}
		c.mu.Unlock()
		if last {
			w.stop()
		}
	}, nil
}

func (c *Conn) subscribe(ctx context.Context, uri string) (stop func(), err error) {
	if !c.capabilities.Object("resources").Bool("subscribe") {
		return nil, mcp.Errorf(mcp.CodeInvalidParams, "the server that owns this resource does not announce its changes")
	}
	if !c.modern {
		params := mcp.Object{{Name: "uri", Value: mcp.Quote(uri)}}
		_, err := c.request(ctx, mcp.Subscribe, params, nil)
		return func() {
			ctx, cancel := context.WithTimeout(c.life, sendTimeout)
			defer cancel()
			_, _ = c.request(ctx, mcp.Unsubscribe, params, nil) // at worst, updates come that nobody gets
		}, err
	}
	life, stop := context.WithCancel(c.life)
	outcome := make(chan error, 1)
	settle := func(err error) {
		select {
		case outcome <- err:
		default:
		}
	}
	filter := mcp.Object{{Name: "resourceSubscriptions", Value: mcp.Array([]mcp.Raw{mcp.Quote(uri)})}}
	go func() { settle(c.keepOpen(life, func() { settle(nil) }, c.listen(filter))) }()
	select {
	case err = <-outcome:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		stop()
	}
	return stop, err
}

// updated tells those who subscribed to the resource, or to one that holds it.
func (c *Conn) updated(m *mcp.Message) {
	uri := m.Params.Text("uri")
	m.Meta = m.Meta.Without(mcp.MetaSubscription)
	var subscribers []func(mcp.Object)
	c.mu.Lock()
	for watched, w := range c.watches {
		if watched == uri || strings.HasPrefix(uri, strings.TrimSuffix(watched, "/")+"/") {
			for notify := range w.subscribers {
				subscribers = append(subscribers, *notify)
			}
		}
	}
	c.mu.Unlock()
	for _, notify := range subscribers {
		notify(m.AllParams())
	}
}
