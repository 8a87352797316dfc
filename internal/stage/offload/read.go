package offload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/blob"
)

// Read is the handler of read_result. It gives the call the labels of the tool
// whose result it opens.
//
// The first block of a page holds only the data. A second says where the page
// lies and how to go on, as does _meta, whose next_offset the last page lacks.
func (r *Results) Read(ctx context.Context, c *call.Call) *call.Result {
	q, err := parseRequest(c.Arguments())
	if err != nil {
		return refusal(err)
	}
	rec := r.find(q.handle, c.Caller)
	if rec == nil {
		return refusal(fs.ErrNotExist)
	}
	if !c.Caller.Grants.Decide(rec.target()).Allowed {
		return call.Refuse(call.Forbidden, "This result came from %s, which you are no longer granted, so it cannot be read. Tell the user.", rec.Full)
	}
	c.Target.Labels = slices.Clone(rec.Labels)
	b, err := r.blobs.Open(rec.blobName())
	if err != nil {
		return refusal(err)
	}
	defer b.Close()
	rd := reading{request: q, record: rec, blob: b, size: r.current().pageSize()}
	p, err := rd.page(ctx, &r.selections)
	if err != nil {
		return refusal(err)
	}
	return &call.Result{Body: p.body(rec.Handle)}
}

func refusal(err error) *call.Result {
	var mistake advice
	switch {
	case errors.As(err, &mistake):
		return call.Refuse(call.InvalidArguments, "%s", mistake)
	case errors.Is(err, fs.ErrNotExist):
		return call.Refuse(call.InvalidArguments, "No stored result has this handle: it is mistyped, or has expired. "+
			"Call the tool again only if that changes nothing; otherwise tell the user.")
	case errors.Is(err, context.Canceled):
		return call.Refuse(call.Cancelled, "The call was cancelled.")
	case errors.Is(err, context.DeadlineExceeded):
		return call.Refuse(call.Timeout, "The search took too long. Try a simpler path or pattern, or page with offset alone.")
	}
	return call.Refuse(call.Unavailable, "The stored result could not be read. Try once more, then tell the user.").Because(err)
}

// reading is one request against the result that it names.
type reading struct {
	request
	record *record
	blob   *blob.Blob
	size   int // of a page
}

func (rd *reading) page(ctx context.Context, cache *selections) (*page, error) {
	source, err := rd.source()
	if err != nil {
		return nil, err
	}
	if rd.path == "" && rd.pattern == "" {
		return rd.plain(source)
	}
	found, err := cache.get(ctx, query{rd.handle, source.Span, rd.path, rd.pattern}, rd.blob)
	switch {
	case err != nil:
		return nil, err
	case rd.pattern != "":
		return rd.matches(found, source.Span)
	case rd.item >= int64(len(found.spans)):
		return nil, advise("The path selects %d items, counted from 0, so there is no item %d.", len(found.spans), rd.item)
	case rd.item != absent:
		return rd.bytes(found.spans[rd.item])
	case found.lone:
		return rd.bytes(found.spans[0])
	}
	return rd.items(found)
}

// source returns the part of the result that the request is about.
func (rd *reading) source() (block, error) {
	rec := rd.record
	switch {
	case rd.part >= int64(rec.partCount()):
		return block{}, advise("The result has parts 0 to %d. Give one of them, or leave part out.", rec.partCount()-1)
	case rd.part == int64(rec.Blocks):
		return block{Span: rec.Structured}, nil
	case rd.part != absent:
		return rec.block(rd.blob, int(rd.part))
	case rd.path != "":
		return block{Span: rec.ForPath}, nil
	case rd.pattern != "":
		return block{Span: rec.ForPattern}, nil
	case rec.Blocks == 0:
		return block{Span: rec.Structured}, nil
	}
	return block{Span: rec.Text}, nil
}

// plain pages a part by bytes, and at its end points to what is still unread.
func (rd *reading) plain(source block) (*page, error) {
	p, err := rd.bytes(source.Span)
	if err != nil {
		return nil, err
	}
	if source.URI != "" {
		p.remarks = append(p.remarks, fmt.Sprintf("This part is the resource %.200q.", source.URI))
		p.meta = p.meta.With("uri", mcp.Quote(source.URI))
	}
	if rec := rd.record; p.isLast() && source.Span == rec.Text && rec.Structured.Size > 0 && rec.Structured != rec.Text {
		p.remarks = append(p.remarks, fmt.Sprintf("The result's structuredContent (%d bytes) is part %d.", rec.Structured.Size, rec.Blocks))
	}
	return p, nil
}
