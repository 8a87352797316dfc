package shape

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/fields"
	"gatehouse/internal/mcp"
)

const maxDepth = 512 // of JSON inside text, which no limit has been applied to yet

var withheldBlock = mcp.TextContent("[The gateway withheld content here: your grant shows only certain fields of JSON, and this was not JSON.]")

// only keeps the named members, if each is of the given kind.
func only(o mcp.Object, kinds map[string]byte) mcp.Object {
	return slices.DeleteFunc(slices.Clone(o), func(m mcp.Member) bool { return kinds[m.Name] != byte(m.Value.Kind()) })
}

// filterBody builds a new result from the parts that can be filtered, so that
// nothing else, _meta and unknown members included, can carry a value out.
func filterBody(f fields.Filter, body mcp.Object) mcp.Object {
	var blocks []mcp.Raw
	noted := false
	for _, raw := range body.Array("content") {
		if block := filterBlock(f, mcp.AsObject(raw)); block != nil {
			blocks = append(blocks, block)
		} else if !noted {
			blocks, noted = append(blocks, withheldBlock), true
		}
	}
	out := append(make(mcp.Object, 0, 3), mcp.Member{Name: "content", Value: mcp.Array(blocks)})
	if structured := body.Get("structuredContent"); structured != nil {
		kept, ok := f.Apply(structured, 1<<14)
		if !ok { // a lone value that is not shown
			kept = mcp.Raw("null")
		}
		out = append(out, mcp.Member{Name: "structuredContent", Value: kept})
	}
	if kind := body.Get("isError").Kind(); kind == 't' || kind == 'f' {
		out = append(out, mcp.Member{Name: "isError", Value: body.Get("isError")})
	}
	return out
}

// filterBlock returns a text block of what is left, or nil if the block holds no JSON.
func filterBlock(f fields.Filter, block mcp.Object) mcp.Raw {
	quoted := block.Get("text")
	if quoted == nil {
		quoted = block.Object("resource").Get("text") // its URI is not a field, so it becomes plain text
	}
	if quoted.Kind() != '"' {
		return nil
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted) // half a surrogate pair becomes U+FFFD
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	kept, ok := f.Apply(text, maxDepth)
	if !ok {
		if kept, ok = filterLines(f, text); !ok {
			return nil
		}
	}
	out := append(make([]byte, 0, len(kept)+len(kept)/4+32), `{"type":"text","text":`...)
	return append(mcp.AppendQuote(out, kept), '}')
}

// filterLines filters JSON Lines.
func filterLines(f fields.Filter, text []byte) (out []byte, ok bool) {
	for line := range bytes.Lines(text) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		kept, ok := f.Apply(line, maxDepth)
		if !ok {
			return nil, false
		}
		out = append(append(out, kept...), '\n')
	}
	return out, out != nil
}
