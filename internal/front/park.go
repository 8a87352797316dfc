package front

import (
	"bytes"
	"crypto/rand"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/mcp"
)

// A modern client is asked by ending its request with input_required. The call
// stays alive meanwhile, parked under a handle that the retry brings back.

const (
	parkFor = 15 * time.Minute
	// parkWhileDraining is enough for a program to answer, though not for a person.
	parkWhileDraining = 3 * time.Second
)

var errAbandoned = errors.New("the client did not come back with its answer")

type parking struct {
	mu       sync.Mutex
	byHandle map[string]*parkedCall
	hurried  bool
}

type parkedCall struct {
	*exchange
	asked   *question
	release func() // a call that ends while it is parked is still in memory
	expiry  *time.Timer
}

// add returns the handle, which is random and so says nothing and cannot be forged.
func (p *parking) add(x *exchange, q *question) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byHandle == nil {
		p.byHandle = map[string]*parkedCall{}
	}
	handle, wait := rand.Text(), parkFor
	if p.hurried {
		wait = parkWhileDraining
	}
	p.byHandle[handle] = &parkedCall{x, q, x.hold(), time.AfterFunc(wait, func() {
		if p.take(handle, func(*exchange) bool { return true }) != nil {
			x.cancel(errAbandoned)
		}
	})}
	return handle
}

// take removes a call, so that a handle works once. A request that does not
// match leaves it for the one that does.
func (p *parking) take(handle string, matches func(*exchange) bool) *parkedCall {
	p.mu.Lock()
	c := p.byHandle[handle]
	p.mu.Unlock()
	if c == nil || !matches(c.exchange) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byHandle[handle] == nil {
		return nil
	}
	delete(p.byHandle, handle)
	c.expiry.Stop()
	c.release()
	return c
}

func (p *parking) hurry() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hurried = true
	for _, c := range p.byHandle {
		c.expiry.Reset(parkWhileDraining)
	}
}

var inputRequired = mcp.Quote("input_required")

func (r *request) park(x *exchange, q *question) {
	x.detach(r)
	r.reply(mcp.Object{
		{Name: "resultType", Value: inputRequired},
		{Name: "inputRequests", Value: q.requests.JSON()},
		{Name: "requestState", Value: mcp.Quote(r.e.parked.add(x, q))},
	})
}

func (r *request) resume() {
	if r.Params.Has("inputResponses") && r.Params.Get("inputResponses").Kind() != '{' {
		r.invalidParams("inputResponses must be an object")
		return
	}
	c := r.e.parked.take(r.Params.Text("requestState"), func(x *exchange) bool { return x.belongsTo(r) && r.repeats(x) })
	if c == nil {
		r.invalidParams("the requestState is not valid for this request, was used already, or has expired")
		return
	}
	c.attach(r)
	c.answer(c.asked, r.Params.Object("inputResponses"))
	r.await(c.exchange)
}

// repeats reports whether the request is the call made again. The call goes on
// with its first arguments, so a retry with others must not seem to succeed.
func (r *request) repeats(x *exchange) bool {
	was, _ := mcp.Subject(x.call.Method, x.params)
	is, _ := mcp.Subject(r.Method, r.Params)
	return r.Method == x.call.Method && is == was && bytes.Equal(canonicalArguments(r.Params), canonicalArguments(x.params))
}

func canonicalArguments(params mcp.Object) mcp.Raw {
	arguments := params.Object("arguments").JSON()
	_ = arguments.Canonicalize(jsontext.CanonicalizeRawInts(false)) // it was parsed already; if this fails, the bytes are compared
	return arguments
}

// visitFirst turns a legacy server's demand that the user open some pages into
// questions. The server has refused the call, so the retry is a new one.
func visitFirst(demand *mcp.Error, capabilities mcp.Object) (mcp.Object, *mcp.Error) {
	var requests mcp.Object
	for i, raw := range mcp.AsObject(demand.Data).Array("elicitations") {
		params := mcp.AsObject(raw).Without("elicitationId").With("mode", mcp.Quote("url"))
		if err := mcp.CanAnswer(capabilities, mcp.Elicit, params); err != nil {
			return nil, err
		}
		request := mcp.Object{{Name: "method", Value: mcp.Quote(mcp.Elicit)}, {Name: "params", Value: params.JSON()}}
		requests = append(requests, mcp.Member{Name: "visit" + strconv.Itoa(i), Value: request.JSON()})
	}
	if requests == nil {
		return nil, mcp.Errorf(mcp.CodeInternal, "%s", demand.Message)
	}
	return mcp.Object{{Name: "resultType", Value: inputRequired}, {Name: "inputRequests", Value: requests.JSON()}}, nil
}
