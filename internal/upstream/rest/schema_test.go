package rest_test

import (
	"strings"
	"testing"

	"gatehouse/internal/mcp"
	"gatehouse/internal/schema"
)

func jsonBody(schema string) string {
	return "requestBody: {required: true, content: {application/json: {schema: " + schema + "}}}"
}

func TestSchemasAreConverted(t *testing.T) {
	for _, c := range [][2]string{
		{`{type: string, nullable: true, enum: [a, yes, 2020-01-02]}`, `{"type":["string","null"],"enum":["a","yes","2020-01-02",null]}`},
		{`{nullable: true, allOf: [{type: string}]}`, `{"anyOf":[{"allOf":[{"type":"string"}]},{"type":"null"}]}`},
		{`{minimum: 1, exclusiveMinimum: true, maximum: 2, exclusiveMaximum: false}`, `{"maximum":2,"exclusiveMinimum":1}`},
		{`{exclusiveMaximum: 9223372036854775807, multipleOf: 0.10}`, `{"exclusiveMaximum":9223372036854775807,"multipleOf":0.10}`},
		{`{enum: [+1, 007, .5, -5., 0x1F, .inf, '1', True, ~, 123456789012345678901234567890]}`, `{"enum":[1,7,0.5,-5,31,".inf","1",true,null,123456789012345678901234567890]}`},
		{`{maximum: '10', minimum: '1, "type": 2'}`, `{"maximum":10}`},
		{`{type: string, required: true, $id: 'urn:a', x-mcp-header: A, xml: {}, example: a}`, `{"type":"string","examples":["a"]}`},
		{`{default: {$ref: x}, properties: {$ref: {}, example: {}}}`, `{"default":{"$ref":"x"},"properties":{"$ref":{},"example":{}}}`},
		{`{allOf: [{properties: {id: {readOnly: true}, a: {}}}, {required: [id, a]}]}`, `{"allOf":[{"properties":{"a":{}}},{"required":["a"]}]}`},
		{`{<<: [{type: string, minLength: 1}, {type: number}], minLength: 2}`, `{"minLength":2,"type":"string"}`},
	} {
		tool := newRig(t, posting("/a", jsonBody("{properties: {v: "+c[0]+"}}"))).tools()["op"]
		equal(t, string(tool.Object("inputSchema").Object("properties").Get("v")), c[1])
	}
}

func TestRecursiveSchemasStandAlone(t *testing.T) {
	document := posting("/a", jsonBody(`{$ref: '#/components/schemas/Node'}`)) + `
components:
  schemas:
    Unused: {type: string}
    ID: {type: integer, readOnly: true}
    a/b c: {type: string}
    Node:
      required: [id, name]
      properties:
        id: {$ref: '#/components/schemas/ID'}
        name: {$ref: '#/components/schemas/a~1b%20c', minLength: 2}
        children: {type: array, items: {$ref: '#/components/schemas/Node'}}
`
	for version, readsSiblings := range map[string]bool{"3.0.3": false, "3.1.0": true} {
		input := newRig(t, strings.Replace(document, "3.0.3", version, 1)).tools()["op"].Get("inputSchema")
		equal(t, len(mcp.AsObject(input).Object("$defs")), 2)
		s, err := schema.Published(input)
		if err != nil {
			t.Fatal(err)
		}
		for arguments, fits := range map[string]bool{
			`{"name":"aa","children":[{"name":"bb","children":[]}]}`:           true,
			`{"name":"aa","children":[{"name":"bb","children":[{"name":1}]}]}`: false,
			`{"name":"aa","id":1}`: false,
			`{"name":"a"}`:         !readsSiblings,
			`{}`:                   false,
		} {
			if err := s.Check(mcp.Raw(arguments)); (err == nil) != fits {
				t.Errorf("%s, %s: %v", version, arguments, err)
			}
		}
	}
}

func TestArgumentNames(t *testing.T) {
	for _, c := range [][2]string{
		{`parameters: [{name: ID, in: header}, {name: id, in: query}, {name: $top, in: query}]`, "id query_id top header_ID"},
		{jsonBody(`{allOf: [{properties: {a: {}}}, {properties: {a: {}, b: {}}}]}`), "id a b"},
		{jsonBody(`{properties: {id: {}, a: {}}}`), "id body"},
		{jsonBody(`{properties: {a: {}}, additionalProperties: true}`), "id body"},
		{`parameters: [{name: body, in: query}], ` + jsonBody(`{type: array}`), "id body request_body"},
		{`parameters: [{name: Host, in: header}, {name: authorization, in: header, required: true}, {name: X_API_KEY, in: header},
		  {name: Transfer-Encoding, in: header}, {name: Cookie, in: header}, {name: X-HTTP-Method-Override, in: header},
		  {name: Proxy-Authorization, in: header}, {name: 'a b', in: header}, {name: _method, in: query}]`, "id"},
	} {
		var names []string
		for _, p := range newRig(t, posting("/a/{id}", strings.ReplaceAll(c[0], "\n\t\t", ""))).tools()["op"].Object("inputSchema").Object("properties") {
			names = append(names, p.Name)
		}
		equal(t, strings.Join(names, " "), c[1])
	}
}
