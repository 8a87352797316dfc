package front

import (
	"container/list"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

// A task is a call that goes on with no request open. Its id is the gateway's
// own, and opens only for the user who made the call.

const (
	keepResult     = time.Hour // or as long as a legacy client asks, up to
	keepResultMost = 24 * time.Hour
	pollEvery      = 500 // milliseconds
)

var errTaskCancelled = errors.New("the client cancelled the task")

type task struct {
	*exchange
	id      string
	created time.Time
	keep    time.Duration

	// Guarded by tasks.mu.
	finished time.Time
	size     int
	place    *list.Element
	expiry   *time.Timer
}

type tasks struct {
	mu       sync.Mutex
	byID     map[string]*task
	finished list.List // oldest first
	size     int
}

func (ts *tasks) add(t *task) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byID == nil {
		ts.byID = map[string]*task{}
	}
	ts.byID[t.id] = t
}

// finish keeps the result for a while, and less where results together pass
// half of limits.in_flight.
func (ts *tasks) finish(t *task, room int) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.finished, t.size = time.Now(), t.exchange.size+t.result.Body.Size()
	if err := t.result.Error; err != nil {
		t.size += len(err.Message) + len(err.Data)
	}
	t.place = ts.finished.PushBack(t)
	t.expiry = time.AfterFunc(t.keep, func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		ts.drop(t)
	})
	for ts.size += t.size; ts.size > room && ts.finished.Len() > 1; {
		ts.drop(ts.finished.Front().Value.(*task))
	}
}

func (ts *tasks) drop(t *task) {
	if ts.byID[t.id] != nil {
		delete(ts.byID, t.id)
		ts.finished.Remove(t.place)
		ts.size -= t.size
		t.expiry.Stop()
	}
}

func (r *request) becomeTask(x *exchange) {
	asked := time.Duration(min(r.Params.Object("task").Int("ttl"), keepResultMost.Milliseconds())) * time.Millisecond
	t := &task{exchange: x, id: rand.Text(), created: time.Now(), keep: max(keepResult, asked)}
	x.mu.Lock()
	x.out, x.taskID, x.updated = nil, t.id, t.created
	x.mu.Unlock()
	e := r.e
	e.tasks.add(t)
	go func() {
		<-x.done
		e.tasks.finish(t, e.Config().Limits.InFlight/2)
	}()
	if state := r.taskState(t); r.modern {
		r.reply(state.With("resultType", mcp.Quote("task")))
	} else {
		r.reply(mcp.Object{{Name: "task", Value: state.JSON()}})
	}
}

func relatedTask(id string) mcp.Raw { return mcp.Object{{Name: "taskId", Value: mcp.Quote(id)}}.JSON() }

func (r *request) serveTask() {
	r.e.tasks.mu.Lock()
	t := r.e.tasks.byID[r.Params.Text("taskId")]
	r.e.tasks.mu.Unlock()
	if t == nil || !t.belongsTo(r) {
		r.invalidParams("the task does not exist, or has expired")
		return
	}
	switch r.Method {
	case mcp.GetTask:
		r.reply(r.taskState(t))
	case mcp.UpdateTask:
		t.update(r.Params.Object("inputResponses"))
		r.reply(nil)
	case mcp.TaskResult:
		r.taskResult(t)
	case mcp.CancelTask:
		r.cancelTask(t)
	}
}

// update collects answers, and passes them on once no question is left open.
func (t *task) update(answers mcp.Object) {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.question
	if q == nil {
		return
	}
	rest := *q
	for _, a := range answers {
		if rest.requests.Has(a.Name) {
			rest.requests, rest.given = rest.requests.Without(a.Name), rest.given.With(a.Name, a.Value)
		}
	}
	if t.question = &rest; len(rest.requests) == 0 {
		t.question = nil
		q.answers <- rest.given
	}
}

func (r *request) cancelTask(t *task) {
	if t.ended() && !r.modern {
		r.invalidParams("the task has ended already")
		return
	}
	t.cancel(errTaskCancelled)
	<-t.done
	if r.modern {
		r.reply(nil)
	} else {
		r.reply(r.taskState(t))
	}
}

func (r *request) taskResult(t *task) {
	t.attach(r)
	defer t.detach(r)
	select {
	case <-t.done:
	case <-r.http.Context().Done():
		r.out.finish(http.StatusOK, nil)
		return
	}
	if body, err := r.adapt(t.exchange); err != nil {
		r.fail(err)
	} else {
		r.reply(body.WithMeta(mcp.MetaRelatedTask, relatedTask(t.id)))
	}
}

func (r *request) listTasks() {
	var own []*task
	r.e.tasks.mu.Lock()
	for _, t := range r.e.tasks.byID {
		if t.belongsTo(r) {
			own = append(own, t)
		}
	}
	r.e.tasks.mu.Unlock()
	slices.SortFunc(own, func(a, b *task) int { return a.created.Compare(b.created) })
	states := make([]mcp.Raw, len(own))
	for i, t := range own {
		states[i] = r.taskState(t).JSON()
	}
	r.reply(mcp.Object{{Name: "tasks", Value: mcp.Array(states)}})
}

// taskState describes the task in the request's era.
func (r *request) taskState(t *task) mcp.Object {
	t.mu.Lock()
	message, q, updated := t.status, t.question, t.updated
	t.mu.Unlock()
	status, ttl := "working", mcp.Raw("null")
	var detail mcp.Object // what only a modern client gets with the state
	switch {
	case t.ended():
		status, message, detail = r.taskEnding(t)
		r.e.tasks.mu.Lock()
		if updated = t.finished; updated.IsZero() {
			updated = time.Now()
		}
		r.e.tasks.mu.Unlock()
		ttl = mcp.Number((updated.Sub(t.created) + t.keep).Milliseconds())
	case q != nil:
		status, detail = "input_required", mcp.Object{{Name: "inputRequests", Value: q.requests.JSON()}}
	}
	stamp := func(t time.Time) mcp.Raw { return mcp.Quote(t.UTC().Format("2006-01-02T15:04:05.000Z")) }
	state := mcp.Object{
		{Name: "taskId", Value: mcp.Quote(t.id)},
		{Name: "status", Value: mcp.Quote(status)},
		{Name: "createdAt", Value: stamp(t.created)},
		{Name: "lastUpdatedAt", Value: stamp(updated)},
	}
	if message != "" {
		state = state.With("statusMessage", mcp.Quote(message))
	}
	if !r.modern {
		return state.With("ttl", ttl).With("pollInterval", mcp.Number(pollEvery))
	}
	if state = state.With("ttlMs", ttl).With("pollIntervalMs", mcp.Number(pollEvery)); r.Method == mcp.GetTask {
		state = append(state, detail...)
	}
	return state
}

func (r *request) taskEnding(t *task) (status, message string, detail mcp.Object) {
	body, err := r.adapt(t.exchange)
	switch {
	case t.result.Denial != nil && t.result.Denial.Code == call.Cancelled:
		return "cancelled", t.result.Denial.Message, nil
	case err != nil:
		return "failed", err.Message, mcp.Object{{Name: "error", Value: mcp.Marshal(err)}}
	case r.modern:
		return "completed", "", mcp.Object{{Name: "result", Value: body.With("resultType", complete).JSON()}}
	case body.Bool("isError"): // a failure in the legacy era only
		return "failed", "", nil
	}
	return "completed", "", nil
}
