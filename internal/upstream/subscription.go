package upstream

import (
	"context"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/client"
	"gatehouse/internal/upstream/transport"
)

// subscribe sends a resource's updates to the call's Peer until the result's
// Stop is called. The subscription keeps its server from idling, and follows it
// through restarts and reloads.
func (p *Pool) subscribe(ctx context.Context, c *call.Call) *call.Result {
	sl, unsubscribe, err := p.attach(ctx, c)
	if err != nil {
		return failure(ctx, c, err)
	}
	life, stop := context.WithCancel(p.life)
	go func() {
		for {
			select {
			case <-sl.retired:
			case <-life.Done():
			}
			unsubscribe()
			sl.release(nil)
			for failures := 0; ; failures++ {
				if transport.Sleep(life, client.Backoff(failures)) != nil {
					return
				}
				if sl, unsubscribe, err = p.attach(life, c); err == nil {
					break
				}
			}
			// It may have changed while nobody was watching.
			c.Peer.Notify(mcp.Updated, mcp.Object{{Name: "uri", Value: mcp.Quote(c.Target.Name)}})
		}
	}()
	return &call.Result{Body: mcp.Object{}, Stop: stop}
}

func (p *Pool) attach(ctx context.Context, c *call.Call) (sl *slot, unsubscribe func(), _ error) {
	err := p.route(ctx, c, func(s *endpoint) (err error) {
		if sl, err = s.lease(ctx, c); err != nil {
			return connectError{err}
		}
		ctx, cancel := context.WithTimeoutCause(ctx, c.Target.Timeout, client.ErrTimeout)
		defer cancel()
		if unsubscribe, err = sl.conn.Subscribe(ctx, c.Target.Name, func(params mcp.Object) { c.Peer.Notify(mcp.Updated, params) }); err != nil {
			sl.release(nil)
		}
		return err
	})
	return sl, unsubscribe, err
}
