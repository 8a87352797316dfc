package offload

import (
	"bytes"
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/mcp"
)

// span is a range of bytes.
type span struct {
	At   int64 `json:"at"`
	Size int64 `json:"size"`
}

// block is where one text block lies in the text.
type block struct {
	Span span   `json:"span"`
	URI  string `json:"uri,omitempty"` // of an embedded resource
}

// parts is a result taken apart. It refers to the call's memory.
type parts struct {
	text       []byte // of all the blocks, with a line break between them
	blocks     []block
	structured mcp.Raw
	others     []mcp.Raw // the content that is not text
}

// split returns nil unless the text and the structuredContent pass the threshold.
func split(body mcp.Object, threshold int) *parts {
	structured := body.Get("structuredContent")
	if len(body.Get("content"))+len(structured) <= threshold {
		return nil
	}
	p := &parts{}
	if body.Has("structuredContent") {
		p.structured = structured
	}
	content := body.Array("content")
	if content == nil && body.Has("content") && body.Get("content").Kind() != '[' {
		return nil // it is not understood, so it could not be given back
	}
	var texts []mcp.Raw
	quoted := 0
	for _, raw := range content {
		if text, uri := textOf(mcp.AsObject(raw)); text != nil {
			texts, quoted = append(texts, text), quoted+len(text)
			p.blocks = append(p.blocks, block{URI: uri})
		} else {
			p.others = append(p.others, raw)
		}
	}
	if quoted+len(p.structured) <= threshold {
		return nil
	}
	p.text = make([]byte, 0, quoted)
	size := len(p.structured)
	for i, text := range texts {
		if i > 0 {
			p.text = append(p.text, '\n')
		}
		at := len(p.text)
		p.text, _ = jsontext.AppendUnquote(p.text, text) // half a surrogate pair becomes U+FFFD
		p.blocks[i].Span = span{int64(at), int64(len(p.text) - at)}
		size += len(p.text) - at
	}
	if size <= threshold {
		return nil
	}
	return p
}

// textOf returns the quoted text of a text block or an embedded text resource, or nil.
func textOf(content mcp.Object) (text mcp.Raw, uri string) {
	switch content.Text("type") {
	case "text":
		text = content.Get("text")
	case "resource":
		resource := content.Object("resource")
		text, uri = resource.Get("text"), resource.Text("uri")
	}
	if text.Kind() != '"' {
		return nil, ""
	}
	return text, uri
}

// differs reports whether the structuredContent is more than a copy of the text.
func (p *parts) differs() bool { return p.structured != nil && !bytes.Equal(p.structured, p.text) }

// mostlyStructured reports whether the text is only a remark beside the structuredContent.
func (p *parts) mostlyStructured() bool { return len(p.text) < len(p.structured)/2 }

// outline is the JSON that a path applies to unless a part is named.
type outline struct {
	shape      *shape // nil if the result holds no JSON
	structured bool   // it is the structuredContent
	span       span   // or else this much of the text
}

// outline prefers the text, because some servers fill structuredContent with
// that same text as one string.
func (p *parts) outline() outline {
	text := outline{span: span{Size: int64(len(p.text))}}
	if !p.mostlyStructured() {
		text.shape = shapeOf(p.text)
	}
	if text.shape == nil && len(p.blocks) > 1 && !p.mostlyStructured() { // JSON may stand beside a heading
		largest := slices.MaxFunc(p.blocks, func(a, b block) int { return cmp.Compare(a.Span.Size, b.Span.Size) }).Span
		if shape := shapeOf(p.text[largest.At:][:largest.Size]); shape != nil {
			text = outline{shape: shape, span: largest}
		}
	}
	if p.differs() && (text.shape == nil || text.shape.sequence) {
		return outline{shape: shapeOf(p.structured), structured: true}
	}
	return text
}

// whole returns the longest start of UTF-8 text that has at most size bytes
// and ends where a character does.
func whole(text []byte, size int) []byte {
	if len(text) <= size {
		return text
	}
	for size > 0 && !utf8.RuneStart(text[size]) {
		size--
	}
	return text[:size]
}

// fitting returns a start of the text that takes at most size bytes as a JSON string.
func fitting(text []byte, size int) []byte {
	for text = whole(text, size); len(text) > 0; {
		quoted := len(mcp.AppendQuote(nil, text))
		if quoted <= size {
			break
		}
		text = whole(text, len(text)*size/quoted)
	}
	return text
}
