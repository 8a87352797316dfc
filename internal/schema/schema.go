// Package schema checks values against JSON Schemas: those that servers
// publish, which are not trusted, and those that grants hold.
package schema

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"gatehouse/internal/expr"
	"gatehouse/internal/mcp"
)

// Schema is a compiled schema. It is safe for concurrent use.
type Schema struct {
	root      *jsonschema.Schema
	anyObject bool // it says no more than that the value is an object
	readsText bool
	reader    func() *reader

	// With references, a small schema and a small value can take for ever, and
	// a large schema takes long without. Such a one is checked by a copy that counts its steps.
	metered *sync.Pool
}

// meter is a compiled schema for one check at a time.
type meter struct {
	root *jsonschema.Schema
	left int
}

var errCostly = errors.New("checking them against the schema takes too long")

// Published compiles a server's schema. What the gateway cannot check as the
// server would, formats and patterns beyond RE2, is left to the server. One that
// names no dialect may be of the default one or of an older one that servers still write.
func Published(text mcp.Raw) (s *Schema, err error) {
	defer func() { // one server's schema must not end the gateway
		if bug := recover(); bug != nil {
			err = fmt.Errorf("it cannot be compiled: %v", bug)
		}
	}()
	doc, err := mcp.Decode(text)
	if err != nil {
		return nil, err
	}
	for _, dialect := range []*jsonschema.Draft{jsonschema.Draft2020, jsonschema.Draft7, jsonschema.Draft4} {
		s, failure := build(text, func() (*jsonschema.Schema, error) {
			root, err := compile(doc, func(c *jsonschema.Compiler) {
				c.DefaultDraft(dialect)
				c.UseRegexpEngine(lenientRegexp)
			})
			walk(root, subschemas, leaveToServer)
			return root, err
		})
		if failure == nil {
			return s, nil
		}
		if err == nil {
			err = failure
		}
	}
	return nil, err
}

// leaveToServer takes out of a published schema what cannot be checked here.
func leaveToServer(s *jsonschema.Schema) {
	s.Format = nil
	// Generators list as required what has a default, which the server then fills in.
	s.Required = slices.DeleteFunc(s.Required, func(name string) bool { return s.Properties[name] != nil && s.Properties[name].Default != nil })
	for pattern := range s.PatternProperties {
		if _, unknown := pattern.(unchecked); unknown {
			s.PatternProperties, s.AdditionalProperties = nil, nil
		}
	}
	// Where fitting a subschema can make a value fail, a pattern that is taken
	// to match anything would refuse good values.
	guesses := func(roots ...*jsonschema.Schema) (found bool) {
		walk(&jsonschema.Schema{AllOf: roots}, subschemas, func(s *jsonschema.Schema) {
			_, unknown := s.Pattern.(unchecked)
			found = found || unknown
		})
		return found
	}
	if s.Not != nil && guesses(s.Not) {
		s.Not = nil
	}
	if s.If != nil && guesses(s.If) {
		s.If = nil
	}
	// Servers that generate oneOf from a union take the first alternative that fits.
	if s.AnyOf == nil {
		s.AnyOf, s.OneOf = s.OneOf, nil
	}
}

func compile(doc any, configure func(*jsonschema.Compiler)) (root *jsonschema.Schema, err error) {
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{}) // no scheme at all: a $ref is never fetched
	configure(c)
	if err = c.AddResource("tool:///schema", doc); err == nil {
		root, err = c.Compile("tool:///schema")
	}
	if err != nil { // the last line names the place
		lines := strings.Split(err.Error(), "\n")
		return nil, errors.New(strings.TrimLeft(lines[len(lines)-1], " -"))
	}
	return root, nil
}

func build(text mcp.Raw, compile func() (*jsonschema.Schema, error)) (*Schema, error) {
	root, err := compile()
	if err != nil {
		return nil, err
	}
	s := &Schema{root: root, reader: sync.OnceValue(func() *reader { return newReader([]*jsonschema.Schema{root}) })}
	s.anyObject = !slices.ContainsFunc(mcp.AsObject(text), func(m mcp.Member) bool {
		return (m.Name != "type" || string(m.Value) != `"object"`) && m.Name != "$schema" && (m.Name != "properties" || string(m.Value) != "{}")
	})
	refers, nodes := false, 0
	walk(root, subschemas, func(sub *jsonschema.Schema) {
		nodes++
		refers = refers || sub.Ref != nil || sub.RecursiveRef != nil || sub.DynamicRef != nil
		s.readsText = s.readsText || sub.Pattern != nil || sub.MinLength != nil || sub.MaxLength != nil || sub.Format != nil ||
			sub.UniqueItems || sub.Const != nil || sub.Enum != nil || sub.DynamicRef != nil
	})
	if refers || nodes > 200 {
		s.metered = &sync.Pool{New: func() any {
			root, _ := compile() // it did compile
			return newMeter(root)
		}}
	}
	return s, nil
}

// newMeter counts steps in the one hook that the validator calls for a
// subschema before it follows any reference.
func newMeter(root *jsonschema.Schema) *meter {
	m := &meter{root: root}
	walk(root, subschemas, func(s *jsonschema.Schema) {
		own := s.Format
		if own == nil {
			own = &jsonschema.Format{Validate: func(any) error { return nil }}
		}
		s.Format = &jsonschema.Format{Name: own.Name, Validate: func(v any) error {
			if m.left--; m.left < 0 {
				panic(errCostly)
			}
			return own.Validate(v)
		}}
	})
	return m
}

// Check returns nil if the object fits, and otherwise what a model needs to mend it.
func (s *Schema) Check(object mcp.Raw) error {
	if s.anyObject && object.Kind() == '{' {
		return nil
	}
	decode := mcp.Sketch
	if s.readsText {
		decode = mcp.Decode
	}
	v, err := decode(object)
	if err != nil {
		return err
	}
	return s.CheckDecoded(v, len(object))
}

// CheckDecoded is Check for what mcp.Decode made of so many bytes.
func (s *Schema) CheckDecoded(v any, size int) (err error) {
	defer func() {
		if stop := recover(); stop == any(errCostly) {
			err = errCostly
		} else if stop != nil {
			panic(stop)
		}
	}()
	if s.metered == nil {
		return describe(s.root.Validate(v))
	}
	m := s.metered.Get().(*meter)
	defer s.metered.Put(m)
	m.left = 50_000 + min(4*size, 8_000_000)
	return describe(m.root.Validate(v))
}

var unicodeEscape = regexp.MustCompile(`\\\\|\\u([0-9A-Fa-f]{4})`)

// ecmaRegexp reads the part of JavaScript's syntax that RE2 can run.
func ecmaRegexp(pattern string) (jsonschema.Regexp, error) {
	pattern = unicodeEscape.ReplaceAllStringFunc(pattern, func(escape string) string {
		if escape == `\\` {
			return escape
		}
		return `\x{` + escape[2:] + `}`
	})
	cost := expr.PatternCost(pattern)
	if cost > maxPatternCost {
		return nil, errors.New("the pattern is too large")
	}
	re, err := regexp.Compile(pattern)
	return bounded{re, maxMatchCost / max(1, cost)}, err
}

const maxPatternCost, maxMatchCost = 5000, 100 << 20

// bounded stops a check at a text that its pattern could take seconds over.
type bounded struct {
	*regexp.Regexp
	longest int
}

func (b bounded) MatchString(s string) bool {
	if len(s) > b.longest {
		panic(errCostly)
	}
	return b.Regexp.MatchString(s)
}

// unchecked stands for a pattern that RE2 cannot run, such as one with look-ahead.
type unchecked string

func (unchecked) MatchString(string) bool { return true }
func (u unchecked) String() string        { return string(u) }

func lenientRegexp(pattern string) (jsonschema.Regexp, error) {
	if re, err := ecmaRegexp(pattern); err == nil {
		return published{re}, nil
	}
	return unchecked(pattern), nil
}

// published leaves text beyond ASCII to the server wherever the pattern has a
// class such as \w, which in Python covers every script and in RE2 does not.
type published struct{ jsonschema.Regexp }

var shorthand = regexp.MustCompile(`\\[wdsb]`)

func (p published) MatchString(s string) bool {
	return len(s) > p.Regexp.(bounded).longest || p.Regexp.MatchString(s) || strings.ContainsFunc(s, func(r rune) bool { return r > '~' }) && shorthand.MatchString(p.String())
}
