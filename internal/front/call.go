package front

import (
	"context"
	"errors"
	"net/http"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

// hopMeta are the keys of _meta that describe this client to the gateway. The
// gateway describes itself to the server.
var hopMeta = []string{mcp.MetaVersion, mcp.MetaCapabilities, mcp.MetaClientInfo, mcp.MetaLogLevel, mcp.MetaProgress, mcp.MetaRelatedTask}

func (r *request) client() call.Client {
	c := call.Client{Progress: r.Meta.Has(mcp.MetaProgress)}
	if r.modern {
		c.Capabilities, c.LogLevel = r.Meta.Object(mcp.MetaCapabilities), r.Meta.Text(mcp.MetaLogLevel)
		c.Tasks = c.Capabilities.Object("extensions").Has(mcp.ExtensionTasks)
	} else {
		c.Capabilities, c.LogLevel = r.session.capabilities, r.session.logLevel()
		c.Tasks = r.Params.Has("task")
	}
	return c
}

func (r *request) newCall() call.Call {
	c := call.Call{
		Caller: r.caller, Method: r.Method, Scope: r.scope, Params: r.Params, Meta: r.Meta.Without(hopMeta...), Client: r.client(), ForModel: true,
		Trace: call.TraceID(r.Meta.Text(mcp.MetaTrace), r.http.Header.Get("Traceparent")),
	}
	c.Client.Tasks = c.Client.Tasks && r.Method == mcp.CallTool
	return c
}

func (r *request) serveCall() {
	if r.modern && r.Params.Has("requestState") {
		r.resume()
		return
	}
	x := &exchange{e: r.e, call: r.newCall(), params: r.Params, session: r.session, size: r.charged}
	if _, name := x.call.Subject(); name == "" {
		r.invalidParams("%s must say what it is for, with a string as its name, uri or ref", r.Method)
		return
	}
	if r.Params.Has("arguments") && r.Params.Get("arguments").Kind() != '{' {
		r.invalidParams("arguments must be an object")
		return
	}
	if r.e.draining() {
		r.reject(http.StatusServiceUnavailable, mcp.Errorf(mcp.CodeInternal, "the gateway is shutting down, and did nothing; try again shortly"))
		return
	}
	if r.modern {
		if err := r.checkMirrors(&x.call); err != nil {
			r.reject(http.StatusBadRequest, err)
			return
		}
	}
	x.call.Peer, x.call.Memory = x, &x.memory
	x.memory.HoldRequest(r.Message)
	x.attach(r)

	// In the modern era hanging up cancels. In the legacy era a notification does.
	ctx := r.http.Context()
	detachable := x.call.Client.Tasks || r.modern && r.Method != mcp.Complete && canBeAsked(x.call.Client.Capabilities)
	if detachable || !r.modern {
		ctx, x.cancel = context.WithCancelCause(r.e.Life)
	}
	if !r.modern {
		defer r.session.track(x, r.ID)()
	}
	if !detachable {
		x.run(ctx)
		r.deliver(x)
		return
	}
	x.done, x.wake = make(chan struct{}), make(chan struct{}, 1)
	release := x.hold()
	r.discharge()
	go func() {
		defer close(x.done)
		defer release()
		x.run(ctx)
	}()
	r.await(x)
}

func canBeAsked(capabilities mcp.Object) bool {
	return capabilities.Has("elicitation") || capabilities.Has("sampling") || capabilities.Has("roots")
}

var errHungUp = errors.New("the client hung up")

// await answers the request with the call's result, or with a way to come back for it.
func (r *request) await(x *exchange) {
	var hungUp <-chan struct{}
	if r.modern {
		hungUp = r.http.Context().Done()
	}
	for {
		ended := x.ended()
		x.mu.Lock()
		working, question := x.working, x.question
		x.mu.Unlock()
		switch {
		case ended && x.withdrawn:
			r.deliver(x)
			return
		// A legacy client that asked for a task accepts no result but that.
		case working, ended && !r.modern && x.result.Error == nil && (x.result.Denial == nil || !x.result.Denial.Hidden):
			r.becomeTask(x)
			return
		case ended:
			r.deliver(x)
			return
		case r.modern && question != nil:
			r.park(x, question)
			return
		}
		select {
		case <-x.done:
		case <-x.wake:
		case <-hungUp:
			x.cancel(errHungUp)
			<-x.done
		}
	}
}

// deliver answers the request with the result of a call that has ended.
func (r *request) deliver(x *exchange) {
	if x.withdrawn {
		r.out.finish(http.StatusOK, nil)
		return
	}
	body, err := r.adapt(x)
	if err != nil {
		r.fail(err)
		return
	}
	r.reply(body)
	if x.result.Denial == nil { // otherwise a request may still be on its way to the server
		r.spent = &x.memory
	}
}

// adapt returns the call's result in the form that the request's era accepts.
func (r *request) adapt(x *exchange) (mcp.Object, *mcp.Error) {
	body, err := x.result.Wire(&x.call)
	switch {
	case err != nil && r.modern && err.Code == mcp.CodeResourceNotFound:
		return nil, &mcp.Error{Code: mcp.CodeInvalidParams, Message: err.Message, Data: err.Data}
	case err != nil && r.modern && err.Code == mcp.CodeURLRequired:
		return visitFirst(err, x.call.Client.Capabilities)
	case err != nil:
		return nil, err
	case x.call.Method == mcp.Read && r.modern:
		if !body.Has("ttlMs") {
			body = body.With("ttlMs", mcp.Raw("0"))
		}
		return body.With("cacheScope", private), nil // whatever the server says, a grant stood before it
	case x.call.Method == mcp.Read:
		return body.Without("ttlMs", "cacheScope"), nil
	}
	if structured := body.Get("structuredContent"); !r.modern && structured != nil && structured.Kind() != '{' {
		if structured.Kind() == 'n' {
			return body.Without("structuredContent"), nil
		}
		return body.With("structuredContent", mcp.Object{{Name: "result", Value: structured}}.JSON()), nil
	}
	return body, nil
}
