package mcp

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
)

// Message is a JSON-RPC request, notification or response.
type Message struct {
	ID     Raw
	Method string
	Params Object // without _meta
	Meta   Object // params._meta
	Result Object
	Error  *Error

	source []byte // what it was parsed from
}

// IsRequest reports whether the message expects a response.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsResponse reports whether the message answers a request.
func (m *Message) IsResponse() bool { return m.Method == "" }

// AllParams returns the params with _meta among them.
func (m *Message) AllParams() Object {
	if len(m.Meta) == 0 {
		return m.Params
	}
	return m.Params.With("_meta", m.Meta.JSON())
}

// Append appends the message to dst as one line, with no line ending.
func (m *Message) Append(dst []byte) []byte {
	start := len(dst)
	dst = slices.Grow(dst, 96+len(m.ID)+m.Params.Size()+m.Meta.Size()+m.Result.Size())
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	if m.ID != nil {
		dst = append(append(dst, `,"id":`...), m.ID...)
	}
	switch {
	case m.Method != "":
		dst = m.appendParams(AppendQuote(append(dst, `,"method":`...), m.Method))
	case m.Error != nil:
		dst = append(append(dst, `,"error":`...), Marshal(m.Error)...)
	default:
		dst = m.Result.Append(append(dst, `,"result":`...))
	}
	flatten(dst[start:], '\n')
	flatten(dst[start:], '\r')
	return append(dst, '}')
}

func (m *Message) appendParams(dst []byte) []byte {
	if len(m.Params) == 0 && len(m.Meta) == 0 {
		return dst
	}
	dst = m.Params.appendMembers(append(dst, `,"params":{`...))
	if len(m.Meta) > 0 {
		dst = m.Meta.Append(appendName(dst, "_meta", len(m.Params) > 0))
	}
	return append(dst, '}')
}

// flatten turns line breaks, which valid JSON holds only as white space, into
// spaces, because stdio and SSE both end a message at one.
func flatten(b []byte, lineBreak byte) {
	for i := bytes.IndexByte(b, lineBreak); i >= 0; i = bytes.IndexByte(b, lineBreak) {
		b[i] = ' '
		b = b[i+1:]
	}
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Encode lends the encoded message to use, which must not keep it.
func (m *Message) Encode(use func([]byte)) {
	buf := buffers.Get().(*[]byte)
	*buf = m.Append((*buf)[:0])
	use(*buf)
	if cap(*buf) <= 1<<20 {
		buffers.Put(buf)
	}
}

// Error is a JSON-RPC error.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    Raw    `json:"data,omitzero"`
}

func (e *Error) Error() string { return fmt.Sprintf("%s (code %d)", e.Message, e.Code) }

// Errorf makes an Error.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// The error codes that JSON-RPC and MCP define.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
	CodeResourceNotFound   = -32002 // legacy only
	CodeURLRequired        = -32042 // 2025-11-25 only
)

// MissingCapability is the error for a call that needs a client capability
// that was not declared.
func MissingCapability(name string, settings Raw) *Error {
	err := Errorf(CodeMissingCapability, "this call needs a client with the %s capability", name)
	err.Data = Object{{"requiredCapabilities", Object{{name, settings}}.JSON()}}.JSON()
	return err
}

// ToolResult is a tool's result that holds the content blocks.
func ToolResult(blocks ...Raw) Object { return Object{{"content", Array(blocks)}} }

// ToolError is a tool's result that reports an error in words.
func ToolError(text string) Object {
	return ToolResult(TextContent(text)).With("isError", Raw("true"))
}

// TextContent is a content block that holds text.
func TextContent(text string) Raw {
	return Object{{"type", Raw(`"text"`)}, {"text", Quote(text)}}.JSON()
}
