package rest_test

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gatehouse/internal/mcp"
)

var pieces = []string{
	"a", "Z", "7", "é", "世", "😀", ".", "..", "/", `\`, "%", "%2F", "%2e", "%25", "?", "#", "&", "=", ";", ",", "|", "+", " ",
	"[", "]", "{p}", `"`, "'", ":", "@", "\r\n", "\x00", "\t", "\x7f", "&q=1", "; c=1",
}

// seen is all that a server can tell about a request.
type seen struct {
	Path                 []string
	Query, Cookies, Form url.Values
	Header               http.Header
}

func see(t *testing.T, a *arrival) seen {
	s := seen{Path: strings.Split(a.URL.Path, "/"), Cookies: url.Values{}, Header: a.Header} // the path of a server that decodes %2F
	var errs [2]error
	s.Query, errs[0] = url.ParseQuery(a.URL.RawQuery)
	s.Form, errs[1] = url.ParseQuery(a.body)
	equal(t, errs, [2]error{})
	s.Query["list"] = strings.Split(s.Query.Get("list"), ",")
	for _, c := range a.Cookies() {
		value, _ := url.PathUnescape(c.Value)
		s.Cookies.Add(c.Name, value)
	}
	s.Header.Del("Cookie")
	s.Header.Del("Content-Length")
	return s
}

func TestAnyValueArrivesAsItselfOrIsRefused(t *testing.T) {
	r := newRig(t, posting("/a/{p}/z", `parameters: [{name: q, in: query}, {name: each, in: query}, {name: list, in: query, explode: false}, `+
		`{name: deep, in: query, style: deepObject}, {name: h, in: header}, {name: c, in: cookie}, {name: d, in: cookie}], `+
		`requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {f: {}, g: {}}}}}}`))
	plain := map[string]any{"p": "1", "q": "2", "each": []string{"3"}, "list": []string{"4"}, "h": "5", "c": "6", "d": "7", "f": "8", "g": "9"}
	before := r.sent(string(mcp.Marshal(plain)))
	random := rand.New(rand.NewPCG(1, 2))
	// Each returns the argument that holds the text, and notes what the server should then see.
	places := map[string]func(text string, want *seen) any{
		"p":    func(text string, want *seen) any { want.Path[3] = text; return text },
		"q":    func(text string, want *seen) any { want.Query.Set("q", text); return text },
		"each": func(text string, want *seen) any { want.Query.Add("each", text); return want.Query["each"] },
		"list": func(text string, want *seen) any { want.Query.Add("list", text); return want.Query["list"] },
		"h":    func(text string, want *seen) any { want.Header.Set("h", text); return text },
		"c":    func(text string, want *seen) any { want.Cookies.Set("c", text); return text },
		"f":    func(text string, want *seen) any { want.Form.Set("f", text); return text },
		"deep": func(text string, want *seen) any {
			want.Query.Set("deep["+text+"]", text)
			return map[string]string{text: text}
		},
	}
	const rounds = 400
	for _, name := range slices.Sorted(maps.Keys(places)) {
		sent := 0
		for range rounds {
			var text strings.Builder
			for range random.IntN(5) {
				text.WriteString(pieces[random.IntN(len(pieces))])
			}
			arguments, want := maps.Clone(plain), see(t, &arrival{before.Clone(t.Context()), before.body})
			arguments[name] = places[name](text.String(), &want)
			result, got, err := r.call("op", string(mcp.Marshal(arguments)))
			if err != nil || (got == nil) != result.Bool("isError") {
				t.Fatalf("%s = %q: %s %v", name, &text, result.JSON(), err)
			}
			if got == nil {
				continue
			}
			sent++
			if s := see(t, got); !reflect.DeepEqual(s, want) {
				t.Fatalf("%s = %q:\n got %q\nwant %q", name, &text, s, want)
			}
		}
		if mayRefuse := slices.Contains([]string{"p", "list", "deep", "h"}, name); sent < rounds/3 || !mayRefuse && sent < rounds {
			t.Errorf("only %d of %d values of %s were sent", sent, rounds, name)
		}
	}
}
