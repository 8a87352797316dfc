package catalog

import (
	"bytes"
	"slices"

	"gatehouse/internal/mcp"
	"gatehouse/internal/redact"
	"gatehouse/internal/schema"
)

// Overlay is what stands between a server's own lists and those that are published.
type Overlay struct {
	Pins         *Pins             // nil if the server is not pinned
	Descriptions map[string]string // by the server's own name for a tool
	Mask         redact.Rules

	// Personal means that a pinned definition may have been made for another user, and so is never shown in place of a listed one.
	Personal bool
}

type view struct {
	overlay *Overlay
	catalog *Catalog
}

// Under returns the catalog as it is published. It is worked out once for each overlay in turn.
func (c *Catalog) Under(o *Overlay) *Catalog {
	if v := c.view.Load(); v != nil && v.overlay == o {
		return v.catalog
	}
	out := newCatalog(c.server, c.Info, c.Problems)
	if o.Pins != nil {
		if out.Instructions = o.Pins.instructions(c.Instructions); o.Personal && out.Instructions != c.Instructions {
			out.Instructions = ""
		}
	}
	out.Instructions = o.Mask.Text(out.Instructions)
	for kind := range mcp.Kinds {
		for _, e := range c.Entries[kind] {
			if e = o.apply(e, c); e != nil {
				out.add(e)
				out.Departs = out.Departs || e.Target.Changed
			}
		}
	}
	if out.Instructions == c.Instructions && slices.EqualFunc(out.Entries[:], c.Entries[:], slices.Equal) {
		out = c // as it mostly is, and then the tenants that borrow a server share its tables
	}
	c.view.Store(&view{o, out})
	return out
}

// Borrowed returns the same catalog for use under another overlay. Two that
// took turns on one catalog would have it worked out again at each turn.
func (c *Catalog) Borrowed() *Catalog {
	return &Catalog{
		Info: c.Info, Entries: c.Entries, Problems: c.Problems, Departs: c.Departs, Digest: c.Digest,
		server: c.server, byName: c.byName, byPublic: c.byPublic, apps: c.apps,
	}
}

// apply returns nil for an entry that is withheld.
func (o *Overlay) apply(e *Entry, c *Catalog) *Entry {
	definition, change := e.listed, ""
	if e.Target.Kind == mcp.Tools {
		if o.Pins != nil {
			if definition, change = o.Pins.compare(e); change == NewTool {
				return nil
			}
			if o.Personal && change != "" {
				definition = bare(e, change)
			}
		}
		if text := o.Descriptions[e.Target.Name]; text != "" {
			definition = mcp.AsObject(definition).With("description", mcp.Quote(text)).JSON()
		}
	}
	if definition, _ = o.Mask.JSON(definition); change == "" && bytes.Equal(definition, e.listed) {
		return e
	}
	input := e.Target.Input
	e, err := newEntry(e.Target.Kind, c.server, definition, c.Info)
	if err != nil {
		return nil
	}
	e.Target.Input, e.Target.Changed = input, change == SchemaChanged
	return e
}

// Loosened returns the entry for a caller whose results are filtered or masked,
// with an outputSchema that such results still fit.
func (e *Entry) Loosened() *Entry {
	if loose := e.loose.Load(); loose != nil {
		return loose
	}
	loose, definition := e, mcp.AsObject(e.listed)
	if definition.Has("outputSchema") {
		loose, _ = newEntry(mcp.Tools, e.Target.Server, definition.With("outputSchema", schema.Loosen(definition.Get("outputSchema"))).JSON(), e.info)
		loose.Target = e.Target
	}
	e.loose.Store(loose)
	return loose
}

// Masked returns a resource, template or prompt with its prose masked. Its URI or name must stay usable.
func (e *Entry) Masked(rules redact.Rules) *Entry {
	rest, changed := rules.JSON(e.modern)
	if !changed {
		return e
	}
	if size := mcp.AsObject(e.modern).Get("size"); size != nil {
		rest = mcp.AsObject(rest).With("size", size).JSON()
	}
	return &Entry{Target: e.Target, Published: e.Published, Hash: e.Hash + 1, modern: rest, legacy: rest}
}

// bare returns a listed definition without whatever is not as it was pinned.
func bare(e *Entry, change string) mcp.Raw {
	listed := withoutNulls(mcp.AsObject(e.listed))
	definition := mcp.Object{{Name: "name", Value: listed.Get("name")}, {Name: "inputSchema", Value: mcp.Raw(`{"type":"object"}`)}}
	if change == ProseChanged {
		definition = definition.With("inputSchema", schema.WithoutProse(listed.Get("inputSchema"))).With("annotations", listed.Object("annotations").Without("title").JSON())
	}
	return definition.JSON()
}
