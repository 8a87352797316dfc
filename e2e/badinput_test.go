package e2e

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"testing"

	"gatehouse/e2e/fake"
)

func TestBadRequestsGetASpecificError(t *testing.T) {
	t.Parallel()
	f, server := remote(t, "s", "/mcp", fake.Options{Modern: true})
	g := serve(t, strings.Replace(everyone, `allow "*" {}`, `allow "s__greet" {}`, 1), server,
		`limits { request = "64KiB" }`, `hosts = ["gate.example"]`, `origins = ["https://app.example"]`)
	call := func(params string) string {
		return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{` + params + `}}`
	}
	good, forbidden := call(`"name":"s__greet"`), call(`"name":"s__set"`)
	type h = map[string]string
	accepted := 0
	for _, test := range []struct {
		name, body string
		headers    h
		status     int
		says       string
	}{
		{"good", good, nil, 200, "Hello"},
		{"odd content type", good, h{"Content-Type": "Application/JSON; charset=utf-8"}, 200, "Hello"},
		{"odd content type, forbidden", forbidden, h{"Content-Type": "Application/JSON; charset=utf-8"}, 200, "Unknown tool"},
		{"listed host", good, h{"Host": "GATE.example:443"}, 200, "Hello"},
		{"listed origin", good, h{"Origin": "https://app.example"}, 200, "Hello"},
		{"own origin", good, h{"Origin": g.url}, 200, "Hello"},
		{"escaped key", call(`"n\u0061me":"s__set"`), nil, 200, "Unknown tool"},

		{"no key", good, h{"Authorization": ""}, 401, "a key is needed"},
		{"wrong key", good, h{"Authorization": "Bearer nope"}, 401, "not known"},
		{"other scheme", good, h{"Authorization": "Basic " + keyOf("ana")}, 401, "a key is needed"},
		{"foreign origin", good, h{"Origin": "https://evil.example"}, 403, "Origin"},
		{"another local origin", good, h{"Origin": "http://127.0.0.1:1"}, 403, "Origin"},
		{"null origin", good, h{"Origin": "null"}, 403, "Origin"},
		{"rebound host", good, h{"Host": "evil.example", "Origin": "http://evil.example"}, 403, "Host"},
		{"host that starts like ours", good, h{"Host": "127.0.0.1.evil.example"}, 403, "Host"},
		{"form post", good, h{"Content-Type": "text/plain"}, 415, "application/json"},
		{"compressed", good, h{"Content-Encoding": "gzip"}, 415, "gzip"},
		{"unknown version", good, h{"Mcp-Protocol-Version": "1999-01-01"}, 400, "2026-07-28"},
		{"unknown session", good, h{"Mcp-Session-Id": "gone"}, 404, "initialize again"},

		{"empty", "", nil, 400, "malformed JSON"},
		{"cut short", good[:30], nil, 400, "-32700"},
		{"two messages", good + forbidden, nil, 400, "malformed JSON"},
		{"not UTF-8", call("\"name\":\"s__greet\xff\""), nil, 400, "not UTF-8"},
		{"too large", call(`"name":"s__greet","arguments":{"a":"` + strings.Repeat("x", 70_000) + `"}`), nil, 413, "65536 bytes"},
		{"too deep", call(`"name":"s__greet","arguments":{"a":` + strings.Repeat("[", 20_000)), nil, 400, "128 levels"},
		{"batch", "[" + good + "," + forbidden + "]", nil, 400, "batches"},
		{"duplicate name", call(`"name":"s__greet","name":"s__set"`), nil, 400, "duplicate key"},
		{"escaped duplicate", call(`"name":"s__greet","n\u0061me":"s__set"`), nil, 400, "duplicate key"},
		{"duplicate argument", call(`"name":"s__greet","arguments":{"a":[{"b":1,"b":2}]}`), nil, 400, "duplicate key"},
		{"Name beside name", call(`"name":"s__greet","Name":"s__set"`), nil, 400, "only by case"},
		{"Arguments alone", call(`"name":"s__greet","Arguments":{}`), nil, 400, "only by case"},
		{"a long s", call(`"name":"s__greet","argumentſ":{}`), nil, 400, "only by case"},
		{"METHOD beside method", `{"jsonrpc":"2.0","id":1,"method":"ping","METHOD":"tools/call"}`, nil, 400, "only by case"},
		{"null id", strings.Replace(good, `"id":1`, `"id":null`, 1), nil, 400, "string or a number"},
		{"name not a string", call(`"name":["s__greet"]`), nil, 200, "-32602"},
		{"arguments not an object", call(`"name":"s__greet","arguments":[]`), nil, 200, "must be an object"},
		{"a call as a notification", strings.Replace(forbidden, `"id":1,`, "", 1), nil, 202, ""},
	} {
		headers := h{"Authorization": "Bearer " + keyOf("ana"), "Content-Type": "application/json"}
		maps.Copy(headers, test.headers)
		status, body := g.request(http.MethodPost, "/mcp", test.body, headers)
		if status != test.status || !strings.Contains(body, test.says) {
			t.Errorf("%s: got %d %.300s, want %d with %q", test.name, status, body, test.status, test.says)
		}
		if test.says == "Hello" {
			accepted++
		}
	}
	equal(t, "calls that reached the server", f.Count("tools/call"), accepted)
	contains(t, g.run("audit", "list", "--json"), "batches", `"outcome":"unauthenticated"`, `"outcome":"too_large"`)

	for _, path := range []string{"/healthz", "/api/status", "/"} {
		status, _ := g.request(http.MethodGet, path, "", h{"Host": "evil.example", "Authorization": "Bearer " + keyOf("ana")})
		equal(t, "a foreign Host at "+path, status, http.StatusForbidden)
	}
	status, _ := g.request(http.MethodOptions, "/mcp", "", h{"Origin": "https://app.example"})
	equal(t, "a preflight", status, http.StatusNoContent)
}

func TestAnOversizedBodyIsRefusedBeforeItIsRead(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, `limits {
		request   = "1MiB"
		in_flight = "3MiB"
	}`)
	// begin sends the head of a request and none of its body.
	begin := func(length int) *bufio.Reader {
		conn := must(net.Dial("tcp", strings.TrimPrefix(g.url, "http://")))
		t.Cleanup(func() { _ = conn.Close() })
		must(fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
			"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", keyOf("ana"), length))
		return bufio.NewReader(conn)
	}
	contains(t, must(begin(1<<40).ReadString('\n')), " 413 ")
	contains(t, must(begin(1<<20).ReadString('\n')), " 100 ")
	contains(t, must(begin(1<<20).ReadString('\n')), " 503 ")
	equal(t, "another user's call meanwhile", g.client(t, modern, "bob").call("gateway_status", `{"a":"`+strings.Repeat("x", 900_000)+`"}`).status, http.StatusOK)

	req := must(http.NewRequest(http.MethodPost, g.url+"/mcp", io.MultiReader(strings.NewReader(`{"jsonrpc":"2.0",`), strings.NewReader(`"id":1,"method":"ping"}`))))
	req.Header = http.Header{"Authorization": {"Bearer " + keyOf("ana")}, "Content-Type": {"application/json"}}
	res, err := httpClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	equal(t, "a body in chunks", string(must(io.ReadAll(res.Body))), `{"jsonrpc":"2.0","id":1,"result":{}}`)
}

func TestSessionsAreBoundedAndBoundToTheirUser(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, `limits { sessions = 2 }`)
	bob, first := g.client(t, legacy, "bob"), g.client(t, legacy, "ana")
	second := g.client(t, legacy, "ana")
	for c, want := range map[*client]int{bob: 200, first: 404, second: 200} {
		equal(t, "ping", c.do("ping", "").status, want)
	}
	third := g.client(t, legacy, "eve")
	equal(t, "a newcomer", third.do("ping", "").status, http.StatusOK)
	second.key = keyOf("eve")
	equal(t, "with another user's key", second.do("ping", "").status, http.StatusNotFound)
}

func TestWhoeverHasMostSessionsMakesRoom(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, `limits { sessions = 5 }`)
	ana := g.client(t, legacy, "ana")
	for range 10 {
		g.client(t, legacy, "eve")
	}
	g.client(t, legacy, "ana")
	equal(t, "Ana's first session", ana.do("ping", "").status, http.StatusOK)
}
