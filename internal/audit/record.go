// Package audit records every call. A record goes first to a hash-chained
// journal on local disk, before the call's answer may leave, and from there in
// batches to an index.
package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/redact"
)

// Record is one call or one administrative act. The fields that the index
// needs come first, so that indexing need not read the rest.
type Record struct {
	ID       string    `json:"id"`
	Tenant   string    `json:"tenant"`
	User     string    `json:"user" doc:"Empty when no key was recognized."`
	Tool     string    `json:"tool" doc:"The full name of the tool or prompt, or the URI of the resource."`
	Outcome  string    `json:"outcome" doc:"ok, tool_error, error, started, or the code of a refusal."`
	Trace    string    `json:"trace_id"`
	Time     time.Time `json:"time"`
	Method   string    `json:"method"`
	Key      string    `json:"key_id,omitempty"`
	Server   string    `json:"server,omitempty"`
	Risk     string    `json:"risk,omitempty"`
	Rule     string    `json:"rule,omitempty" doc:"The config block that decided."`
	Approval string    `json:"approval_id,omitempty"`
	Detail   string    `json:"detail,omitempty" doc:"The cause of a failure."`

	Duration      float64 `json:"duration_ms"`
	Arguments     string  `json:"arguments,omitempty" doc:"The start of the arguments' JSON, masked."`
	ArgumentsSize int     `json:"arguments_bytes,omitzero"`
	Result        string  `json:"result,omitempty" doc:"The start of the result's JSON, masked."`
	ResultSize    int     `json:"result_bytes,omitzero"`
	ResultHash    string  `json:"result_sha256,omitempty" doc:"The hash of the whole result."`
	Count         int     `json:"count,omitzero" doc:"For repeated refusals, how many this record stands for."`

	Hash string `json:"hash,omitempty" doc:"The record's link in the journal's chain."`
}

// Outcomes, beside the codes of call.Denial.
const (
	OK        = "ok"
	ToolError = "tool_error" // the tool answered with isError
	Failed    = "error"      // the server answered with a JSON-RPC error
	Started   = "started"
)

// Bounds on what a record keeps.
const (
	maxArguments = 1024
	maxResult    = 256
	maxText      = 512
)

// cut shortens text to at most limit bytes, never inside a character.
func cut[T ~string | ~[]byte](text T, limit int) string {
	if len(text) <= limit {
		return string(text)
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return string(text[:limit]) + "…"
}

// describe makes the record of a call that has no outcome yet.
func describe(c *call.Call) Record {
	arguments := c.Params.Get("arguments")
	if c.Method == mcp.Complete {
		arguments = c.Params.Get("argument")
	}
	return Record{
		Tenant: c.Caller.Tenant, User: c.Caller.User, Key: c.Caller.KeyID,
		Method: c.Method, Tool: c.Caller.Masks.ForClients().Text(c.Target.Full), Server: c.Target.Server, Risk: string(c.Target.Risk),
		Rule: c.Rule, Trace: c.Trace, Approval: c.Approval, Arguments: c.Caller.Masks.ForLogs().Head(arguments, maxArguments), ArgumentsSize: len(arguments),
	}
}

// conclude adds how the call ended.
func (r *Record) conclude(res *call.Result, masks *call.Masks) {
	switch {
	case res.Denial != nil:
		r.Outcome, r.Detail = string(res.Denial.Code), strings.TrimSpace(masks.ForLogs().Text(res.Denial.Message)+" "+masks.Cause(res.Denial.Detail))
	case res.Error != nil:
		r.Outcome = Failed
		r.summarize(mcp.AsObject(mcp.Marshal(res.Error)), masks)
	case res.Body.Bool("isError"):
		if r.Outcome = ToolError; res.Blocked != nil {
			r.Outcome, r.Detail = string(res.Blocked.Code), masks.Cause(res.Blocked.Message)
		}
		r.summarize(res.Body, masks)
	default:
		r.Outcome = OK
		r.summarize(res.Body, masks)
	}
}

func (r *Record) summarize(body mcp.Object, masks *call.Masks) {
	h := heads.Get().(*head)
	defer heads.Put(h)
	h.n = 0
	digest := sha256.New()
	size, _ := body.WriteTo(digest)
	_, _ = body.WriteTo(h)
	var sum [sha256.Size]byte
	r.Result, r.ResultSize, r.ResultHash = masks.ForLogs().Head(h.bytes[:h.n], maxResult), int(size), hex.EncodeToString(digest.Sum(sum[:0]))
}

var heads = sync.Pool{New: func() any { return new(head) }}

// head keeps the first bytes that are written to it.
type head struct {
	bytes [maxResult + redact.HeadSlack]byte
	n     int
}

func (h *head) Write(b []byte) (int, error) {
	h.n += copy(h.bytes[h.n:], b)
	return len(b), nil
}
