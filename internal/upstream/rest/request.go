package rest

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"gatehouse/internal/mcp"
)

// maxParameter bounds one argument outside the body. Servers take far less, and
// writing one can multiply its size.
const maxParameter = 64 << 10

type request struct {
	url    *url.URL
	header http.Header
	body   []byte
}

// request builds what a call sends. An error is a mistake in the arguments,
// worded for the model.
func (t *toolset) request(op *operation, arguments mcp.Raw) (*request, error) {
	given, err := op.check(arguments)
	if err != nil {
		return nil, err
	}
	r := &request{header: http.Header{"Accept": {op.accept}}}
	inPath := map[string]string{}
	query, cookies := []string{t.base.RawQuery}, []string{}
	for _, p := range op.parameters {
		v := given.Get(p.argument)
		if v == nil || isNull(v) && !p.required {
			continue
		}
		var pairs []pair
		switch {
		case len(v) > maxParameter:
			err = fmt.Errorf("is larger than the limit of %d KiB", maxParameter>>10)
		case p.in == "path":
			inPath[p.name], err = p.inPath(v)
		case p.in == "header":
			err = p.inHeader(v, r.header)
		case p.in == "query":
			pairs, err = p.ownPairs(v, op.taken)
			query = append(query, p.write(pairs, true, "&", escape))
		default:
			pairs, err = p.ownPairs(v, op.taken)
			cookies = append(cookies, p.write(pairs, true, "; ", escape))
		}
		if err != nil {
			return nil, fmt.Errorf("%q %w", p.argument, err)
		}
	}
	if cookie := joinPresent(cookies, "; "); cookie != "" {
		r.header.Set("Cookie", cookie)
	}
	if r.url, err = t.locate(op, inPath); err != nil {
		return nil, err
	}
	r.url.RawQuery = joinPresent(query, "&")
	if op.body != nil {
		err = op.body.write(r, given)
	}
	return r, err
}

// check does not rely on the gateway's validation, which the config can loosen.
func (op *operation) check(arguments mcp.Raw) (mcp.Object, error) {
	if arguments != nil && !isNull(arguments) {
		if err := mcp.CheckArguments(arguments, maxDepth); err != nil {
			return nil, err
		}
	}
	given := mcp.AsObject(arguments)
	for _, m := range given {
		if !op.arguments[m.Name] {
			return nil, fmt.Errorf("there is no argument %.100q; the arguments are %.100q", m.Name, slices.Sorted(maps.Keys(op.arguments)))
		}
	}
	for _, name := range op.required {
		if given.Get(name) == nil {
			return nil, fmt.Errorf("%q is required", name)
		}
	}
	return given, nil
}

func (t *toolset) locate(op *operation, inPath map[string]string) (_ *url.URL, err error) {
	path := op.path.fill(inPath)
	if len(inPath) > 0 {
		for segment := range strings.SplitSeq(path, "/") { // a literal and a value may be harmful only together
			if segment != "" && checkSegment(strings.TrimPrefix(segment, ";")) != nil {
				return nil, fmt.Errorf("the arguments make the segment %.100q, which would change the path", segment)
			}
		}
		if err := checkRoute(path, op.route, t.routes[op.method]); err != nil {
			return nil, err
		}
	}
	u := &url.URL{Scheme: t.base.Scheme, User: t.base.User, Host: t.base.Host, RawPath: strings.TrimSuffix(t.base.EscapedPath(), "/") + path}
	u.Path, err = url.PathUnescape(u.RawPath)
	return u, err
}

// inHeader refuses what it cannot send as it is, since headers have no escapes.
func (p *parameter) inHeader(v mcp.Raw, header http.Header) error {
	pairs, err := p.ownPairs(v, nil)
	if len(pairs) == 0 || err != nil {
		return err
	}
	intact := true
	text := p.write(pairs, p.explode && !p.asJSON && v.Kind() == '{', ",", func(text string) string {
		intact = intact && text == strings.TrimSpace(text) && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
		return text
	})
	if !intact {
		return errors.New("must be printable ASCII with no space at either end, since it is sent as a header")
	}
	header.Set(p.name, text)
	return nil
}

func joinPresent(parts []string, separator string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
