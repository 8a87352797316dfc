// Package offload keeps large results out of a model's context. It stores such
// a result whole, hands the model a summary and a handle, and serves read_result.
package offload

import (
	"context"
	"log/slog"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

// Member names what the gateway says of a stored result, in _meta and in structuredContent.
const Member = call.HandleMember

// Settings say what is stored, and for how long. Zero stands for the default.
type Settings struct {
	Threshold int           // bytes of text and structuredContent that pass untouched
	TTL       time.Duration // fixed for each result when it is stored
	Quota     int64         // stored bytes for each user; the oldest go first
}

// The defaults of Settings.
const (
	DefaultThreshold = 100_000
	DefaultTTL       = time.Hour
	DefaultQuota     = 256 << 20
)

func (r *Results) current() Settings {
	s := r.settings()
	if s.Threshold <= 0 {
		s.Threshold = DefaultThreshold
	}
	if s.TTL <= 0 {
		s.TTL = DefaultTTL
	}
	if s.Quota <= 0 {
		s.Quota = DefaultQuota
	}
	return s
}

// pageSize is about 8,000 tokens at most, which every client lets through.
func (s Settings) pageSize() int { return min(max(s.Threshold/3, 256), 32<<10) }

// Stage swaps a tool's large result for a summary. What cannot be stored is
// delivered whole, since the call may be one that must not be repeated.
func (r *Results) Stage(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) *call.Result {
		res := next(ctx, c)
		if !c.ForModel || c.Method != mcp.CallTool || res.Body == nil || c.Target.Server == "" && c.Target.Name == toolName {
			return res
		}
		settings := r.current()
		parts := split(res.Body, settings.Threshold)
		if parts == nil || r.Wanted != nil && !r.Wanted(c) {
			return res
		}
		rec, outline := newRecord(c, settings.TTL), parts.outline()
		if err := r.store(ctx, rec, parts, outline, settings.Quota); err != nil {
			slog.Warn("could not store a large result, so it is delivered whole", "tool", c.Target.Full, "user", c.Caller.User, "error", err)
			return res
		}
		swapped := *res
		swapped.Body = summarize(res.Body, rec, parts, outline, settings)
		return &swapped
	}
}
