package rest_test

import (
	"io"
	"strings"
	"testing"

	"gatehouse/internal/upstream/rest"
)

// The style examples of the specification.
func TestStyles(t *testing.T) {
	values := [3]string{`"blue"`, `["blue","black"]`, `{"R":100,"G":200}`}
	for how, want := range map[string][3]string{
		"path":                                   {"/blue", "/blue,black", "/R,100,G,200"},
		"path, explode: true":                    {"/blue", "/blue,black", "/R=100,G=200"},
		"path, style: label":                     {"/.blue", "/.blue,black", "/.R,100,G,200"},
		"path, style: label, explode: true":      {"/.blue", "/.blue.black", "/.R=100.G=200"},
		"path, style: matrix":                    {"/;c=blue", "/;c=blue,black", "/;c=R,100,G,200"},
		"path, style: matrix, explode: true":     {"/;c=blue", "/;c=blue;c=black", "/;R=100;G=200"},
		"query":                                  {"/?c=blue", "/?c=blue&c=black", "/?R=100&G=200"},
		"query, explode: false":                  {"/?c=blue", "/?c=blue,black", "/?c=R,100,G,200"},
		"query, style: spaceDelimited":           {"/?c=blue", "/?c=blue%20black", "/?c=R%20100%20G%20200"},
		"query, style: pipeDelimited":            {"/?c=blue", "/?c=blue%7Cblack", "/?c=R%7C100%7CG%7C200"},
		"query, style: deepObject":               {"/?c=blue", "/?c%5B0%5D=blue&c%5B1%5D=black", "/?c%5BR%5D=100&c%5BG%5D=200"},
		"header":                                 {"/blue", "/blue,black", "/R,100,G,200"},
		"header, explode: true":                  {"/blue", "/blue,black", "/R=100,G=200"},
		"cookie":                                 {"/c=blue", "/c=blue; c=black", "/R=100; G=200"},
		"cookie, explode: false":                 {"/c=blue", "/c=blue,black", "/c=R,100,G,200"},
		"query, content: {application/json: {}}": {"/?c=%22blue%22", "/?c=%5B%22blue%22%2C%22black%22%5D", "/?c=%7B%22R%22%3A100%2C%22G%22%3A200%7D"},
	} {
		path := "/"
		if strings.HasPrefix(how, "path") {
			path = "/{c}"
		}
		r := newRig(t, posting(path, "parameters: [{name: c, schema: {properties: {R: {}, G: {}}}, in: "+how+"}]"))
		for i, v := range values {
			got := r.sent(`{"c":` + v + `}`)
			equal(t, got.RequestURI+got.Header.Get("c")+got.Header.Get("Cookie"), "/v1"+want[i])
		}
	}
}

func TestPathValuesCannotChangeThePath(t *testing.T) {
	r := newRig(t, posting("/users/{id}", "")+"  /users/export: {post: {}}\n  /users/{id}:erase: {post: {}}\n  /users/me: {get: {}}")
	for _, id := range []string{
		`""`, `"."`, `".."`, `"..;x"`, `";x"`, `".. "`, `"a/b"`, `"a\\b"`, `"%2e%2E"`, `"a%2Fb%"`, `"a%252fb"`, `"a\u0000"`, `[]`, `[".."]`, `{}`,
	} {
		r.refused(`{"id":`+id+`}`, "part of the path")
	}
	for _, id := range []string{"export", "Export", "%65xport", "export;a", "export.json", "7:erase"} {
		r.refused(`{"id":"`+id+`"}`, "another operation")
	}
	r.refused(`{"id":null}`, "only strings")
	r.refused(`{}`, `"id" is required`)
	r.refused(`{"id":"1","admin":true}`, `no argument "admin"`)
	equal(t, r.sent(`{"id":"me"}`).RequestURI, "/v1/users/me")
	equal(t, r.sent(`{"id":"a?b#c 100%"}`).RequestURI, "/v1/users/a%3Fb%23c%20100%25")
	equal(t, r.sent(`{"id":9007199254740993}`).RequestURI, "/v1/users/9007199254740993")
	newRig(t, posting("/{a}{b}", "")).refused(`{"a":"x%2","b":"fy"}`, "would change the path")
}

func TestValuesCannotBecomeOtherParameters(t *testing.T) {
	r := newRig(t, posting("/a", `parameters: [{name: owner, in: query}, {name: key, in: query}, {name: 'deep[owner]', in: query}, `+
		`{name: deep, in: query, style: deepObject}, {name: list, in: query, explode: false}, {name: h, in: header}, `+
		`{name: flat, in: query, schema: {properties: {a: {}, Owner: {}, key: {}}}}]`),
		func(o *rest.Options) { o.BaseURL += "?key=configured" })
	for arguments, why := range map[string]string{
		`{"key":"x"}`:                  "no argument",
		`{"flat":{"admin":1}}`:         "does not declare",
		`{"flat":{"Owner":1}}`:         "another parameter",
		`{"flat":{"key":1}}`:           "another parameter",
		`{"deep":{"owner":1}}`:         "another parameter",
		`{"deep":{"owner":{"a":1}}}`:   "another parameter",
		`{"deep":{"a][b":1}}`:          "brackets",
		`{"list":["a,b"]}`:             "separates its items",
		`{"h":"a\r\nX-Api-Key: mine"}`: "printable ASCII",
	} {
		r.refused(arguments, why)
	}
	equal(t, r.sent(`{"owner":null,"list":[],"flat":{"a":"1&owner=2"}}`).RequestURI, "/v1/a?key=configured&a=1%26owner%3D2")
}

func TestARequiredParameterCannotVanish(t *testing.T) {
	for _, in := range []string{"query", "header", "cookie"} {
		r := newRig(t, posting("/a", "parameters: [{name: ids, required: true, in: "+in+"}]"))
		r.refused(`{"ids":[]}`, "cannot be empty")
		r.refused(`{"ids":null}`, "only strings")
	}
}

func TestBodies(t *testing.T) {
	const form = `requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {a: {}, b: {}, m: {}}}, encoding: {m: {style: deepObject}}}}}`
	for _, c := range [][4]string{
		{jsonBody(`{}`), `{"body":[ 1.10, 9007199254740993, "\u00e9" ]}`, "application/json", `[ 1.10, 9007199254740993, "\u00e9" ]`},
		{jsonBody(`{properties: {a: {}, b: {}}}`), `{"b":{ "x":1e2 },"a":null}`, "application/json", `{"b":{ "x":1e2 },"a":null}`},
		{jsonBody(`{properties: {a: {}}}`), `{}`, "application/json", `{}`},
		{`requestBody: {content: {application/xml: {}, application/merge-patch+json: {}}}`, `{"body":{}}`, "application/merge-patch+json", `{}`},
		{`requestBody: {content: {text/csv: {}}}`, `{"body":"a,b\n"}`, "text/csv; charset=utf-8", "a,b\n"},
		{form, `{}`, "", ""},
		{form, `{"a":["x&b=1",2],"b":{"c":1},"m":{"k":["v"]}}`, "application/x-www-form-urlencoded", "a=x%26b%3D1&a=2&b=%7B%22c%22%3A1%7D&m%5Bk%5D%5B0%5D=v"},
	} {
		got := newRig(t, posting("/a", c[0])).sent(c[1])
		equal(t, got.Header.Get("Content-Type"), c[2])
		equal(t, got.body, c[3])
	}
}

func TestMultipart(t *testing.T) {
	r := newRig(t, posting("/a", `requestBody: {content: {multipart/form-data: {schema: {additionalProperties: true, properties: {a: {}, f: {format: binary}}}}}}`))
	got := r.sent(`{"body":{"a":"x\r\n--y","f":"text"}}`)
	got.Body = io.NopCloser(strings.NewReader(got.body))
	equal(t, got.FormValue("a"), "x\r\n--y")
	equal(t, got.MultipartForm.File["f"][0].Size, 4)
	for _, name := range []string{`x\"; filename=\"y`, "A", "a[b]", "_method"} {
		r.refused(`{"body":{"`+name+`":1}}`, "cannot be the name")
	}
}
