package lint

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"gatehouse/internal/mcp"
	"gatehouse/internal/search"
)

const (
	fewestWords = 3
	mostListed  = 8
)

// ownName is the tool's name without its server's prefix.
func (t Tool) ownName() string { return strings.TrimPrefix(t.Name, t.Server+"__") }

func thin(t Tool, description string) string {
	const remedy = " Say what the tool does, what it returns and when to use it."
	if strings.TrimSpace(description) == "" {
		return "It has no description." + remedy
	}
	if wordCount(description) < fewestWords {
		return fmt.Sprintf("Its description is only %.80q.", description) + remedy
	}
	said := search.Tokenize(t.Name + " a an the all of for to this tool")
	if !slices.ContainsFunc(search.Tokenize(description), func(term string) bool { return !slices.Contains(said, term) }) {
		return fmt.Sprintf("Its description, %.80q, only repeats its name.", description) + remedy
	}
	return ""
}

// wordCount takes two characters for a word in the scripts that have no spaces.
func wordCount(text string) int {
	halves, inWord := 0, false
	for _, r := range text {
		switch {
		case r >= 0x0E00 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai):
			halves, inWord = halves+1, false
		case !unicode.In(r, unicode.L, unicode.N, unicode.M):
			inWord = false
		case !inWord:
			halves, inWord = halves+2, true
		}
	}
	return halves / 2
}

// undescribed looks only at the top level, where a model must decide on every parameter.
func undescribed(definition mcp.Object) string {
	var names []string
	var inProse map[string]bool
	for _, parameter := range definition.Object("inputSchema").Object("properties") {
		if explained(mcp.AsObject(parameter.Value), 4) {
			continue
		}
		if inProse == nil {
			inProse = namedIn(definition.Text("description"))
		}
		if !inProse[parameter.Name] {
			names = append(names, fmt.Sprintf("%.60q", parameter.Name))
		}
	}
	if names == nil {
		return ""
	}
	return "Nothing says what to give for " + list(names) + "."
}

// namedIn returns what a description speaks of as parameters, as docstrings do:
// identifiers, and plain words that are quoted or stand before an explanation.
func namedIn(description string) map[string]bool {
	outside := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	}
	named := map[string]bool{}
	for rest := description; rest != ""; {
		rest = strings.TrimLeftFunc(rest, outside)
		end := strings.IndexFunc(rest, outside)
		if end < 0 {
			end = len(rest)
		}
		word := rest[:end]
		rest = rest[end:]
		marked := slices.ContainsFunc(afterAName, func(mark string) bool { return strings.HasPrefix(rest, mark) })
		if marked || strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLower(r) }) {
			named[word] = true
		}
	}
	return named
}

var afterAName = []string{":", "：", "=", " (", "（", " - ", "`", "' ", `"`, "**"}

// explained reports whether a schema has a description, lists its values, or
// leaves the describing to its parts or to another schema.
func explained(schema mcp.Object, depth int) bool {
	if strings.TrimSpace(schema.Text("description")) != "" || schema.Has("enum") || schema.Has("const") || schema.Has("$ref") {
		return true
	}
	parts := slices.Concat(schema.Array("anyOf"), schema.Array("oneOf"), schema.Array("allOf"))
	if items := schema.Get("items"); items != nil {
		parts = append(parts, items)
	}
	for _, property := range schema.Object("properties") {
		parts = append(parts, property.Value)
	}
	return depth > 0 && slices.ContainsFunc(parts, func(part mcp.Raw) bool { return explained(mcp.AsObject(part), depth-1) })
}

func list(items []string) string {
	if len(items) > mostListed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:mostListed], ", "), len(items)-mostListed)
	}
	return strings.Join(items, ", ")
}
