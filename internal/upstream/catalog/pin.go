package catalog

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"gatehouse/internal/mcp"
	"gatehouse/internal/schema"
)

// Pins are the definitions of one server that are trusted: those of its first
// contact, and those that an admin has accepted since. They are never changed.
type Pins struct {
	// Versions and users may be shown different definitions, so each has several, the newest first.
	Instructions []string             `json:"instructions"`
	Tools        map[string][]mcp.Raw `json:"tools"`

	// Met lists the versions that have been pinned, and whether they had tools yet.
	Met map[string]bool `json:"met"`
}

const keptDefinitions = 8

// Lacks reports whether this is the first contact with a version, or with its tools. The pins may be nil.
func (p *Pins) Lacks(version string, c *Catalog) bool {
	if p == nil {
		return true
	}
	hadTools, met := p.Met[version]
	return !met || !hadTools && len(c.Entries[mcp.Tools]) > 0
}

// Meeting returns the pins with what they lack of a version added.
func (p *Pins) Meeting(version string, c *Catalog) *Pins {
	if p == nil {
		p = &Pins{Tools: map[string][]mcp.Raw{}, Met: map[string]bool{}}
	}
	var first []Change
	if _, met := p.Met[version]; !met {
		first = append(first, Change{next: mcp.Quote(c.Instructions)})
	}
	for _, e := range c.Entries[mcp.Tools] {
		first = append(first, Change{name: e.Target.Name, next: e.listed})
	}
	next := p.Accepting(first)
	next.Met[version] = len(c.Entries[mcp.Tools]) > 0
	return next
}

// instructions returns the text to publish in place of the listed one.
func (p *Pins) instructions(listed string) string {
	if slices.Contains(p.Instructions, listed) || len(p.Instructions) == 0 {
		return listed
	}
	return p.Instructions[0]
}

// The kinds of Change.
const (
	NewTool       = "new"
	ProseChanged  = "prose"
	SchemaChanged = "schema"
)

// Change is a definition that is not pinned.
type Change struct {
	ID     string `json:"id" doc:"Names this very definition, so that what is accepted is what was reviewed."`
	Server string `json:"server"`
	Tool   string `json:"tool" doc:"The full name. It is empty for the server's instructions."`
	Kind   string `json:"kind" enum:"new,prose,schema"`
	Diff   string `json:"diff"`
	name   string
	next   mcp.Raw
}

// structure is what decides how a tool is called and what may be assumed of it.
func structure(definition mcp.Raw) mcp.Raw {
	d := withoutNulls(mcp.AsObject(definition))
	parts := []mcp.Raw{d.Object("annotations").Without("title").JSON(), d.Object("execution").JSON()}
	for _, name := range []string{"inputSchema", "outputSchema"} {
		if d.Has(name) {
			parts = append(parts, schema.WithoutProse(d.Get(name)))
		}
	}
	return mcp.Canonical(mcp.Array(parts))
}

// compare returns the definition to publish for a listed one, and how that differs, if it does.
func (p *Pins) compare(e *Entry) (pinned mcp.Raw, kind string) {
	known := p.Tools[e.Target.Name]
	if known == nil {
		return nil, NewTool
	}
	for _, same := range []func(mcp.Raw) mcp.Raw{func(v mcp.Raw) mcp.Raw { return v }, mcp.Canonical} {
		if listed := same(e.listed); slices.ContainsFunc(known, func(d mcp.Raw) bool { return bytes.Equal(same(d), listed) }) {
			return e.listed, ""
		}
	}
	listed := structure(e.listed)
	for _, d := range known {
		if bytes.Equal(structure(d), listed) {
			return d, ProseChanged
		}
	}
	return known[0], SchemaChanged
}

// Changes lists how the catalog departs from the pins.
func (c *Catalog) Changes(p *Pins) (changes []Change) {
	add := func(tool, name, kind string, pinned, next mcp.Raw) {
		sum := sha256.Sum256(slices.Concat(mcp.Quote(c.server), mcp.Quote(name), mcp.Canonical(next)))
		changes = append(changes, Change{hex.EncodeToString(sum[:8]), c.server, tool, kind, difference(pinned, next), name, next})
	}
	if pinned := p.instructions(c.Instructions); pinned != c.Instructions {
		add("", "", ProseChanged, mcp.Quote(pinned), mcp.Quote(c.Instructions))
	}
	for _, e := range c.Entries[mcp.Tools] {
		if pinned, kind := p.compare(e); kind != "" {
			add(e.Target.Full, e.Target.Name, kind, pinned, e.listed)
		}
	}
	return changes
}

// Accepting returns the pins with the changes added.
func (p *Pins) Accepting(changes []Change) *Pins {
	next := &Pins{p.Instructions, maps.Clone(p.Tools), maps.Clone(p.Met)}
	for _, change := range changes {
		if change.name == "" {
			next.Instructions = newest(mcp.Unquote(change.next), next.Instructions)
		} else {
			next.Tools[change.name] = newest(change.next, next.Tools[change.name])
		}
	}
	return next
}

func newest[T string | mcp.Raw](v T, older []T) []T {
	older = slices.DeleteFunc(slices.Clone(older), func(other T) bool { return string(other) == string(v) })
	return append([]T{v}, older[:min(len(older), keptDefinitions-1)]...)
}
