package rest

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"gatehouse/internal/mcp"
)

// pair is a name and its values, none of them escaped yet.
type pair struct {
	name   string
	values []string // more than one if the style joins them
}

const maxNesting = 16 // of a deepObject, whose names grow with each level

// scalar returns a value as text. A number keeps its digits.
func scalar(v mcp.Raw) (string, error) {
	switch v.Kind() {
	case '"':
		return mcp.Unquote(v), nil
	case '0', 't', 'f':
		return string(v), nil
	}
	return "", errors.New("must hold only strings, numbers and booleans")
}

// delimiter is what the style puts between the values of one pair.
func (p *parameter) delimiter() string {
	switch {
	case p.style == "spaceDelimited":
		return " "
	case p.style == "pipeDelimited":
		return "|"
	case p.style == "label" && p.explode:
		return "."
	case p.style == "matrix" && p.explode:
		return ";"
	}
	return ","
}

// pairs takes a value apart. Most servers unescape a list before they split it,
// so an item that holds the delimiter is refused: it would arrive as two.
func (p *parameter) pairs(v mcp.Raw) (pairs []pair, _ error) {
	switch {
	case p.asJSON:
		return []pair{{p.name, []string{compact(v)}}}, nil
	case p.style == "deepObject":
		return appendDeep(nil, p.name, v, 0)
	case v.Kind() != '[' && v.Kind() != '{':
		text, err := scalar(v)
		return []pair{{p.name, []string{text}}}, err
	}
	items := mcp.AsObject(v)
	for _, e := range mcp.AsArray(v) {
		items = append(items, mcp.Member{Name: p.name, Value: e})
	}
	joined, keyed := pair{name: p.name}, v.Kind() == '{'
	splits := !p.explode || p.in == "path" || p.in == "header"
	for _, item := range items {
		text, err := scalar(item.Value)
		switch {
		case err != nil:
			return nil, err
		case splits && (strings.Contains(text, p.delimiter()) || keyed && strings.Contains(item.Name, p.delimiter())):
			return nil, fmt.Errorf("cannot hold %q, which separates its items", p.delimiter())
		case keyed && p.spreads() && !p.keys[item.Name]:
			return nil, fmt.Errorf("cannot have the key %.100q, which the API does not declare", item.Name)
		case keyed && p.explode && (item.Name == "" || strings.Contains(item.Name, "=")):
			return nil, errors.New(`cannot have a key that is empty or holds "="`)
		case p.explode:
			pairs = append(pairs, pair{item.Name, []string{text}})
		case keyed:
			joined.values = append(joined.values, item.Name, text)
		default:
			joined.values = append(joined.values, text)
		}
	}
	if len(joined.values) > 0 {
		pairs = append(pairs, joined)
	}
	return pairs, nil
}

// appendDeep writes name[key]=value, and nests as Rails, PHP and Stripe do.
func appendDeep(pairs []pair, name string, v mcp.Raw, depth int) (_ []pair, err error) {
	if v.Kind() != '[' && v.Kind() != '{' {
		text, err := scalar(v)
		return append(pairs, pair{name, []string{text}}), err
	}
	if depth == maxNesting || len(name) > 512 {
		return nil, errors.New("is nested too deeply, or has keys that are too long")
	}
	items := mcp.AsObject(v)
	for i, e := range mcp.AsArray(v) {
		items = append(items, mcp.Member{Name: strconv.Itoa(i), Value: e})
	}
	for _, item := range items {
		if err := checkKey(item.Name); err != nil {
			return nil, err
		}
		if pairs, err = appendDeep(pairs, name+"["+item.Name+"]", item.Value, depth+1); err != nil {
			return nil, err
		}
	}
	return pairs, nil
}

// checkKey refuses a key that a server would read as a path to somewhere else.
func checkKey(key string) error {
	if key == "" || strings.ContainsAny(key, "[]") || strings.ContainsFunc(key, unicode.IsControl) {
		return fmt.Errorf("cannot have the key %.100q: a key must not be empty, or hold brackets or control characters", key)
	}
	return nil
}

// ownPairs is pairs for a place that others share, whose names it must not take.
func (p *parameter) ownPairs(v mcp.Raw, taken map[string]*parameter) ([]pair, error) {
	pairs, err := p.pairs(v)
	if err == nil && len(pairs) == 0 && p.required { // a filter that is left out would match everything
		return nil, errors.New("cannot be empty, since it is required")
	}
	for _, pair := range pairs {
		// Both a[b] and a[b][c] write to a parameter named a[b].
		for end := len(pair.name); end > 0 && pair.name[:end] != p.name; end = strings.LastIndexByte(pair.name[:end], '[') {
			if owner, ok := taken[slot(p.in, pair.name[:end])]; ok && owner != p {
				return nil, fmt.Errorf("cannot set %.100q, which is another parameter", pair.name)
			}
		}
	}
	return pairs, err
}

// write joins pairs as the style says. Named is false where only values are written.
func (p *parameter) write(pairs []pair, named bool, separator string, escape func(string) string) string {
	delimiter := p.delimiter()
	if delimiter == " " || delimiter == "|" {
		delimiter = escape(delimiter)
	}
	var out strings.Builder
	for i, pair := range pairs {
		if i > 0 {
			out.WriteString(separator)
		}
		if named {
			out.WriteString(escape(pair.name) + "=")
		}
		for j, value := range pair.values {
			if j > 0 {
				out.WriteString(delimiter)
			}
			out.WriteString(escape(value))
		}
	}
	return out.String()
}

// escape leaves only what means nothing anywhere in a URL.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func compact(v mcp.Raw) string {
	v = v.Clone()
	_ = v.Compact() // it was parsed already
	return string(v)
}
