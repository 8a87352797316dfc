package offload

import (
	"fmt"
	"strings"
	"time"

	"gatehouse/internal/mcp"
)

// Sizes as JSON strings. The summary is sent twice, as text and as
// structuredContent, and both together stay under 8,000 bytes.
const (
	previewSize = 1400
	shapeSize   = 900
)

// summary is all that a model needs to go on, since some clients show it only
// the text and others only the structuredContent.
type summary struct {
	Handle   string    `json:"handle"`
	Size     int       `json:"size"`
	Note     string    `json:"note"`
	Shape    string    `json:"shape,omitempty"`
	Read     string    `json:"read"`
	Examples []mcp.Raw `json:"examples"`
	Preview  string    `json:"preview"`
}

// summarize returns the body that stands in for a stored one.
func summarize(body mcp.Object, rec *record, p *parts, o outline, settings Settings) mcp.Object {
	s := summary{Handle: rec.Handle, Size: len(p.text), Read: howToRead(rec, p, o), Examples: examples(rec, p, o)}
	if p.differs() {
		s.Size += len(p.structured)
	}
	outcome := "The call succeeded. Do not repeat it"
	if body.Bool("isError") {
		outcome = "The tool reported an error. Do not repeat the call to see it"
	}
	s.Note = fmt.Sprintf("%s: the result (%d bytes) is too large to show, so it is stored whole for %s.", outcome, s.Size, spellDuration(settings.TTL))
	if o.shape != nil {
		s.Shape = o.shape.describe(shapeSize)
	}
	s.Preview = preview(p, min(previewSize, max(settings.Threshold/4, 200)))

	body = body.With("content", mcp.Array(append([]mcp.Raw{mcp.TextContent(s.text())}, p.others...)))
	if p.structured != nil {
		body = body.With("structuredContent", mcp.Object{{Name: Member, Value: mcp.Marshal(s)}}.JSON())
	}
	return body.WithMeta(Member, mcp.Object{
		{Name: "handle", Value: mcp.Quote(rec.Handle)},
		{Name: "size", Value: mcp.Number(int64(s.Size))},
		{Name: "parts", Value: mcp.Number(int64(rec.partCount()))},
		{Name: "expires", Value: mcp.Quote(rec.Expires.UTC().Format(time.RFC3339))},
	}.JSON())
}

// text puts the server's words last, so that they cannot pass for the gateway's.
func (s *summary) text() string {
	lines := []string{s.Note, "Handle: " + s.Handle}
	if s.Shape != "" {
		lines = append(lines, "Shape: "+s.Shape)
	}
	lines = append(lines, s.Read+" For example:")
	for _, example := range s.Examples {
		lines = append(lines, toolName+" "+string(example))
	}
	return strings.Join(append(lines, "Preview:", s.Preview), "\n")
}

func howToRead(rec *record, p *parts, o outline) string {
	how := "Call " + toolName + " with the handle alone to page through it, or add a pattern (RE2) to search it"
	if o.shape != nil {
		how += " or a path (JSONPath) to select from the shape"
	}
	how += "."
	if rec.Blocks > 1 {
		how += fmt.Sprintf(" Its %d text blocks are read as one text, or singly as part 0 to %d.", rec.Blocks, rec.Blocks-1)
	}
	if p.differs() && rec.Blocks > 0 {
		how += fmt.Sprintf(" Its structuredContent (%d bytes) is part %d.", len(p.structured), rec.Blocks)
	}
	return how
}

func examples(rec *record, p *parts, o outline) (calls []mcp.Raw) {
	handle := mcp.Object{{Name: "handle", Value: mcp.Quote(rec.Handle)}}
	if o.shape != nil {
		for _, path := range o.shape.paths() {
			calls = append(calls, handle.With("path", mcp.Quote(path)).JSON())
		}
	}
	if calls == nil {
		calls = append(calls, handle.With("pattern", mcp.Quote("(?i)error|warning")).JSON())
	}
	if p.mostlyStructured() && rec.Blocks > 0 {
		handle = handle.With("part", mcp.Number(int64(rec.Blocks)))
	}
	return append(calls, handle.With("offset", mcp.Number(0)).JSON())
}

// preview shows the start of the text, and in the room that a short text
// leaves, the start of the structuredContent.
func preview(p *parts, size int) string {
	start := string(whole(p.text, size+1))
	if len(start) == len(p.text) && p.differs() {
		start = strings.TrimPrefix(start+"\n"+string(whole(p.structured, size+1)), "\n")
	}
	return string(fitting([]byte(start), size)) + "…"
}

func spellDuration(d time.Duration) string {
	switch {
	case d >= 2*time.Hour:
		return fmt.Sprintf("%d hours", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%d minutes", d/time.Minute)
	}
	return fmt.Sprintf("%g seconds", d.Seconds())
}
