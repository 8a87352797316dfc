package offload

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

// Compacting is the stage that applies Compact to the tools that ask for it.
func Compacting(next call.Handler) call.Handler {
	return func(ctx context.Context, c *call.Call) *call.Result {
		res := next(ctx, c)
		if c.Target.Compact && res.Body != nil {
			res.Body = Compact(res.Body)
		}
		return res
	}
}

// Compact shortens the text blocks of a result that hold a JSON object or
// array. It drops white space, and members that are null or that are, or then
// become, empty objects. Array elements keep their places, numbers keep their
// digits, and all other text is untouched, as is structuredContent, which must
// still fit the tool's outputSchema.
func Compact(body mcp.Object) mcp.Object {
	content, changed := body.Array("content"), false
	for i, raw := range content {
		block := mcp.AsObject(raw)
		if block.Text("type") != "text" {
			continue
		}
		if text := compactText(block.Get("text")); text != nil {
			content[i], changed = block.With("text", text).JSON(), true
		}
	}
	if !changed {
		return body
	}
	return body.With("content", mcp.Array(content))
}

// compactText returns nil if the quoted text is to stay as it is.
func compactText(quoted mcp.Raw) mcp.Raw {
	text, err := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
	if err != nil || !isContainer(text) {
		return nil
	}
	out := make([]byte, 0, len(text))
	if mcp.Walk(text, maxDepth, func(c *mcp.Cursor) { out = appendCompact(out, c) }) != nil || len(out) >= len(text) {
		return nil
	}
	return mcp.AppendQuote(make([]byte, 0, len(quoted)), out)
}

func appendCompact(out []byte, c *mcp.Cursor) []byte {
	start := len(out) + 1
	comma := func() {
		if len(out) > start {
			out = append(out, ',')
		}
	}
	switch c.Kind() {
	case '{':
		out = append(out, '{')
		c.Members(func(name []byte) {
			member := len(out)
			comma()
			out = append(mcp.AppendQuote(out, name), ':')
			value := len(out)
			if out = appendCompact(out, c); string(out[value:]) == "null" || string(out[value:]) == "{}" {
				out = out[:member]
			}
		})
		return append(out, '}')
	case '[':
		out = append(out, '[')
		c.Elements(func() { comma(); out = appendCompact(out, c) })
		return append(out, ']')
	}
	return append(out, c.Value()...)
}
