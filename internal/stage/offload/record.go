package offload

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/blob"
)

const folder = "results"

// record says whose a stored result is and where its parts lie. It does not
// change once it is stored.
//
// A result is one blob, so that it appears and goes in one step: the text, the
// structuredContent, the table of blocks, the record, and the record's length.
type record struct {
	Handle  string    `json:"handle"`
	Tenant  string    `json:"tenant"`
	User    string    `json:"user"`
	Stored  time.Time `json:"stored"`
	Expires time.Time `json:"expires"`

	Kind   mcp.Kind `json:"kind"`
	Server string   `json:"server"`
	Name   string   `json:"name"`
	Full   string   `json:"full"`
	Labels []string `json:"labels"`

	Text       span `json:"text"`       // first, so a place in the text is the same place in the blob
	Structured span `json:"structured"` // the same as Text if their bytes are
	Table      span `json:"table"`      // apart, since some servers send a block for each row
	Blocks     int  `json:"blocks"`

	// Where a path and a pattern look unless a part is named.
	ForPath    span `json:"for_path"`
	ForPattern span `json:"for_pattern"`

	size int64 // of the blob
}

const lengthSize = 4

func newRecord(c *call.Call, ttl time.Duration) *record {
	now, t := time.Now(), &c.Target
	return &record{
		Handle: strings.ToLower(rand.Text()), Tenant: c.Caller.Tenant, User: c.Caller.User, Stored: now, Expires: now.Add(ttl),
		Kind: t.Kind, Server: t.Server, Name: t.Name, Full: t.Full, Labels: slices.Clone(t.Labels),
	}
}

func (rec *record) blobName() string { return folder + "/" + rec.Handle }
func (rec *record) owner() owner     { return owner{rec.Tenant, rec.User} }
func (rec *record) expired() bool    { return !time.Now().Before(rec.Expires) }

func (rec *record) target() *call.Target {
	return &call.Target{Kind: rec.Kind, Server: rec.Server, Name: rec.Name, Full: rec.Full, Exists: true}
}

// partCount counts the text blocks and then the structuredContent.
func (rec *record) partCount() int { return rec.Blocks + int(min(rec.Structured.Size, 1)) }

// layOut completes the record, and returns the pieces of its blob.
func (rec *record) layOut(p *parts, o outline) (pieces [][]byte) {
	add := func(piece []byte) span {
		at := rec.size
		pieces, rec.size = append(pieces, piece), at+int64(len(piece))
		return span{at, int64(len(piece))}
	}
	rec.Text = add(p.text)
	if p.differs() {
		rec.Structured = add(p.structured)
	} else if p.structured != nil {
		rec.Structured = rec.Text
	}
	rec.Table, rec.Blocks = add(mcp.Marshal(p.blocks)), len(p.blocks)
	rec.ForPath, rec.ForPattern = o.span, rec.Text
	if o.structured {
		rec.ForPath = rec.Structured
	}
	if p.mostlyStructured() {
		rec.ForPattern = rec.Structured
	}
	encoded := add(mcp.Marshal(rec))
	add(binary.BigEndian.AppendUint32(nil, uint32(encoded.Size)))
	return pieces
}

var errDamaged = errors.New("the stored result is damaged")

func readRecord(store *blob.Tenant, name string) (*record, error) {
	b, err := store.Open(name)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	end := b.Size() - lengthSize
	if end < 0 {
		return nil, errDamaged
	}
	length, err := b.Range(end, lengthSize)
	if err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(length))
	if size > min(end, 1<<20) {
		return nil, errDamaged
	}
	encoded, err := b.Range(end-size, size)
	if err != nil {
		return nil, err
	}
	rec := &record{size: b.Size()}
	if json.Unmarshal(encoded, rec) != nil || rec.blobName() != name || rec.Table.At+rec.Table.Size != end-size {
		return nil, errDamaged
	}
	return rec, nil
}

// block reads where the nth text block lies in the blob.
func (rec *record) block(b *blob.Blob, n int) (block, error) {
	encoded, err := b.Range(rec.Table.At, rec.Table.Size)
	if err != nil {
		return block{}, err
	}
	var found block
	if table := mcp.AsArray(encoded); n >= len(table) || json.Unmarshal(table[n], &found) != nil {
		return block{}, errDamaged
	}
	return found, nil
}
