package mcp

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// outline follows the nesting of JSON text, in pieces and without validating
// it. It keeps the outermost level, which is enough to learn the id of a
// message that is too large or too broken to parse.
type outline struct {
	depth             int
	inString, escaped bool
	top               []byte
}

const maxOutline = 4096

func (o *outline) write(b []byte) {
	for _, c := range b {
		outer := o.depth <= 1
		switch {
		case o.escaped:
			o.escaped = false
		case o.inString:
			o.escaped, o.inString = c == '\\', c != '"'
		case c == '"':
			o.inString = true
		case c == '{' || c == '[':
			o.depth++
		case c == '}' || c == ']':
			o.depth--
			outer = o.depth <= 1
		}
		if outer && len(o.top) < maxOutline {
			o.top = append(o.top, c)
		}
	}
}

// responseID returns the id of the message if it is a response. A JSON log
// line on a server's stdout may have an "id" too, and must not fail a call.
func (o *outline) responseID() Raw {
	var envelope struct {
		Version Raw `json:"jsonrpc"`
		ID      Raw `json:"id"`
		Method  Raw `json:"method"`
		Result  Raw `json:"result"`
	}
	// What was read before an error still counts: the text may be cut short.
	_ = json.Unmarshal(o.top, &envelope, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if envelope.Method != nil || envelope.Version == nil && envelope.Result == nil {
		return nil
	}
	return envelope.ID
}

// ResponseID finds the id in a response that could not be parsed, or nil.
func ResponseID(data []byte) Raw {
	var o outline
	o.write(data)
	return o.responseID()
}
