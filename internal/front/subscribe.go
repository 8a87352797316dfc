package front

import (
	"net/http"
	"sync/atomic"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

// subscriber is the Peer of a subscription. It checks the grant again for each
// update, since grants change and an update may name a part of the resource.
type subscriber struct {
	call.Deaf
	call     call.Call
	identity call.Identity
	listener func() *listener
	stop     func()
}

func (s *subscriber) maySee(identity call.Identity, uri string) bool {
	t := s.call.Target
	t.Name = uri
	caller, err := identity()
	return err == nil && caller.Grants.Decide(&t).Allowed
}

func (s *subscriber) Notify(method string, params mcp.Object) {
	if l := s.listener(); l != nil && s.maySee(l.identity, params.Text("uri")) {
		l.notify(method, params)
	}
}

// maxSubscribedURI bounds what a subscription keeps for as long as it lasts.
const maxSubscribedURI = 4 << 10

// subscribe takes a subscription through the call path.
func (r *request) subscribe(uri string, to func() *listener) (stop func(), _ *mcp.Error) {
	if len(uri) > maxSubscribedURI {
		return nil, mcp.Errorf(mcp.CodeInvalidParams, "a URI to subscribe to is at most %d bytes", maxSubscribedURI)
	}
	s := &subscriber{call: r.newCall(), identity: r.identity, listener: to}
	c, all := &s.call, &r.e.subscribers
	c.Method, c.Params, c.Meta, c.Peer = mcp.Subscribe, mcp.Object{{Name: "uri", Value: mcp.Quote(uri)}}, nil, s
	res := r.e.Path(r.http.Context(), c)
	if _, err := res.Wire(c); err != nil {
		return nil, err
	}
	s.stop = func() { all.Delete(s); res.Stop() }
	all.Store(s, nil)
	return s.stop, nil
}

// recheckSubscribers ends the subscriptions whose key or grant is gone, since
// each keeps a server running.
func (e *Endpoint) recheckSubscribers() {
	for key := range e.subscribers.Range {
		if s := key.(*subscriber); !s.maySee(s.identity, s.call.Target.Name) {
			s.stop()
		}
	}
}

// listen serves subscriptions/listen. The acknowledgement leaves out a resource
// that is not granted, as it does one that does not exist.
func (r *request) listen() {
	filter := r.Params.Object("notifications")
	uris := filter.Array("resourceSubscriptions")
	if filter == nil || len(uris) > maxSubscriptions {
		r.invalidParams("params.notifications must be an object, with at most %d resources", maxSubscriptions)
		return
	}
	if err := r.needTasks(); err != nil && filter.Has("taskIds") {
		r.fail(err)
		return
	}
	l := r.newListener()
	if l == nil {
		return
	}
	if r.charged <= 2*perRequest { // limits.sessions bounds it from here on
		r.discharge()
	}
	l.seen = r.e.digests(r.caller, r.scope)
	var agreed mcp.Object
	for kind, listing := range mcp.Listings {
		if l.wants[kind] = filter.Bool(listing.Filter); l.wants[kind] {
			agreed = agreed.With(listing.Filter, mcp.Raw("true"))
		}
	}
	var acknowledged atomic.Pointer[listener] // nothing may come before the acknowledgement
	var subscribed []mcp.Raw
	asked := map[string]bool{"": true}
	for _, quoted := range uris {
		if uri := mcp.Unquote(quoted); !asked[uri] && l.ctx.Err() == nil {
			asked[uri] = true
			if stop, err := r.subscribe(uri, acknowledged.Load); err == nil {
				defer stop()
				subscribed = append(subscribed, quoted)
			}
		}
	}
	if len(subscribed) > 0 {
		agreed = agreed.With("resourceSubscriptions", mcp.Array(subscribed))
	}
	l.notify(mcp.Acknowledged, mcp.Object{{Name: "notifications", Value: agreed.JSON()}})
	acknowledged.Store(l)
	l.run()
	result := mcp.Object{{Name: "resultType", Value: complete}}.WithMeta(mcp.MetaSubscription, r.ID)
	r.out.finish(http.StatusOK, &mcp.Message{ID: r.ID, Result: result})
}
