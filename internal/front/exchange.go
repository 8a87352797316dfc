package front

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

// exchange is one call as the client sees it, over as many HTTP requests as it
// takes. It is the call's Peer.
type exchange struct {
	e       *Endpoint
	call    call.Call
	params  mcp.Object // as the client sent them, which a stage may not have left in call
	memory  mcp.Memory
	size    int      // what its request was charged
	session *session // nil in the modern era
	cancel  context.CancelCauseFunc

	// Set only for a call that may outlast its first request.
	done chan struct{}
	wake chan struct{}

	// Set when the call ends.
	result    *call.Result
	withdrawn bool // the client cancelled it by notification, and wants no answer

	mu       sync.Mutex
	out      *stream       // the response that is open for it now, if any
	attached chan struct{} // closed when there is one again
	token    mcp.Raw       // the client's progress token
	level    string
	turn     chan struct{} // held by the Ask whose question is out
	question *question
	working  bool // the server made it a task, and the client takes tasks
	status   string
	updated  time.Time
	taskID   string
}

type question struct {
	requests mcp.Object
	given    mcp.Object      // to a task, which may get its answers a few at a time
	answers  chan mcp.Object // for a modern client
}

func (x *exchange) run(ctx context.Context) {
	x.result = x.e.Path(ctx, &x.call)
	if x.cancel != nil {
		x.withdrawn = errors.Is(context.Cause(ctx), errClientCancelled)
		x.cancel(nil)
	}
}

func (x *exchange) ended() bool {
	select {
	case <-x.done:
		return true
	default:
		return false
	}
}

// attach sends the call's traffic to the request's response.
func (x *exchange) attach(r *request) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.out = &r.out
	if r.Method == x.call.Method {
		x.token, x.level = r.Meta.Get(mcp.MetaProgress).Clone(), r.Meta.Text(mcp.MetaLogLevel)
	}
	if x.attached != nil {
		close(x.attached)
		x.attached = nil
	}
}

func (x *exchange) detach(r *request) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.out == &r.out {
		x.out = nil
	}
}

// push sends on the call's own stream, or failing that on its session's.
func (x *exchange) push(m *mcp.Message) bool {
	x.mu.Lock()
	out, task := x.out, x.taskID
	x.mu.Unlock()
	if task != "" {
		m.Params = m.Params.WithMeta(mcp.MetaRelatedTask, relatedTask(task))
	}
	return out.push(m) || x.session != nil && x.session.push(m)
}

// signal needs x.mu.
func (x *exchange) signal() {
	x.updated = time.Now()
	select {
	case x.wake <- struct{}{}:
	default:
	}
}

// Notify implements call.Peer.
func (x *exchange) Notify(method string, params mcp.Object) {
	x.mu.Lock()
	token, level := x.token, x.level
	x.mu.Unlock()
	modern := x.session == nil
	if !modern {
		level = x.session.logLevel()
	}
	switch {
	case method == mcp.Progress && token != nil:
		params = params.With(mcp.MetaProgress, token)
	case method == mcp.Progress, modern && (method != mcp.Log || level == ""), !loudEnough(method, params, level):
		return
	}
	x.push(&mcp.Message{Method: method, Params: params})
}

// Working implements call.Peer. For a client that takes no tasks, the call
// simply goes on.
func (x *exchange) Working(status string) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.call.Client.Tasks && (!x.working || status != x.status) {
		x.working, x.status = true, status
		x.signal()
	}
	return nil
}

// Ask implements call.Peer.
func (x *exchange) Ask(ctx context.Context, requests mcp.Object) (mcp.Object, error) {
	if x.session == nil && x.done == nil {
		return nil, errors.New("this request cannot carry a question")
	}
	x.mu.Lock()
	if x.turn == nil {
		x.turn = make(chan struct{}, 1)
	}
	x.mu.Unlock()
	select {
	case x.turn <- struct{}{}:
		defer func() { <-x.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	q := &question{requests: x.forEra(requests), answers: make(chan mcp.Object, 1)}
	x.setQuestion(q)
	defer x.setQuestion(nil)
	if x.session != nil {
		return x.askInTurn(ctx, q.requests)
	}
	select {
	case answers := <-q.answers:
		return answers, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (x *exchange) setQuestion(q *question) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.question = q
	x.signal()
}

// answer gives a modern client's responses to q, if it still waits for them.
func (x *exchange) answer(q *question, answers mcp.Object) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if q != nil && x.question == q {
		x.question = nil
		q.answers <- answers
	}
}

// forEra gives a URL elicitation the id that only the legacy era has.
func (x *exchange) forEra(requests mcp.Object) mcp.Object {
	for _, m := range requests {
		request := mcp.AsObject(m.Value)
		params := request.Object("params")
		switch {
		case params.Text("mode") != "url":
			continue
		case x.session == nil:
			params = params.Without("elicitationId")
		case !params.Has("elicitationId"):
			params = params.With("elicitationId", mcp.Quote(rand.Text()))
		}
		requests = requests.With(m.Name, request.With("params", params.JSON()).JSON())
	}
	return requests
}

// askInTurn puts each question to a legacy client as a request of its own.
func (x *exchange) askInTurn(ctx context.Context, requests mcp.Object) (answers mcp.Object, _ error) {
	for _, m := range requests {
		if err := x.awaitTaskStream(ctx); err != nil {
			return nil, err
		}
		answer, err := x.e.questions.ask(ctx, x.call.Caller, mcp.AsObject(m.Value), x.push)
		if err != nil {
			return nil, err
		}
		answers = answers.With(m.Name, answer.JSON())
	}
	return answers, nil
}

// awaitTaskStream waits for a task's client, having seen input_required, to
// call tasks/result, whose stream carries the questions.
func (x *exchange) awaitTaskStream(ctx context.Context) error {
	x.mu.Lock()
	if !x.working || x.taskID != "" && x.out != nil {
		x.mu.Unlock()
		return nil
	}
	if x.attached == nil {
		x.attached = make(chan struct{})
	}
	attached := x.attached
	x.mu.Unlock()
	select {
	case <-attached:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// belongsTo reports whether the request may pick up the call: it is the same
// user's, on the same endpoint, and the grant still stands.
func (x *exchange) belongsTo(r *request) bool {
	return x.call.Caller.Is(r.caller) && x.call.Scope == r.scope && (x.session == nil) == r.modern &&
		r.caller.Grants.Decide(&x.call.Target).Allowed
}
