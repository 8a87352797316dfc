package front

import (
	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"net/http"
	"sync/atomic"
)

// subscriber is the Peer of a subscription. It checks the grant again for each
// update, since grants change and an update may name a part of the resource.
type subscriber struct {
	call.Deaf
	call     *call.Call
	listener func() *listener
}

func (s subscriber) Notify(method string, params mcp.Object) {
	l := s.listener()
	if l == nil {
		return
	}
	t := s.call.Target
	t.Name = params.Text("uri")
	if caller, err := l.identity(); err == nil && caller.Grants.Decide(&t).Allowed {
		l.notify(method, params)
	}
}

// subscribe takes a subscription through the call path.
func (r *request) subscribe(uri string, to func() *listener) (stop func(), _ *mcp.Error) {
	c := r.newCall()
	c.Method, c.Params, c.Meta = mcp.Subscribe, mcp.Object{{Name: "uri", Value: mcp.Quote(uri)}}, nil
	c.Peer = subscriber{call: &c, listener: to}
	res := r.e.Path(r.http.Context(), &c)
	_, err := res.Wire(&c)
	return res.Stop, err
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
