package lint

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"gatehouse/internal/mcp"
)

const (
	maxDepth = 128

	nonJoiner  = '\u200C'
	joiner     = '\u200D'
	textStyle  = '\uFE0E'
	emojiStyle = '\uFE0F'
	keycap     = '\u20E3'
	tagBase    = 0xE0000 // plus ASCII gives a tag character, which shows as nothing
)

// regionFlags are the only emoji that are written with tag characters.
var regionFlags = strings.NewReplacer(flag("gbeng"), "", flag("gbsct"), "", flag("gbwls"), "")

func flag(region string) string {
	return "🏴" + strings.Map(func(r rune) rune { return tagBase + r }, region+"\x7F")
}

// hidden looks at every name and string of a definition, since a model reads them all.
func hidden(definition mcp.Raw) string {
	var h hiding
	_ = mcp.Walk(definition, maxDepth, func(c *mcp.Cursor) { h.value(c, nil) }) // what was read before a mistake still counts
	if h.count == 0 {
		return ""
	}
	var codes []string
	for _, r := range h.kinds {
		codes = append(codes, fmt.Sprintf("%U", r))
	}
	message := fmt.Sprintf("A model reads characters here that a person does not see: %d in all (%s), the first in %.120q.", h.count, list(codes), h.first)
	if h.spelled != nil {
		message += fmt.Sprintf(" They spell %.200q.", h.spelled)
	}
	return message
}

type hiding struct {
	count   int
	kinds   []rune
	first   string // where
	spelled []byte // by tag characters
}

func (h *hiding) value(c *mcp.Cursor, path []string) {
	switch c.Kind() {
	case '{':
		c.Members(func(name []byte) {
			inner := append(path, string(name)) //nolint:gocritic // a stack: siblings take turns at its top
			h.text(string(name), inner)
			h.value(c, inner)
		})
	case '[':
		c.Elements(func() { h.value(c, path) })
	default:
		h.text(mcp.Unquote(c.Value()), path)
	}
}

func (h *hiding) text(text string, path []string) {
	if !strings.ContainsFunc(text, isInvisible) {
		return
	}
	runes := []rune(" " + regionFlags.Replace(text) + " ")
	for i, r := range runes {
		if !isInvisible(r) || isSpelling(runes[i-1], r, runes[i+1]) {
			continue
		}
		if h.count++; h.count == 1 {
			h.first = strings.Join(path, ".")
		}
		if !slices.Contains(h.kinds, r) && len(h.kinds) < 256 {
			h.kinds = append(h.kinds, r)
		}
		if r >= tagBase+' ' && r <= tagBase+'~' {
			h.spelled = append(h.spelled, byte(r-tagBase))
		}
	}
}

func isInvisible(r rune) bool {
	if r < 0x7F {
		return r < ' ' && r != '\n' && r != '\r' && r != '\t'
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co, unicode.Zl, unicode.Zp,
		unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// isSpelling reports whether an invisible character is part of how its
// neighbours are written: in an emoji, or in a script that joins its letters.
func isSpelling(before, r, after rune) bool {
	switch r {
	case textStyle, emojiStyle:
		return isPictograph(before) || after == keycap
	case joiner, nonJoiner:
		return r == joiner && (isPictograph(before) || before == emojiStyle) && isPictograph(after) || joinsLetters(before)
	}
	return false
}

func isPictograph(r rune) bool {
	return r > unicode.MaxASCII && unicode.IsSymbol(r) || r >= 0x1F000 && r <= 0x1FAFF || strings.ContainsRune("‼⁉ℹ〰〽", r)
}

// joinsLetters covers the scripts from Arabic to Sinhala.
func joinsLetters(r rune) bool {
	return r >= 0x0600 && r <= 0x0DFF && unicode.In(r, unicode.L, unicode.M)
}
