package offload

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"gatehouse/internal/mcp"
)

const pageItems = 100

// page is one answer of read_result.
type page struct {
	data            []byte
	unit            string // of the three below: bytes, items or matches
	from, to, total int64
	remarks         []string
	meta            mcp.Object
}

func (p *page) isLast() bool { return p.to == p.total }

func (p *page) body(handle string) mcp.Object {
	meta := append(mcp.Object{
		{Name: "handle", Value: mcp.Quote(handle)},
		{Name: "unit", Value: mcp.Quote(p.unit)},
		{Name: "offset", Value: mcp.Number(p.from)},
		{Name: "total", Value: mcp.Number(p.total)},
	}, p.meta...)
	hint := fmt.Sprintf("Showing %d of %d %s, from offset %d.", p.to-p.from, p.total, p.unit, p.from)
	if p.isLast() {
		hint += " This is the last page."
	} else {
		hint += fmt.Sprintf(" For the next page, repeat the call with offset %d.", p.to)
		meta = meta.With("next_offset", mcp.Number(p.to))
	}
	hint = "[" + strings.Join(append([]string{hint}, p.remarks...), " ") + "]"
	return mcp.ToolResult(mcp.TextContent(string(p.data)), mcp.TextContent(hint)).WithMeta(Member, meta.JSON())
}

func (rd *reading) newPage(unit string, total int64) (*page, error) {
	if rd.offset > total {
		return nil, advise("Offset %d is past the end: there are %d %s. Start from offset 0.", rd.offset, total, unit)
	}
	return &page{unit: unit, from: rd.offset, to: rd.offset, total: total}, nil
}

// bytes pages a span. An offset inside a character moves back to its start.
func (rd *reading) bytes(s span) (*page, error) {
	p, err := rd.newPage("bytes", s.Size)
	if err != nil {
		return nil, err
	}
	before := min(p.from, utf8.UTFMax-1)
	data, err := rd.blob.Range(s.At+p.from-before, before+min(int64(rd.size)+1, s.Size-p.from))
	if err != nil {
		return nil, err
	}
	for before > 0 && before < int64(len(data)) && !utf8.RuneStart(data[before]) {
		before, p.from = before-1, p.from-1
	}
	p.data = whole(data[before:], rd.size)
	p.to = p.from + int64(len(p.data))
	return p, nil
}

// items pages what a path selected, as a JSON array. An item that is larger
// than a page has a stand-in there, so that the others keep their places.
func (rd *reading) items(found *selection) (*page, error) {
	p, err := rd.newPage("items", int64(len(found.spans)))
	if err != nil {
		return nil, err
	}
	var items []mcp.Raw
	var large []string
	for room := int64(rd.size - len("[")); p.to < min(p.total, p.from+pageItems); p.to++ {
		s := found.spans[p.to]
		tooLarge := s.Size > int64(rd.size-len("[]"))
		var item []byte
		if tooLarge {
			item, err = rd.standIn(p.to, s)
		} else {
			item, err = rd.blob.Range(s.At, s.Size)
		}
		if err != nil {
			return nil, err
		}
		if room -= int64(len(item) + len(",")); room < 0 && items != nil {
			break
		}
		if items = append(items, item); tooLarge {
			large = append(large, strconv.FormatInt(p.to, 10))
		}
	}
	p.data = mcp.Array(items)
	if large != nil {
		p.remarks = append(p.remarks, fmt.Sprintf("Items larger than a page have a stand-in. To read one whole, give the same path with item %s and offset 0.", large[0]))
		p.meta = p.meta.With("large_items", mcp.Raw("["+strings.Join(large, ",")+"]"))
	}
	if p.total == 0 {
		p.remarks = append(p.remarks, "The path selects nothing. Compare it with the result's shape.")
	}
	return p, nil
}

func (rd *reading) standIn(item int64, s span) (mcp.Raw, error) {
	size := min(rd.size/2, 400)
	start, err := rd.blob.Range(s.At, int64(size)+1)
	if err != nil {
		return nil, err
	}
	return mcp.Object{{Name: Member, Value: mcp.Object{
		{Name: "item", Value: mcp.Number(item)},
		{Name: "size", Value: mcp.Number(s.Size)},
		{Name: "preview", Value: mcp.Quote(string(fitting(start, size)) + "…")},
	}.JSON()}}.JSON(), nil
}

// matches pages what a pattern found, each excerpt on a line behind its offset.
func (rd *reading) matches(found *selection, source span) (*page, error) {
	p, err := rd.newPage("matches", int64(len(found.spans)))
	if err != nil {
		return nil, err
	}
	for ; p.to < min(p.total, p.from+pageItems); p.to++ {
		s := found.spans[p.to]
		excerpt, err := rd.blob.Range(s.At, s.Size)
		if err != nil {
			return nil, err
		}
		line := fmt.Appendf(nil, "%d: %s\n", s.At-source.At, bytes.ReplaceAll(excerpt, []byte("\n"), []byte(`\n`)))
		if len(p.data)+len(line) > rd.size && p.data != nil {
			break
		}
		p.data = append(p.data, line...)
	}
	switch {
	case p.data == nil: // some model APIs refuse an empty text block
		p.data = []byte("No matches. A match of over 1 KiB can be missed, so if yours may be that long, search for its start.")
	case rd.part == absent && source != rd.record.Text:
		p.remarks = append(p.remarks, fmt.Sprintf("Each line starts with a byte offset. To read on from there, give it with part %d and no pattern.", rd.record.Blocks))
	default:
		p.remarks = append(p.remarks, "Each line starts with a byte offset. To read on from there, give it with no pattern.")
	}
	if found.cut {
		p.remarks = append(p.remarks, "There are more matches than these; narrow the pattern.")
		p.meta = p.meta.With("incomplete", mcp.Raw("true"))
	}
	return p, nil
}
