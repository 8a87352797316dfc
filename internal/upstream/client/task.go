package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/transport"
)

// The gateway follows a server's task to its end itself, so that the late
// result passes the same stages as any other. The server's task id never
// reaches a client.

// ErrTaskCancelled means that the server gave up a task.
var ErrTaskCancelled = errors.New("the server cancelled the task")

// task is a server's task while it is followed.
type task struct {
	*exchange
	id           mcp.Object // the params that name it
	capabilities mcp.Object
}

func (x *exchange) follow(state, capabilities mcp.Object) (task, error) {
	id := state.Text("taskId")
	if id == "" {
		return task{}, &transport.InvalidError{Reason: "a task has no taskId"}
	}
	x.heard = true
	x.call.Memory.Keep() // a poll may outlast the call
	x.mu.Lock()
	x.task = id
	x.mu.Unlock()
	return task{x, mcp.Object{{Name: "taskId", Value: state.Get("taskId")}}, capabilities}, nil
}

// poll waits as long as the server asked, and gets the task's new state. A
// lost poll does no harm, so a few are forgiven.
func (t task) poll(ctx context.Context, state mcp.Object) (next mcp.Object, err error) {
	asked := time.Duration(cmp.Or(state.Int("pollIntervalMs"), state.Int("pollInterval"), 500)) * time.Millisecond
	for range 5 {
		release := t.hold()
		err = transport.Sleep(ctx, min(max(asked, 20*time.Millisecond), time.Minute))
		release()
		if err == nil {
			next, err = t.roundTrip(ctx, mcp.GetTask, t.id, t.capabilities)
		}
		if _, answered := errors.AsType[*mcp.Error](err); err == nil || answered || ctx.Err() != nil || t.conn.Err() != nil {
			break
		}
	}
	return next, err
}

func (t task) report(state mcp.Object) error {
	if err := t.call.Peer.Working(state.Text("statusMessage")); err != nil {
		return &call.PeerError{Err: err}
	}
	return nil
}

// abandon cancels a task whose result nobody will fetch.
func (t task) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = t.roundTrip(ctx, mcp.CancelTask, t.id, t.capabilities)
}

func (x *exchange) modernTask(ctx context.Context, state, capabilities mcp.Object) (mcp.Object, error) {
	t, err := x.follow(state, capabilities)
	if err != nil {
		return nil, err
	}
	var answered []string
	for seed := true; err == nil; seed = false {
		// The first state need not carry the result, even if it is final.
		switch status := state.Text("status"); {
		case status == "completed" && (!seed || state.Has("result")):
			return state.Object("result").Without("resultType"), nil
		case status == "failed" && (!seed || state.Has("error")):
			failure := mcp.Errorf(mcp.CodeInternal, "%s", cmp.Or(state.Text("statusMessage"), "the task failed"))
			_ = json.Unmarshal(state.Get("error"), failure)
			return nil, failure
		case status == "cancelled":
			return nil, ErrTaskCancelled
		}
		if err = t.report(state); err == nil {
			answered, err = t.update(ctx, state.Object("inputRequests"), answered)
		}
		if err == nil {
			state, err = t.poll(ctx, state)
		}
	}
	t.abandon(ctx)
	return nil, err
}

// update answers the questions that are new, and returns the keys answered so far.
func (t task) update(ctx context.Context, questions mcp.Object, answered []string) ([]string, error) {
	if questions = questions.Without(answered...); len(questions) == 0 {
		return answered, nil
	}
	answers, err := t.ask(ctx, questions)
	if err != nil || len(answers) == 0 {
		return answered, err
	}
	for _, a := range answers {
		answered = append(answered, a.Name)
	}
	_, err = t.roundTrip(ctx, mcp.UpdateTask, t.id.With("inputResponses", answers.JSON()), t.capabilities)
	return answered, err
}

// legacyTask waits in tasks/result, which also carries the server's questions,
// and polls beside it for the status.
func (x *exchange) legacyTask(ctx context.Context, state mcp.Object) (body mcp.Object, err error) {
	t, err := x.follow(state, nil)
	if err != nil {
		return nil, err
	}
	if err = t.report(state); err == nil {
		polling, stop := context.WithCancel(ctx)
		defer stop()
		go t.reportStatus(polling, state)
		body, err = x.roundTrip(ctx, mcp.TaskResult, t.id, nil)
	}
	if _, answered := errors.AsType[*mcp.Error](err); err != nil && !answered {
		t.abandon(ctx)
	}
	meta := body.Object("_meta").Without(mcp.MetaRelatedTask)
	if body = body.Without("_meta", "resultType"); len(meta) > 0 {
		body = body.With("_meta", meta.JSON())
	}
	return body, err
}

func (t task) reportStatus(ctx context.Context, state mcp.Object) {
	for {
		var err error
		if state, err = t.poll(ctx, state); err != nil || !slices.Contains([]string{"working", "input_required"}, state.Text("status")) {
			return
		}
		if t.report(state) != nil {
			return
		}
	}
}
