package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/transport"
)

// Listing is everything that a server offers.
type Listing struct {
	Info
	Entries  [mcp.Kinds][]mcp.Raw `json:"entries"`
	Problems []string             `json:"problems,omitzero"`
}

// List reads every page of every list. It fails if the tools cannot be listed,
// or if it is interrupted; whatever else goes wrong is noted as a problem.
// If the other lists are slow to come, early gets the tools meanwhile.
func (c *Conn) List(ctx context.Context, early func(*Listing)) (*Listing, error) {
	all := &Listing{Info: c.Info}
	for kind, l := range mcp.Listings {
		if mcp.Kind(kind) == mcp.Tools+1 {
			tools := &Listing{Info: c.Info, Entries: all.Entries}
			defer time.AfterFunc(patience, func() { early(tools) }).Stop()
		}
		// Servers that declare nothing at all usually have tools.
		if !c.capabilities.Has(l.Capability) && (mcp.Kind(kind) != mcp.Tools || len(c.capabilities) > 0) {
			continue
		}
		entries, cut, err := c.list(ctx, l)
		refusal, refused := errors.AsType[*mcp.Error](err)
		switch {
		case refused && refusal.Code == mcp.CodeMethodNotFound:
		case err != nil && (mcp.Kind(kind) == mcp.Tools || c.Err() != nil || errors.Is(ctx.Err(), context.Canceled)):
			if c.Stateless() && (refused || transport.Misdirected(err)) {
				c.end(err) // the server may have been replaced by one that wants another handshake
			}
			return nil, fmt.Errorf("%s: %w", l.Method, err)
		case err != nil:
			all.Problems = append(all.Problems, fmt.Sprintf("%s failed: %v", l.Method, err))
		case cut != "":
			all.Problems = append(all.Problems, fmt.Sprintf("%s was cut short: %s", l.Method, cut))
		}
		for _, entry := range entries {
			if mended, err := mcp.Mend(entry, c.opts.Limits.Depth-listDepth); err == nil {
				all.Entries[kind] = append(all.Entries[kind], mended)
			} else {
				all.Problems = append(all.Problems, Withheld(mcp.Kind(kind), mcp.AsObject(entry).Text(l.Key), err))
			}
		}
	}
	return all, nil
}

// listDepth is how deep an entry stands in a response.
const listDepth = 3

// Withheld words the problem of an entry that is not served.
func Withheld(kind mcp.Kind, name string, why error) string {
	return fmt.Sprintf("%s: %.200q is withheld: %.500v", mcp.Listings[kind].Field, name, why)
}

// page gets one page. If its JSON is well formed but too deep or ambiguous, it
// is still returned, since that may be the fault of a single entry.
func (c *Conn) page(ctx context.Context, l mcp.Listing, params mcp.Object) (mcp.Object, error) {
	page, err := c.request(ctx, l.Method, params, nil)
	if invalid, ok := errors.AsType[*transport.InvalidError](err); ok {
		if page := mcp.AsObject(invalid.Data).Object("result"); page.Has(l.Field) {
			return page, nil
		}
	}
	return page, err
}

// list returns the entries, and why it stopped early if it did.
func (c *Conn) list(ctx context.Context, l mcp.Listing) (entries []mcp.Raw, cut string, err error) {
	var params mcp.Object
	cursors := map[string]bool{}
	limits, size := c.opts.Limits, 0
	for {
		page, err := c.page(ctx, l, params)
		if err != nil {
			return entries, "", err
		}
		if page.Has(l.Field) && page.Get(l.Field).Kind() != '[' {
			return entries, "", fmt.Errorf("%q is not an array", l.Field)
		}
		entries, size = append(entries, page.Array(l.Field)...), size+page.Size()
		cursor := page.Text("nextCursor")
		switch {
		case len(entries) > limits.Tools:
			return entries[:limits.Tools], fmt.Sprintf("it has more than the limit of %d entries", limits.Tools), nil
		case !page.Has("nextCursor"), cursor == "" && (!c.modern || cursors[""]):
			return entries, "", nil // only in the modern era is "" a cursor
		case cursors[cursor]:
			return entries, "a cursor repeats", nil
		case len(cursors) >= limits.Tools || size > limits.Result:
			return entries, "its pages do not end", nil
		}
		cursors[cursor] = true
		params = mcp.Object{{Name: "cursor", Value: page.Get("nextCursor")}}
	}
}
