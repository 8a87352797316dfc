package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"
)

const petsAPI = `openapi: 3.0.3
info: {title: Pets, version: "1"}
paths:
  /pets/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getPet
      parameters: [{name: q, in: query, schema: {type: string}}, {name: X-Note, in: header, schema: {type: string}}]
    delete: {operationId: deletePet}
  /pets:
    post:
      operationId: addPet
      requestBody: {content: {application/json: {schema: {type: object, properties: {id: {type: integer}}}}}}
`

func TestARESTAPIIsServedAsTools(t *testing.T) {
	t.Parallel()
	api := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); r.Header.Get("X-Api-Key")+r.Header.Get("X-User") == "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write(must(json.Marshal(map[string]any{
			"path": r.URL.EscapedPath(), "query": r.URL.Query(), "key": r.Header.Get("X-Api-Key"), "user": r.Header.Get("X-User"), "body": string(must(io.ReadAll(r.Body))),
		})))
	}))
	g := newGateway(t)
	writeFile(t, filepath.Join(g.home, "pets.yaml"), petsAPI)
	described := "openapi = \"pets.yaml\"\nurl = " + quote(api.URL+"/v1")
	g.configure(everyone, serverBlock("pets", described, `operations = ["getPet", "POST /pets"]`, `headers = { X-Api-Key = "the-apis-key-0123456789" }`),
		serverBlock("own", described, `personal_key { header = "X-User" }`))
	g.start()
	for _, e := range eras {
		ana := g.client(t, e, "ana")
		contains(t, ana.tools(), "pets__getPet", "pets__addPet", "own__getPet")
		lacks(t, ana.tools(), "deletePet", "own__addPet")
		seen := gjson.Parse(ana.call("pets__getPet", `{"name":"a b?c#d","q":"x&admin=1"}`).text())
		equal(t, "path", seen.Get("path").String(), "/v1/pets/a%20b%3Fc%23d")
		equal(t, "query", seen.Get("query.q.0").String(), "x&admin=1")
		contains(t, seen.Get("key").String(), "REDACTED")
		for _, arguments := range []string{`{"name":".."}`, `{"name":"a","X-Note":"a\r\nX-Admin: 1"}`, `{}`} {
			equal(t, arguments+" is refused", ana.call("pets__getPet", arguments).Get("result.isError").Bool(), true)
		}
		contains(t, ana.call("pets__addPet", `{"id":9007199254740993}`).text(), "9007199254740993")
	}
	listed := g.api("ana", http.MethodGet, "/tools", "")
	equal(t, "risks", listed.Get(`tools.#(name=="pets__getPet").risk`).String()+" "+listed.Get(`tools.#(name=="pets__addPet").risk`).String(), "read write")

	g.api("ana", http.MethodPost, "/connections/own", `{"key":"anas-own-key-0123456789"}`)
	contains(t, g.client(t, modern, "ana").call("own__getPet", `{"name":"a"}`).text(), `"user":"[REDACTED`)
	equal(t, "a user with no key", g.client(t, modern, "bob").call("own__getPet", `{"name":"a"}`).denial(), "authorization_required")
}
