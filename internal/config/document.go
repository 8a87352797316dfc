package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"gatehouse/internal/expr"
)

// Bounds on a tenant's document, whose author is not trusted with the gateway's time or memory.
const (
	MaxDocument       = 512 << 10
	maxNesting        = 48
	maxOperators      = 500 // on one line of logic
	maxOwnServers     = 100
	maxOwnEndpoints   = 8
	maxOwnPatterns    = 16
	maxOwnLimits      = 50
	maxItems          = 1000 // of one list or object, which HCL converts in quadratic time
	maxPatternProgram = 300
	leastHeartbeat    = 5 * time.Second
)

// DocumentName stands where messages and audit records name a file.
const DocumentName = "document"

// With returns the tenant's config with its own document added. The document
// reads only the given secrets, and can change nothing that the operator wrote.
func (c *Config) With(document string, secrets map[string]string) (*Config, error) {
	if len(document) > MaxDocument {
		return nil, fmt.Errorf("the document is larger than %d KiB", MaxDocument>>10)
	}
	src := Source{Files: []File{{DocumentName, Normalize(document)}}}
	if diags := checkShape(src.Files[0]); diags != nil {
		return nil, explain(src, diags)
	}
	top, err := parse(src)
	if err != nil {
		return nil, err
	}
	top.untrusted, top.held.blind, top.secrets = true, true, secrets
	delete(top.context.Functions, "env")
	next := *c
	next.Servers, next.Users, next.Guards, next.Quotas = slices.Clone(c.Servers), slices.Clone(c.Users), slices.Clone(c.Guards), slices.Clone(c.Quotas)
	next.Patterns, next.Credentials, next.Roles, next.users = slices.Clone(c.Patterns), slices.Clone(c.Credentials), maps.Clone(c.Roles), maps.Clone(c.users)
	next.Tests, next.Warnings = slices.Clone(c.Tests), nil
	next.decodeContent(top)
	if len(next.Servers)-len(c.Servers) > maxOwnServers || len(next.Patterns)-len(c.Patterns) > maxOwnPatterns || len(next.Quotas)-len(c.Quotas) > maxOwnLimits {
		top.fail(top.Range(), "Too many blocks", "A document may have %d servers, %d patterns and %d limits.", maxOwnServers, maxOwnPatterns, maxOwnLimits)
	}
	return &next, next.conclude(top, src)
}

// checkShape bounds what the parser and HCL's evaluator, which both recurse, will meet.
func checkShape(f File) hcl.Diagnostics {
	tokens, _ := hclsyntax.LexConfig([]byte(f.Text), f.Path, hcl.InitialPos) // the parser reports the same mistakes
	operators, total := []int{0}, 0                                          // for each open bracket
	for _, t := range tokens {
		last := len(operators) - 1
		switch t.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			operators[last]++
			operators, total = append(operators, 0), total+1
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			if last > 0 {
				operators, total = operators[:last], total-operators[last]
			}
		case hclsyntax.TokenComma, hclsyntax.TokenEqual:
			total, operators[last] = total-operators[last], 0
		case hclsyntax.TokenIdent:
			if last == 0 || operators[last] == 1 { // a block's header, which follows the last block's brace
				total, operators[last] = total-operators[last], 0
			}
		case hclsyntax.TokenTemplateControl:
			return tooMuch(t.Range, "A document has no template directives.")
		case hclsyntax.TokenNumberLit:
			if _, exponent, _ := strings.Cut(strings.ToLower(string(t.Bytes)), "e"); len(t.Bytes) > 100 || len(strings.TrimLeft(exponent, "+-")) > 2 {
				return tooMuch(t.Range, "The number is out of range.")
			}
		case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit, hclsyntax.TokenOQuote, hclsyntax.TokenCQuote, hclsyntax.TokenNewline, hclsyntax.TokenComment:
		default:
			operators[last]++
			total++
		}
		if len(operators) > maxNesting || total > maxOperators {
			return tooMuch(t.Range, "This is nested too deeply, or is too long an expression.")
		}
	}
	return nil
}

func tooMuch(at hcl.Range, why string) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Too complex", Detail: why, Subject: &at}}
}

// isPlain reports whether a setting may be evaluated. In a document, one that
// is worked out at load has no loops and no arithmetic.
func (b *body) isPlain(syntax hclsyntax.Expression) (plain bool) {
	if !b.untrusted {
		return true
	}
	plain = true
	_ = hclsyntax.VisitAll(syntax, func(n hclsyntax.Node) hcl.Diagnostics {
		switch n := n.(type) {
		case *hclsyntax.ForExpr, *hclsyntax.SplatExpr, *hclsyntax.BinaryOpExpr:
			plain = false
		case *hclsyntax.TupleConsExpr:
			plain = plain && len(n.Exprs) <= maxItems
		case *hclsyntax.ObjectConsExpr:
			plain = plain && len(n.Items) <= maxItems
		}
		return nil
	})
	if !plain {
		b.fail(syntax.Range(), "Too complex", "In a document, only conditions may have loops and operators, and a list or object has at most %d items.", maxItems)
	}
	return plain
}

// operatorOnly refuses the named keys and blocks in a document, and reports whether this is not one.
func (b *body) operatorOnly(names ...string) bool {
	if !b.untrusted {
		return true
	}
	const why = "Only the gateway's operator can set %s. A document has remote servers, roles, users, guards, limits, patterns and tests."
	for _, name := range names {
		if a := b.Attributes[name]; a != nil {
			b.fail(a.NameRange, "Not for a document", why, name)
			delete(b.Attributes, name)
		}
	}
	b.Blocks = slices.DeleteFunc(b.Blocks, func(block *hclsyntax.Block) bool {
		if slices.Contains(names, block.Type) {
			b.fail(block.DefRange(), "Not for a document", why, block.Type)
		}
		return slices.Contains(names, block.Type)
	})
	return false
}

// isNew refuses a block whose name the operator has used, or has lent.
func (b *body) isNew(taken bool) {
	if taken {
		b.fail(b.at, "Name taken", "This tenant has something of that name already.")
	}
}

// checkCost refuses, in a document, a pattern that is slow on long text.
func (b *body) checkCost(name, pattern string) {
	if b.untrusted && expr.PatternCost(pattern) > maxPatternProgram {
		b.invalid(name, "It is too large for a document. Repeat less, or split it.")
	}
}

// Normalize gives a text the line ends that the parser knows, and no byte order mark.
func Normalize(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.TrimPrefix(text, "\uFEFF"), "\r\n", "\n"), "\r", "\n")
}
