package front

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

// questions are the requests to legacy clients that await a response. They
// belong to a user and not to a session, because a task outlives its session.
type questions struct {
	waiting sync.Map // questionKey → chan *mcp.Message
}

type questionKey struct{ tenant, user, id string }

// ask sends a request to the client by send, and waits for its response.
func (q *questions) ask(ctx context.Context, to *call.Caller, request mcp.Object, send func(*mcp.Message) bool) (mcp.Object, error) {
	id, answer := mcp.Quote(rand.Text()), make(chan *mcp.Message, 1)
	key := questionKey{to.Tenant, to.User, string(id)}
	q.waiting.Store(key, answer)
	defer q.waiting.Delete(key)
	if !send(&mcp.Message{ID: id, Method: request.Text("method"), Params: request.Object("params")}) {
		return nil, errors.New("the client has no stream open to be asked on")
	}
	select {
	case m := <-answer:
		if m.Error != nil {
			return nil, m.Error
		}
		return m.Result, nil
	case <-ctx.Done():
		send(&mcp.Message{Method: mcp.Cancelled, Params: mcp.Object{{Name: "requestId", Value: id}}})
		return nil, context.Cause(ctx)
	}
}

func (q *questions) answered(by *call.Caller, m *mcp.Message) {
	if answer, ok := q.waiting.LoadAndDelete(questionKey{by.Tenant, by.User, string(m.ID)}); ok {
		answer.(chan *mcp.Message) <- m
	}
}
