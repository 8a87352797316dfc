// Package shape applies a call's Verdict to everything that passes between the
// caller and the server: it filters fields and masks data.
package shape

import (
	"context"
	"errors"

	"gatehouse/internal/call"
	"gatehouse/internal/fields"
	"gatehouse/internal/mcp"
	"gatehouse/internal/redact"
)

// Stage masks what the caller sends, and filters and masks what comes back.
// Credentials are masked whatever the Verdict says.
func Stage(masks *call.Masks) call.Stage {
	return func(next call.Handler) call.Handler {
		return func(ctx context.Context, c *call.Call) *call.Result {
			s := &shaper{Peer: c.Peer, masks: masks, fields: c.Verdict.Fields, out: c.Verdict.Redact, in: c.Verdict.RedactArgs}
			if s.fields == nil && s.outward().IsZero() && s.in.IsZero() {
				return next(ctx, c)
			}
			c.Peer = s
			if !s.in.IsZero() {
				c.Params = maskMembers(s.in, c.Params, "arguments", "argument", "context", "inputResponses")
			}
			res := next(ctx, c)
			s.result(res)
			return res
		}
	}
}

// shaper is also the Peer of the rest of the path.
type shaper struct {
	call.Peer
	masks   *call.Masks
	fields  fields.Filter
	out, in redact.Rules
}

// outward reads the credentials anew, since a token may have been got during the call.
func (s *shaper) outward() redact.Rules {
	rules := s.out
	rules.Credentials = s.masks.ForClients().Credentials
	return rules
}

func (s *shaper) result(res *call.Result) {
	if res.Blocked != nil {
		res.Blocked.Message = s.outward().Text(res.Blocked.Message)
	}
	switch {
	case res.Denial != nil:
		res.Denial.Message = s.outward().Text(res.Denial.Message)
	case res.Error != nil && s.fields != nil:
		res.Error = &mcp.Error{Code: res.Error.Code, Message: "The server answered with an error, whose text the gateway withholds, since your grant shows only certain fields."}
	case res.Error != nil:
		masked := *res.Error
		if masked.Message = s.outward().Text(masked.Message); masked.Data != nil {
			masked.Data, _ = s.outward().JSON(masked.Data)
		}
		res.Error = &masked
	case s.fields != nil:
		res.Body = maskBody(s.outward(), filterBody(s.fields, res.Body))
	default:
		res.Body = maskBody(s.outward(), res.Body)
	}
}

// Notify lets through, under a field filter, only how far a call has come.
func (s *shaper) Notify(method string, params mcp.Object) {
	if s.fields != nil {
		if method != mcp.Progress {
			return
		}
		params = only(params, map[string]byte{"progress": '0', "total": '0'})
	}
	s.Peer.Notify(method, maskMembers(s.outward(), params, "message", "data", "logger", "_meta"))
}

func (s *shaper) Working(status string) error {
	if s.fields != nil {
		status = ""
	}
	return s.Peer.Working(s.outward().Text(status))
}

var errQuestion = errors.New("your grant limits the tool to certain fields, and a question cannot be filtered")

func (s *shaper) Ask(ctx context.Context, questions mcp.Object) (mcp.Object, error) {
	if s.fields != nil {
		return nil, errQuestion
	}
	answers, err := s.Peer.Ask(ctx, maskMembers(s.outward(), questions))
	return maskMembers(s.in, answers), err
}
