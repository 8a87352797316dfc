package rest

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

const (
	maxPath    = 2048
	maxEscapes = 4 // one inside another
)

// template is a path whose names stand between its literals.
type template struct {
	literals []string // escaped, and one more than the names
	names    []string
}

func newTemplate(path string) (t template, _ error) {
	if len(path) > maxPath || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") ||
		strings.ContainsAny(path, `?#\`) || strings.ContainsFunc(path, unicode.IsControl) {
		return t, errors.New(`its path must start with one "/", and have no query, fragment or backslash`)
	}
	for segment := range strings.SplitSeq(path, "/") {
		if segment != "" && checkSegment(segment) != nil {
			return t, fmt.Errorf("its path has the segment %.100q, which could lead out of the API", segment)
		}
	}
	for more := true; more; {
		var literal, name string
		literal, path, more = strings.Cut(path, "{")
		plain, err := url.PathUnescape(literal)
		if err != nil {
			return t, errors.New(`its path has a stray "%"`)
		}
		t.literals = append(t.literals, (&url.URL{Path: plain, RawPath: literal}).EscapedPath())
		if more {
			var closed bool
			if name, path, closed = strings.Cut(path, "}"); !closed || name == "" || strings.ContainsAny(name, "{/") {
				return t, errors.New("its path has a stray brace")
			}
			t.names = append(t.names, name)
		}
	}
	return t, nil
}

// fill returns the escaped path.
func (t template) fill(escaped map[string]string) string {
	var path strings.Builder
	for i, name := range t.names {
		path.WriteString(t.literals[i] + escaped[name])
	}
	return path.String() + t.literals[len(t.names)]
}

// checkSegment refuses text that could end a segment or stand for another.
// Escaping is not enough: proxies and frameworks unescape a path before they
// route it, some of them twice, and some drop what follows a semicolon.
func checkSegment(text string) error {
	for range maxEscapes {
		name, _, _ := strings.Cut(text, ";")
		if strings.Trim(name, ". ") == "" {
			return errors.New("cannot be empty or only dots, since it is part of the path")
		}
		if strings.ContainsAny(text, `/\`) || strings.ContainsFunc(text, unicode.IsControl) {
			return errors.New("cannot hold a slash, a backslash or a control character, even an escaped one, since it is part of the path")
		}
		plain := unescapeLoosely(text)
		if plain == text {
			return nil
		}
		text = plain
	}
	return errors.New("is escaped too many times over")
}

// unescapeLoosely passes over a stray "%", as lenient servers do.
func unescapeLoosely(text string) string {
	var plain strings.Builder
	plain.Grow(len(text))
	for i := 0; i < len(text); i++ {
		b := text[i]
		if b == '%' && i+2 < len(text) {
			if n, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				b, i = byte(n), i+2
			}
		}
		plain.WriteByte(b)
	}
	return plain.String()
}

// inPath returns a value as it stands in the path.
func (p *parameter) inPath(v mcp.Raw) (string, error) {
	pairs, err := p.pairs(v)
	if err != nil {
		return "", err
	}
	named := p.style == "matrix" || p.explode && !p.asJSON && v.Kind() == '{'
	separator := p.delimiter()
	if err := checkSegment(p.write(pairs, named, separator, verbatim)); err != nil {
		return "", err
	}
	if len(pairs) == 1 && len(pairs[0].values) == 1 { // a name before it must not excuse the value
		if err := checkSegment(pairs[0].values[0]); err != nil {
			return "", err
		}
	}
	return map[string]string{"label": ".", "matrix": ";"}[p.style] + p.write(pairs, named, separator, escape), nil
}

func verbatim(text string) string { return text }

// route is a path as a router sees it, in lower case, with "*" for each name.
type route struct {
	path     string
	segments []config.Pattern
}

func newRoute(path string) route {
	r := route{path: path}
	for segment := range strings.SplitSeq(strings.ToLower(strings.Trim(path[:min(len(path), maxPath)], "/")), "/") {
		pieces := strings.Split(segment, "{")
		for i := 1; i < len(pieces); i++ {
			_, pieces[i], _ = strings.Cut(pieces[i], "}")
		}
		r.segments = append(r.segments, config.Pattern(unescapeLoosely(strings.Join(pieces, "*"))))
	}
	return r
}

// checkRoute refuses a path that the API would route to another operation, as
// /users/{id} is when id is "export" and there is a /users/export. That one
// may not be chosen, or not granted.
func checkRoute(path string, own route, all []route) error {
	for range maxEscapes {
		path = unescapeLoosely(path)
	}
	segments := strings.Split(strings.ToLower(strings.Trim(path, "/")), "/")
	fits := func(p config.Pattern, segment string) bool {
		name, _, _ := strings.Cut(segment, ";")
		return p.Match(segment) || p.Match(strings.TrimSuffix(strings.TrimSpace(name), ".json")) // as Tomcat and Rails read it
	}
	exactness := func(p config.Pattern) int {
		if p.IsLiteral() {
			return maxPath
		}
		return len(p) - strings.Count(string(p), "*")
	}
	for _, r := range all {
		if slices.EqualFunc(r.segments, segments, fits) &&
			slices.CompareFunc(r.segments, own.segments, func(a, b config.Pattern) int { return exactness(a) - exactness(b) }) > 0 {
			return fmt.Errorf("the arguments make the path that of another operation, %.200s", r.path)
		}
	}
	return nil
}
