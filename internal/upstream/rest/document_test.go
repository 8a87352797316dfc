package rest_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/rest"
	"gatehouse/internal/upstream/transport"
)

var all = []config.Pattern{"*"}

const pets = preamble + `
  /pets:
    get: {operationId: listPets, summary: List pets, description: Newest first.}
    post: {operationId: pets/create}
    trace: {}
  /pets/{id}:
    get: {}
    head: {}
    put: {operationId: replacePet}
    delete: {operationId: deletePet}
`

func (r *rig) names() string { return strings.Join(slices.Sorted(maps.Keys(r.tools())), " ") }

func TestOperationsAreChosen(t *testing.T) {
	for want, patterns := range map[string][]config.Pattern{
		"get_pets_by_id head_pets_by_id listPets": nil,
		"":                           {},
		"listPets pets_create":       {"* /pets"},
		"get_pets_by_id pets_create": {"GET /pets/*", "pets/create"},
		"deletePet replacePet":       {"*Pet", "*/pets"},
	} {
		r := newRig(t, pets, func(o *rest.Options) { o.Operations = patterns })
		equal(t, r.names(), want)
		if slices.Contains(patterns, "*/pets") {
			r.logged(`"*/pets" chooses nothing`)
		}
		if _, got, err := r.call("deletePet", `{"id":"1"}`); (got != nil) != strings.Contains(want, "deletePet") {
			t.Errorf("%q: deletePet: %v", patterns, err)
		}
	}
}

func TestHintsComeFromTheMethod(t *testing.T) {
	tools := newRig(t, pets).tools()
	for name, want := range map[string][2]bool{
		"listPets": {true, true}, "head_pets_by_id": {true, true}, "pets_create": {}, "replacePet": {false, true}, "deletePet": {false, true},
	} {
		hints := tools[name].Object("annotations")
		equal(t, [2]bool{hints.Bool("readOnlyHint"), hints.Bool("idempotentHint")}, want)
	}
	equal(t, tools["listPets"].Text("description"), "List pets\n\nNewest first.\n\nGET /pets")
}

func TestTwinsAreNamedWhateverTheirOrder(t *testing.T) {
	a, b := "  /a: {get: {operationId: x}}\n", "  /b: {delete: {operationId: x}}\n"
	one, other := newRig(t, preamble+a+b).tools(), newRig(t, preamble+b+a).tools()
	equal(t, len(one), 2)
	for name, tool := range one {
		equal(t, string(other[name].JSON()), string(tool.JSON()))
	}
}

func TestOneBadOperationLeavesTheRest(t *testing.T) {
	ref := func(to string) string {
		return `/bad: {get: {parameters: [{name: a, in: query, schema: {items: {$ref: '` + to + `'}}}]}}`
	}
	for bad, why := range map[string]string{
		ref("other.yaml#/a"):         "nothing outside the document is loaded",
		ref("#/nowhere"):             "names nothing",
		ref("#/x-loop"):              "leads back to itself",
		`/bad: {$ref: 'other.yaml'}`: "nothing outside",
		`/bad: {get: {parameters: [{name: a, in: body}]}}`:        `an "in" of`,
		`/bad: {post: {requestBody: {content: {image/png: {}}}}}`: "only JSON, forms and text",
		`/bad: {get: 5}`:           "not an operation",
		`/../admin: {get: {}}`:     "lead out of the API",
		`/%2e%2e/admin: {get: {}}`: "lead out of the API",
		`'@elsewhere/': {get: {}}`: "must start with",
		`'/a?b=c': {get: {}}`:      "no query",
		`'/a/{b': {get: {}}`:       "stray brace",
		`/bad: {get: {parameters: [{name: a, in: query, required: true, schema: {type: object}}]}}`: "declares no properties",
	} {
		r := newRig(t, preamble+"  "+bad+"\n  /good: {get: {}}\nx-loop: {$ref: '#/x-loop'}")
		equal(t, r.names(), "get_good")
		r.logged(why)
	}
}

func TestUnusableDocumentsSayWhy(t *testing.T) {
	var aliases, merges strings.Builder
	for i := range 40 {
		fmt.Fprintf(&aliases, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		fmt.Fprintf(&merges, "a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	for _, c := range [][2]string{
		{`{"swagger":"2.0"}`, "Swagger 2"},
		{"openapi: 4.0.0", "only 3.0 and 3.1"},
		{"", "not an OpenAPI 3 document"},
		{"<html></html>", "not an OpenAPI 3 document"},
		{"{\n\"a\": [\n}", "line "},
		{"a: &a [*a]", "holds itself"},
		{"a0: &a0 [x]\n" + aliases.String(), "aliases expand"},
		{"a0: &a0 {}\n" + merges.String(), "aliases expand"},
		{strings.Repeat("[", 200) + strings.Repeat("]", 200), "deep"},
		{"[" + strings.Repeat("0,", 2_000_000) + "0]", "separators"},
		{strings.Repeat(" ", rest.MaxDocument+1), "larger than"},
	} {
		if _, _, err := newRig(t, c[0]).call("op", "{}"); !errors.Is(err, transport.ErrNotSent) || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.40q: got %v, want %q", c[0], err, c[1])
		}
	}
}

func TestReferencesCannotBlowUp(t *testing.T) {
	var doubling, wide strings.Builder
	for i := range 60 {
		fmt.Fprintf(&doubling, "s%d: {allOf: [{$ref: '#/s%d'}, {$ref: '#/s%[2]d'}]}\n", i, i+1)
	}
	r := newRig(t, posting("/a", jsonBody(`{$ref: '#/s0'}`))+doubling.String()+"s60: {type: string}")
	equal(t, len(r.tools()["op"].Object("inputSchema").Object("$defs")), 60)

	for i := range 2000 {
		fmt.Fprintf(&wide, "  /p%d: {post: {%s}}\n", i, jsonBody(`{$ref: '#/big'}`))
	}
	r = newRig(t, preamble+"  /good: {get: {}}\n"+wide.String()+"big: {const: "+strings.Repeat("x", 600_000)+"}")
	equal(t, r.names(), "get_good")
	r.logged("larger than the limit")
	r.logged("operations after it are left out")
}

func TestEncodingsGiveTheSameTools(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(pets)
	for _, document := range []string{"\uFEFF" + pets, strings.ReplaceAll(pets, "\n", "\r\n"), utf16} {
		equal(t, string(newRig(t, document).tools()["listPets"].JSON()), string(newRig(t, pets).tools()["listPets"].JSON()))
	}
}

func TestTheDocumentIsParsedOnlyWhenItChanges(t *testing.T) {
	r := newRig(t, posting("/a", "")+"  bad: {get: {}}")
	r.tools()
	r.tools()
	equal(t, len(r.logs), 1)
	r.document = posting("/b", "")
	r.tools()
	r.document = "["
	for range 2 {
		if _, err := r.request("tools/list", "{}"); err == nil {
			t.Error("a broken document was listed")
		}
	}
	equal(t, r.sent("{}").RequestURI, "/v1/b")
}

func TestOtherMethods(t *testing.T) {
	r := newRig(t, "")
	res, _ := r.request(mcp.Discover, "{}")
	equal(t, string(res.Result.Get("supportedVersions")), `["2026-07-28"]`)
	res, _ = r.request("prompts/list", "{}")
	equal(t, res.Error.Code, mcp.CodeMethodNotFound)
}
