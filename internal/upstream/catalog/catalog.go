// Package catalog turns what a server lists into entries that are safe to
// publish and quick to find. A Catalog never changes once it is built.
package catalog

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/maphash"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/schema"
	"gatehouse/internal/upstream/client"
)

// Catalog is what one server offers.
type Catalog struct {
	client.Info
	Entries  [mcp.Kinds][]*Entry // sorted by name
	Problems []string            // what was withheld, and why
	Departs  bool                // as published, it has a tool whose schema is not the pinned one
	Digest   [sha256.Size]byte   // of the listing that it was built from

	server   string
	view     atomic.Pointer[view]
	byName   [mcp.Kinds]map[string]*Entry // by the server's own name
	byPublic [mcp.Kinds]map[string]*Entry // by the published name
	apps     map[string]bool
}

// Entry is one tool, prompt, resource or template.
type Entry struct {
	Target     call.Target // without its Behavior, which the config decides
	Published  string      // its name where servers are combined
	Hash       uint64      // changes when the definition does
	ReadOnly   bool        // the server's hints
	Idempotent bool

	listed         mcp.Raw // the definition as it came
	info           client.Info
	loose          atomic.Pointer[Entry]
	modern, legacy mcp.Raw        // the definition, less the member that names it
	matches        config.Pattern // the URIs of a template
}

// Digest identifies a listing.
func Digest(l *client.Listing) [sha256.Size]byte {
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %q %q %q", l.Version, []byte(l.Capabilities), l.Instructions, l.Problems)
	for _, entries := range l.Entries {
		_, _ = digest.Write(mcp.Array(entries))
	}
	return [sha256.Size]byte(digest.Sum(nil))
}

// Build checks a listing. An entry that is invalid is withheld and reported,
// and does not affect the others. The server of built-in tools has no name.
func Build(server string, l *client.Listing) *Catalog {
	c := build(server, l, check)
	c.Digest = Digest(l)
	return c
}

type stored struct {
	client.Listing
	Digest [sha256.Size]byte `json:"digest"`
}

// Encode returns the catalog as Decode reads it.
func (c *Catalog) Encode() []byte {
	l := client.Listing{Info: c.Info, Problems: c.Problems}
	for kind, entries := range c.Entries {
		for _, e := range entries {
			l.Entries[kind] = append(l.Entries[kind], e.listed)
		}
	}
	return mcp.Marshal(stored{l, c.Digest})
}

// Decode restores a catalog, without checking again what was checked once.
func Decode(server string, data []byte) (*Catalog, error) {
	var s stored
	if err := json.Unmarshal(data, &s, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)); err != nil {
		return nil, err
	}
	c := build(server, &s.Listing, func(mcp.Kind, mcp.Object) error { return nil })
	c.Digest = s.Digest
	return c, nil
}

var seed = maphash.MakeSeed()

func newCatalog(server string, info client.Info, problems []string) *Catalog {
	c := &Catalog{Info: info, Problems: slices.Clone(problems), server: server, apps: map[string]bool{}}
	for kind := range mcp.Kinds {
		c.byName[kind], c.byPublic[kind] = map[string]*Entry{}, map[string]*Entry{}
	}
	return c
}

func (c *Catalog) add(e *Entry) {
	kind := e.Target.Kind
	c.byName[kind][e.Target.Name], c.byPublic[kind][e.Published] = e, e
	c.Entries[kind], c.apps[e.Target.App] = append(c.Entries[kind], e), e.Target.App != ""
}

func build(server string, l *client.Listing, check func(mcp.Kind, mcp.Object) error) *Catalog {
	c := newCatalog(server, l.Info, l.Problems)
	for kind := range mcp.Kinds {
		for _, raw := range l.Entries[kind] {
			e, err := newEntry(kind, server, raw, l.Info)
			if twin := c.byName[kind][e.Target.Name]; twin != nil && twin.Hash == e.Hash {
				continue
			}
			if err = cmp.Or(check(kind, withoutNulls(mcp.AsObject(raw))), err); err == nil && c.byPublic[kind][e.Published] != nil {
				err = errors.New("another has the same name")
			}
			if err != nil {
				c.Problems = append(c.Problems, client.Withheld(kind, e.Target.Name, err))
				continue
			}
			c.add(e)
		}
		slices.SortFunc(c.Entries[kind], func(a, b *Entry) int { return cmp.Compare(a.Target.Name, b.Target.Name) })
	}
	return c
}

// newEntry returns an entry that has its names even with an error.
func newEntry(kind mcp.Kind, server string, raw mcp.Raw, info client.Info) (*Entry, error) {
	definition := withoutNulls(mcp.AsObject(raw))
	e := &Entry{Hash: maphash.Bytes(seed, raw) ^ maphash.String(seed, server), listed: raw, info: info}
	e.name(kind, server, definition.Text(mcp.Listings[kind].Key))
	return e, e.define(definition, info)
}

var (
	unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	placeholder  = regexp.MustCompile(`\{[^}]*\}`)
)

// maxPublished leaves room for the prefix that clients add under their limit of 64.
const maxPublished = 48

func (e *Entry) name(kind mcp.Kind, server, name string) {
	e.Target = call.Target{Kind: kind, Server: server, Name: name, Full: name, Exists: true}
	e.Published = name
	if kind == mcp.Templates {
		e.matches = config.Pattern(placeholder.ReplaceAllString(name, "*"))
	}
	if server == "" || kind != mcp.Tools && kind != mcp.Prompts {
		return
	}
	e.Target.Full = server + config.Separator + name
	e.Published = unsafeInName.ReplaceAllString(e.Target.Full, "_")
	if e.Published != e.Target.Full || len(e.Published) > maxPublished {
		sum := sha256.Sum256([]byte(e.Target.Full))
		suffix := "_" + hex.EncodeToString(sum[:4])
		e.Published = e.Published[:min(len(e.Published), maxPublished-len(suffix))] + suffix
	}
}

func (e *Entry) define(definition mcp.Object, info client.Info) (err error) {
	definition = definition.Without(mcp.Listings[e.Target.Kind].Key)
	if e.Target.Kind != mcp.Tools {
		e.modern = definition.JSON()
		e.legacy = e.modern
		return nil
	}
	hints, meta := definition.Object("annotations"), definition.Object("_meta")
	e.ReadOnly, e.Idempotent = hints.Bool("readOnlyHint"), hints.Bool("idempotentHint")
	e.Target.TaskSupport = definition.Object("execution").Text("taskSupport")
	e.Target.App = cmp.Or(meta.Object("ui").Text("resourceUri"), meta.Text("ui/resourceUri"))
	input := definition.Get("inputSchema")
	e.Target.Input = sync.OnceValue(func() *schema.Schema {
		s, _ := schema.Published(input) // it was checked when it was listed
		return s
	})
	e.Target.Mirrors, err = mcp.Mirrors(definition.Get("inputSchema"))
	legacy := forLegacy(definition, info)
	e.modern, e.legacy = admitHandle(definition).JSON(), admitHandle(legacy).JSON()
	if slices.Equal(e.modern, e.legacy) {
		e.legacy = e.modern
	}
	return err
}

// admitHandle makes a tool's outputSchema accept what stands in for a result that is too large for a model.
func admitHandle(tool mcp.Object) mcp.Object {
	if !tool.Has("outputSchema") {
		return tool
	}
	return tool.With("outputSchema", schema.Admit(tool.Get("outputSchema"), call.HandleMember))
}

// Append appends the definition as a client sees it.
func (e *Entry) Append(dst []byte, prefixed, modern bool) []byte {
	name, rest := e.Target.Name, e.legacy
	if prefixed {
		name = e.Published
	}
	if modern {
		rest = e.modern
	}
	dst = append(append(append(dst, `{"`...), mcp.Listings[e.Target.Kind].Key...), `":`...)
	dst = mcp.AppendQuote(dst, name)
	if len(rest) > len("{}") {
		dst = append(dst, ',')
	}
	return append(dst, rest[1:]...)
}

// Size is about how much Append adds.
func (e *Entry) Size() int { return len(e.legacy) + len(e.Target.Full) + 32 }

// Named returns the entry with the server's own name or URI, or nil.
func (c *Catalog) Named(kind mcp.Kind, name string) *Entry { return c.byName[kind][name] }

// Public returns the entry with the published name, or nil.
func (c *Catalog) Public(kind mcp.Kind, name string) *Entry { return c.byPublic[kind][name] }

// Claim says how sure the server is to own a URI: 0 not at all, and
// ClaimListed for one that it lists outright.
func (c *Catalog) Claim(uri string) (strength int) {
	if c.byName[mcp.Resources][uri] != nil || c.byName[mcp.Templates][uri] != nil || c.apps[uri] {
		return ClaimListed
	}
	for _, e := range c.Entries[mcp.Templates] {
		if e.matches.Match(uri) {
			strength = max(strength, len(e.matches))
		}
	}
	return strength
}

// ClaimListed is the strongest claim.
const ClaimListed = 1 << 30
