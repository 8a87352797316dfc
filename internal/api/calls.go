package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/stage/discovery"
	"gatehouse/internal/stage/policy"
)

// rawBody keeps a body as bytes, so that numbers keep their digits.
type rawBody struct{ body io.Reader }

// Resolve implements huma.Resolver.
func (in *rawBody) Resolve(ctx huma.Context) []error {
	in.body = ctx.BodyReader()
	return nil
}

type callInput struct {
	Tool        string `path:"tool"`
	Traceparent string `header:"traceparent"`
	rawBody
}

type callOutput struct {
	ContentType string `header:"Content-Type"`
	AuditID     string `header:"Gatehouse-Audit-Id"`
	Body        []byte
}

func (g *Gateway) call(ctx context.Context, in *callInput) (*callOutput, error) {
	caller := callerOf(ctx)
	arguments, status, err := g.arguments(in.body)
	if err != nil {
		g.Audit.Refuse(caller, mcp.CallTool, in.Tool, call.InvalidRequest, err.Error())
		return nil, huma.NewError(status, err.Error())
	}
	c := toolCall(caller, in.Tool, arguments)
	c.Trace = call.TraceID(in.Traceparent)
	res := g.Path(ctx, c)
	body, failure := res.Wire(c)
	switch {
	case failure != nil && res.Denial != nil:
		return nil, huma.Error404NotFound(failure.Message + "; `gatehouse tools` lists those that this key may call")
	case failure != nil:
		return nil, huma.Error502BadGateway(strings.TrimSpace(fmt.Sprintf("the call failed: %v %s", failure, []byte(failure.Data))))
	}
	return &callOutput{mcp.JSON, call.FormatID(c.AuditID), body.JSON()}, nil
}

func toolCall(caller *call.Caller, tool string, arguments mcp.Raw) *call.Call {
	return &call.Call{
		Caller: caller, Method: mcp.CallTool, Peer: call.Deaf{},
		Params: mcp.Object{{Name: "name", Value: mcp.Quote(tool)}, {Name: "arguments", Value: arguments}},
	}
}

type explainInput struct {
	Tool string `path:"tool"`
	User string `query:"user" required:"true"`
	rawBody
}

func (g *Gateway) explain(ctx context.Context, in *explainInput) (*reply[policy.Explanation], error) {
	caller := g.As(in.User)
	if caller == nil {
		return nil, noSuchUser(in.User)
	}
	arguments, status, err := g.arguments(in.body)
	if err != nil {
		return nil, huma.NewError(status, err.Error())
	}
	var e policy.Explanation
	call.Chain(func(_ context.Context, c *call.Call) *call.Result {
		e = policy.Explain(c, g.World)
		return nil
	}, discovery.Stage, g.Pool.Resolve)(ctx, toolCall(caller, in.Tool, arguments))
	return ok(e), nil
}

func (g *Gateway) arguments(body io.Reader) (arguments mcp.Raw, status int, err error) {
	limits := g.Config().Limits
	text, err := mcp.ReadBody(body, -1, limits.Request)
	if _, tooLarge := errors.AsType[*mcp.TooLargeError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, err
	}
	if text = bytes.TrimSpace(text); err == nil && len(text) == 0 {
		return mcp.Raw("{}"), 0, nil
	}
	if err == nil {
		err = mcp.CheckArguments(text, limits.Depth)
	}
	return text, http.StatusBadRequest, err
}
