package rest

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gatehouse/internal/mcp"
)

// MaxDocument is the size of the largest document, before and after its YAML
// aliases are expanded.
const MaxDocument = 32 << 20

const (
	maxMarks = 1_500_000 // separators and brackets, each of which may cost a node in memory
	maxDepth = 128
	maxRef   = 512
	maxHops  = 32 // steps in a reference, and references that lead only to others

	// Work is counted in bytes scanned, with a surcharge for each value split off.
	operationWork = 32 << 20
	documentWork  = 512 << 20
	valueWork     = 128
)

var errCostly = errors.New("its schemas are too large, or refer to each other too often")

// document is an OpenAPI document as JSON, split only where it is read.
type document struct {
	root mcp.Raw
	v30  bool

	children map[string]map[string]mcp.Raw // of what references have passed through, by pointer
	defs     map[string]*definition        // by reference
	defNames map[string]bool
	work     int // what the operation at hand may still spend
}

func parse(data []byte) (*document, error) {
	if len(data) > MaxDocument {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", MaxDocument>>20)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	marks := 0
	for _, mark := range ",:-?[{" {
		marks += bytes.Count(data, []byte{byte(mark)})
	}
	root, limit := mcp.Raw(data), maxMarks
	isYAML := root.Compact() != nil // if it was meant to be JSON, YAML's error names the line
	if isYAML {
		limit /= 2 // its nodes are much larger
	}
	if marks > limit {
		return nil, fmt.Errorf("it has more than the limit of %d separators and brackets", limit)
	}
	if isYAML {
		if root, err = fromYAML(data); err != nil {
			return nil, err
		}
	}
	if err := mcp.Walk(root, maxDepth, func(c *mcp.Cursor) { c.Value() }); err != nil {
		return nil, err
	}
	d := &document{root: root, children: map[string]map[string]mcp.Raw{}, defs: map[string]*definition{}, defNames: map[string]bool{}}
	version := strings.Trim(string(d.child("", root, "openapi")), `"`) // YAML reads 3.0 as a number
	d.v30 = strings.HasPrefix(version+".", "3.0.")
	switch {
	case d.child("", root, "swagger") != nil && version == "":
		return nil, errors.New("it is Swagger 2: convert it to OpenAPI 3, for example with `npx swagger2openapi`")
	case version == "":
		return nil, errors.New(`it has no "openapi" field, so it is not an OpenAPI 3 document`)
	case !d.v30 && !strings.HasPrefix(version+".", "3.1."):
		return nil, fmt.Errorf("it is OpenAPI %.20q, and only 3.0 and 3.1 are supported", version)
	}
	return d, nil
}

// spend reports whether there was that much work left.
func (d *document) spend(work int) bool {
	d.work -= work
	return d.work >= 0
}

// object splits a value. Once the work is spent it returns nil, which ends every walk.
func (d *document) object(v mcp.Raw) mcp.Object {
	if d.work < 0 || !d.spend(len(v)) {
		return nil
	}
	o := mcp.AsObject(v)
	d.spend(len(o) * valueWork)
	return o
}

// array is object for arrays.
func (d *document) array(v mcp.Raw) []mcp.Raw {
	if d.work < 0 || !d.spend(len(v)) {
		return nil
	}
	elements := mcp.AsArray(v)
	d.spend(len(elements) * valueWork)
	return elements
}

// child returns a member or an element of v, which stands at pointer.
func (d *document) child(pointer string, v mcp.Raw, name string) mcp.Raw {
	children, ok := d.children[pointer]
	if !ok {
		children = map[string]mcp.Raw{}
		for _, m := range mcp.AsObject(v) {
			children[m.Name] = m.Value
		}
		for i, e := range mcp.AsArray(v) {
			children[strconv.Itoa(i)] = e
		}
		d.children[pointer] = children
	}
	return children[name]
}

var (
	fromPointer = strings.NewReplacer("~1", "/", "~0", "~")
	toPointer   = strings.NewReplacer("/", "~1", "~", "~0")
)

// resolve returns what a reference names, which must be inside the document.
func (d *document) resolve(ref string) (mcp.Raw, error) {
	path, local := strings.CutPrefix(ref, "#/")
	if !local {
		return nil, fmt.Errorf(`$ref %.200q does not start with "#/", and nothing outside the document is loaded`, ref)
	}
	if len(ref) > maxRef || strings.Count(ref, "/") > maxHops {
		return nil, fmt.Errorf("$ref %.200q is too long", ref)
	}
	d.spend(valueWork * strings.Count(ref, "/"))
	if unescaped, err := url.PathUnescape(path); err == nil {
		path = unescaped
	}
	v, pointer := d.root, ""
	for token := range strings.SplitSeq(path, "/") {
		name := fromPointer.Replace(token)
		if v = d.child(pointer, v, name); v == nil {
			return nil, fmt.Errorf("$ref %.200q names nothing", ref)
		}
		pointer += "/" + toPointer.Replace(name) // one spelling, so that nothing is split twice
	}
	return v, nil
}

// follow returns the object that v is or refers to. What stands beside a
// reference, such as a description, takes the place of the target's own.
func (d *document) follow(v mcp.Raw) (mcp.Object, error) {
	o := d.object(v)
	for range maxHops {
		if o.Get("$ref").Kind() != '"' {
			return o, nil
		}
		target, err := d.resolve(o.Text("$ref"))
		if err != nil {
			return nil, err
		}
		o = append(o.Without("$ref"), d.object(target)...) // Get finds the first
	}
	return nil, errors.New("a $ref leads back to itself")
}
