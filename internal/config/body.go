package config

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agext/levenshtein"
	"github.com/dustin/go-humanize"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"gatehouse/internal/expr"
)

// body reads one HCL body. It notes the names that were asked for, so that
// finish can refuse the others and suggest the nearest.
type body struct {
	*hclsyntax.Body
	*loading
	at         hcl.Range // the block's header
	label      string
	attributes []string
	blockTypes []string
}

func (b *body) report(severity hcl.DiagnosticSeverity, at hcl.Range, summary, format string, args ...any) {
	*b.diags = append(*b.diags, &hcl.Diagnostic{Severity: severity, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at})
}

func (b *body) fail(at hcl.Range, summary, format string, args ...any) {
	b.report(hcl.DiagError, at, summary, format, args...)
}

func (b *body) invalid(name, format string, args ...any) {
	b.fail(b.place(name), "Invalid "+name, format, args...)
}

// place is where the attribute stands, or else the block's header.
func (b *body) place(name string) hcl.Range {
	if a := b.Attributes[name]; a != nil {
		return a.Expr.Range()
	}
	return b.at
}

func (b *body) has(name string) bool { return b.Attributes[name] != nil }

// get decodes an attribute into target, and reports whether it did.
func (b *body) get(name string, target any) bool {
	b.attributes = append(b.attributes, name)
	if !b.has(name) {
		return false
	}
	syntax := b.Attributes[name].Expr
	if !b.isPlain(syntax) {
		return false
	}
	if v, diags := syntax.Value(b.context); diags.HasErrors() {
		if variables := slices.DeleteFunc(syntax.Variables(), b.knows); len(variables) > 0 {
			b.fail(variables[0].SourceRange(), "Unknown name", `Put text in quotes, or read the environment with env(%q).`, variables[0].RootName())
			return false
		}
		*b.diags = append(*b.diags, diags...)
		return false
	} else if v.IsNull() {
		b.invalid(name, "It cannot be null. Give it a value, or remove the line.")
		return false
	}
	diags := gohcl.DecodeExpression(syntax, b.context, target)
	if _, isList := target.(*[]string); isList && diags.HasErrors() {
		diags[0].Detail += `. Write a list as ["one", "two"].`
	}
	*b.diags = append(*b.diags, diags...)
	return !diags.HasErrors()
}

func (b *body) knows(variable hcl.Traversal) bool {
	_, known := b.context.Variables[variable.RootName()]
	return known
}

// oneOrMore reads a text or a list of them.
func (b *body) oneOrMore(name string, target *[]string) {
	if a := b.Attributes[name]; a != nil {
		if !b.isPlain(a.Expr) {
			b.attributes = append(b.attributes, name)
			return
		}
		if v, _ := a.Expr.Value(b.context); v.Type().IsPrimitiveType() {
			*target = []string{""}
			b.get(name, &(*target)[0])
			return
		}
	}
	var list []string
	if b.get(name, &list) {
		if *target = list; len(list) == 0 {
			b.invalid(name, "The list is empty.")
		}
	}
}

// folder is where the file that holds the block is.
func (b *body) folder() string { return filepath.Dir(b.at.Filename) }

func (b *body) choice(name string, options ...string) (value string) {
	if b.get(name, &value) && !slices.Contains(options, value) {
		b.invalid(name, "It must be one of: %s.%s", strings.Join(options, ", "), suggest(value, options))
	}
	return value
}

// object reads an attribute that holds any JSON object. It returns nil if there is none.
func (b *body) object(name string) map[string]any {
	e := b.expression(name, expr.Scope{}, expr.Object)
	if e == nil || !b.isPlain(b.Attributes[name].Expr) {
		return nil
	}
	v, err := e.Value(nil)
	if err != nil {
		b.invalid(name, "%s.", err)
		return nil
	}
	return v.(map[string]any)
}

func (b *body) duration(name string, fallback time.Duration) time.Duration {
	return b.span(name, fallback, time.Nanosecond)
}

func (b *body) span(name string, fallback, least time.Duration) time.Duration {
	var text string
	if !b.get(name, &text) {
		return fallback
	}
	d, err := expr.ParseDuration(text)
	if err != nil || d < least {
		b.invalid(name, `It must be a positive duration with a unit, such as "500ms", "30s" or "5m".`)
	}
	return d
}

func (b *body) size(name string, target *int) {
	var text string
	if b.get(name, &text) {
		n, err := humanize.ParseBytes(text)
		if err != nil || n < 1024 || n > math.MaxInt64/2 || strings.Contains(text, ",") {
			b.invalid(name, `It must be a size of at least 1 KiB, such as "16MiB".`)
		}
		*target = int(n)
	}
}

func (b *body) count(name string, target *int, most int) {
	if b.get(name, target) && (*target < 1 || *target > most) {
		b.invalid(name, "It must be between 1 and %d.", most)
	}
}

// path reads a path that is relative to the file that holds it.
func (b *body) path(name string) string {
	var p string
	if !b.get(name, &p) {
		return ""
	}
	return b.resolve(name, p)
}

func (b *body) resolve(name, p string) string {
	if rest, ok := strings.CutPrefix(p, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			b.invalid(name, "%s.", err)
		}
		return filepath.Join(home, rest)
	}
	if filepath.IsAbs(p) {
		return p
	}
	return filepath.Join(filepath.Dir(b.place(name).Filename), p)
}

// blocks decodes each block of a type that takes one label.
func (b *body) blocks(blockType string, decode func(*body)) { b.eachBlock(blockType, 1, decode) }

// uniqueBlocks is blocks for a type whose labels must differ.
func (b *body) uniqueBlocks(blockType string, decode func(*body)) {
	b.eachBlock(blockType, 1, once(blockType, decode))
}

// block decodes the block of a type that takes no label and appears once.
func (b *body) block(blockType string, decode func(*body)) {
	b.eachBlock(blockType, 0, once(blockType, decode))
}

// hopeless reports that a document has so many mistakes that looking for more would only cost time.
func (b *body) hopeless() bool {
	if b.untrusted && len(*b.diags) > 200 && !b.diags.HasErrors() {
		b.fail(b.at, "Too many warnings", "Mend some of them first. The first is: %s", (*b.diags)[0])
	}
	return b.untrusted && len(*b.diags) > 200
}

func once(blockType string, decode func(*body)) func(*body) {
	seen := map[string]hcl.Range{}
	return func(b *body) {
		if first, ok := seen[b.label]; ok {
			b.fail(b.at, "Duplicate "+blockType, "It is already defined in %s on line %d.", first.Filename, first.Start.Line)
		}
		seen[b.label] = b.at
		decode(b)
	}
}

func (b *body) eachBlock(blockType string, labels int, decode func(*body)) {
	b.blockTypes = append(b.blockTypes, blockType)
	for _, block := range b.Blocks {
		if block.Type != blockType || b.hopeless() {
			continue
		}
		if len(block.Labels) != labels || slices.Contains(block.Labels, "") {
			b.fail(block.DefRange(), "Invalid "+blockType+" block", "Write it as: %s%s { … }", blockType, strings.Repeat(` "NAME"`, labels))
			continue
		}
		inner := &body{Body: block.Body, loading: b.loading, at: block.DefRange(), label: strings.Join(block.Labels, "")}
		decode(inner)
		inner.finish()
	}
}

// finish refuses whatever nothing asked for.
func (b *body) finish() {
	known := slices.Concat(b.attributes, b.blockTypes)
	hint := func(name string) string {
		if len(known) == 0 {
			return " This block takes no settings."
		}
		return cmp.Or(suggest(name, known), " The keys here are: "+strings.Join(known, ", ")+".")
	}
	for name, a := range b.Attributes {
		switch {
		case slices.Contains(b.blockTypes, name):
			b.fail(a.NameRange, "Expected a block", "Write %s as a block, with braces and no equals sign.", name)
		case !slices.Contains(b.attributes, name):
			b.fail(a.NameRange, "Unknown key", "There is no key %q here.%s", name, hint(name))
		}
	}
	for _, block := range b.Blocks {
		switch {
		case slices.Contains(b.attributes, block.Type):
			b.fail(block.TypeRange, "Expected a value", "Write it with an equals sign: %s = …", block.Type)
		case !slices.Contains(b.blockTypes, block.Type):
			b.fail(block.TypeRange, "Unknown block", "There is no block %q here.%s", block.Type, hint(block.Type))
		}
	}
}

// suggest returns a sentence that names the nearest option, if any is near.
func suggest(name string, options []string) string {
	if len(name) > 64 || len(options) > 500 { // too costly for a hint
		return ""
	}
	best, bestDistance := "", len(name)/2+1
	for _, option := range options {
		if len(option) > 128 {
			continue
		}
		if d := levenshtein.Distance(strings.ToLower(name), strings.ToLower(option), nil); d < bestDistance {
			best, bestDistance = option, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" Did you mean %q?", best)
}
