package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

const (
	// answerWithin is how long a person has to answer a server's question.
	answerWithin = 15 * time.Minute
	// maxQuestions bounds the requests of one legacy server that await an answer.
	maxQuestions = 256
)

// ErrUnanswered means that the client did not answer a question in time.
var ErrUnanswered = errors.New("the server's question was not answered in time")

// ForbiddenError is a question that the server's config does not permit.
type ForbiddenError struct{ Capability string }

func (e *ForbiddenError) Error() string {
	return fmt.Sprintf("the server asked for %[1]s, which needs `%[1]s = true` in its config", e.Capability)
}

// ask puts questions, in the shape of inputRequests, to the caller.
func (x *exchange) ask(ctx context.Context, questions mcp.Object) (mcp.Object, error) {
	for _, member := range questions {
		q := mcp.AsObject(member.Value)
		if err := x.mayAsk(q.Text("method"), q.Object("params")); err != nil {
			return nil, err
		}
	}
	defer x.hold()()
	ctx, cancel := context.WithTimeoutCause(ctx, answerWithin, ErrUnanswered)
	defer cancel()
	answers, err := x.call.Peer.Ask(ctx, questions)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, &call.PeerError{Err: err}
	}
	return slices.DeleteFunc(slices.Clone(answers), func(a mcp.Member) bool { return !questions.Has(a.Name) }), nil
}

func (x *exchange) mayAsk(method string, params mcp.Object) error {
	if name := mcp.CapabilityFor(method); name != "" && !x.conn.ownCapabilities().Has(name) {
		return &ForbiddenError{name}
	}
	if err := mcp.CanAnswer(x.call.Client.Capabilities, method, params); err != nil {
		return err
	}
	return nil
}

// withoutUnaskedRoots keeps a client from handing a server roots that it was
// not allowed to ask for: some servers take them as the folders they may open.
func (c *Conn) withoutUnaskedRoots(params mcp.Object) mcp.Object {
	if c.opts.Roots || !params.Has("inputResponses") {
		return params
	}
	for _, answer := range params.Object("inputResponses") {
		if mcp.AsObject(answer.Value).Has("roots") {
			return params.Without("inputResponses")
		}
	}
	return params
}

// questionKey names a server's request. A server without sessions numbers them
// afresh for each call, so there the call is part of the name.
type questionKey struct {
	call *exchange
	id   string
}

func (c *Conn) questionKey(id mcp.Raw, x *exchange) questionKey {
	if !c.Stateless() {
		x = nil
	}
	return questionKey{x, string(id)}
}

// withdraw handles a server's cancellation of its own request.
func (c *Conn) withdraw(m *mcp.Message, x *exchange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.asking[c.questionKey(m.Params.Get("requestId"), x)]; cancel != nil {
		cancel()
	}
}

// answer responds to a legacy server's request, for x if the transport knows
// which call it belongs to.
func (c *Conn) answer(req *mcp.Message, x *exchange) {
	ctx, cancel := context.WithCancel(context.Background())
	key := c.questionKey(req.ID, x)
	c.mu.Lock()
	accept := c.answering < maxQuestions
	if accept {
		c.asking[key] = cancel
		c.answering++
	}
	c.mu.Unlock()
	if !accept {
		cancel()
		c.opts.Log("dropped a request: too many await an answer")
		return
	}
	go func() {
		defer cancel()
		res := &mcp.Message{ID: req.ID}
		var err error
		if res.Result, err = c.consult(ctx, cancel, req, x); err != nil {
			c.opts.Log(fmt.Sprintf("refused the server's %.100s: %v", req.Method, err))
			var ok bool
			if res.Error, ok = errors.AsType[*mcp.Error](err); !ok || res.Error.Code == mcp.CodeMissingCapability {
				res.Error = mcp.Errorf(mcp.CodeMethodNotFound, "%v", err)
			}
		}
		c.send(res)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.asking, key)
		c.answering--
	}()
}

func (c *Conn) consult(ctx context.Context, withdraw context.CancelFunc, req *mcp.Message, x *exchange) (mcp.Object, error) {
	if req.Method == mcp.Ping {
		return mcp.Object{}, nil
	}
	if x == nil {
		var err error
		if x, err = c.findAsker(ctx, req); err != nil {
			return nil, err
		}
	}
	x.mu.Lock()
	ended := x.ended
	x.call.Memory.Keep() // the question may outlast the call
	x.questions = append(x.questions, withdraw)
	x.mu.Unlock()
	if ended {
		return nil, errNoCall
	}
	req.Meta = req.Meta.Without(mcp.MetaRelatedTask)
	key := "q" + strconv.FormatInt(c.lastID.Add(1), 10)
	question := mcp.Object{{Name: "method", Value: mcp.Quote(req.Method)}, {Name: "params", Value: req.AllParams().Without("task").JSON()}}
	for range maxRounds {
		answers, err := x.ask(ctx, mcp.Object{{Name: key, Value: question.JSON()}})
		if answer := answers.Object(key); err != nil || answer != nil {
			return answer.Without("resultType"), err
		}
	}
	return nil, ErrUnanswered
}

var errNoCall = errors.New("no client has a call open that could be asked")

// findAsker picks the call that a stray question most likely belongs to. A
// server that asks as soon as it starts is a moment ahead of the call that
// started it.
func (c *Conn) findAsker(ctx context.Context, req *mcp.Message) (*exchange, error) {
	deadline := time.After(time.Second)
	for c.opts.Private {
		c.mu.Lock()
		x := c.likeliest(req)
		if c.activated == nil {
			c.activated = make(chan struct{})
		}
		activated := c.activated
		c.mu.Unlock()
		if x != nil {
			return x, nil
		}
		select {
		case <-activated:
		case <-deadline:
			return nil, errNoCall
		case <-ctx.Done():
			return nil, errNoCall
		}
	}
	return nil, errNoCall
}

// likeliest prefers the task that the message names, then a caller who can
// answer it, then one who is not answering already, then the newest.
func (c *Conn) likeliest(m *mcp.Message) (best *exchange) {
	task := m.Meta.Object(mcp.MetaRelatedTask).Text("taskId")
	bestScore := -1
	for e := c.active.Front(); e != nil; e = e.Next() {
		x, score := e.Value.(*exchange), 0
		x.mu.Lock()
		if task != "" && x.task == task {
			score += 4
		}
		if x.holds == 0 {
			score++
		}
		x.mu.Unlock()
		if m.Method == mcp.Log && x.call.Client.LogLevel != "" || x.call.Client.Capabilities.Has(mcp.CapabilityFor(m.Method)) {
			score += 2
		}
		if score > bestScore {
			best, bestScore = x, score
		}
	}
	return best
}

func (c *Conn) activate(x *exchange) {
	if !c.opts.Private {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	x.place = c.active.PushFront(x)
	if c.activated != nil {
		close(c.activated)
		c.activated = nil
	}
}

func (c *Conn) deactivate(x *exchange) {
	if c.opts.Private {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.active.Remove(x.place)
	}
}
