package install

import (
	"errors"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
)

// tomlTable is the values under one header, or in one inline table. An array's
// elements are listed under its key, and all scalars are kept as text.
type tomlTable struct {
	name   string
	values map[string][]string
}

func (t tomlTable) get(key string) string { return strings.Join(t.values[key], " ") }

var tomlToken = regexp.MustCompile(`(?s)#[^\n]*|""".*?"""|'''.*?'''|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[\w.:+-]+|\S`)

// tomlReader reads as much of TOML as uv's index settings need.
type tomlReader struct {
	tokens []string
	tables []tomlTable
	bad    bool
}

func readTOML(text string) ([]tomlTable, error) {
	var r tomlReader
	for _, token := range tomlToken.FindAllString(strings.TrimPrefix(text, "\ufeff"), -1) {
		if token[0] != '#' {
			r.tokens = append(r.tokens, token)
		}
	}
	for table := r.open(""); len(r.tokens) > 0 && !r.bad; {
		if !r.take("[") {
			r.pair(table)
			continue
		}
		double := r.take("[")
		table = r.open(r.until("]"))
		r.bad = r.bad || double && !r.take("]")
	}
	if r.bad {
		return nil, errors.New("it is not valid TOML")
	}
	return r.tables, nil
}

func (r *tomlReader) open(name string) tomlTable {
	r.tables = append(r.tables, tomlTable{name, map[string][]string{}})
	return r.tables[len(r.tables)-1]
}

func (r *tomlReader) take(token string) bool {
	found := len(r.tokens) > 0 && r.tokens[0] == token
	if found {
		r.tokens = r.tokens[1:]
	}
	return found
}

func (r *tomlReader) scalar() (text string) {
	if len(r.tokens) == 0 || len(r.tokens[0]) == 1 && strings.ContainsAny(r.tokens[0], `[]{}=,"'`) {
		r.bad = true
		return ""
	}
	token := r.tokens[0]
	r.tokens = r.tokens[1:]
	if json.Unmarshal([]byte(token), &text) != nil {
		text = strings.TrimSpace(strings.Trim(token, `"'`))
	}
	return text
}

// until reads a key, which may be dotted and quoted.
func (r *tomlReader) until(end string) (key string) {
	for !r.bad && !r.take(end) {
		key += r.scalar()
	}
	return key
}

func (r *tomlReader) pair(table tomlTable) { r.value(table, r.until("=")) }

func (r *tomlReader) value(table tomlTable, key string) {
	switch {
	case r.take("["):
		for !r.bad && !r.take("]") {
			r.value(table, key)
			r.take(",")
		}
	case r.take("{"):
		for inline := r.open(strings.TrimPrefix(table.name+"."+key, ".")); !r.bad && !r.take("}"); r.take(",") {
			r.pair(inline)
		}
	default:
		table.values[key] = append(table.values[key], r.scalar())
	}
}
