package rest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/rest"
	"gatehouse/internal/upstream/transport"
)

func answer(status int, header, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if name, value, ok := strings.Cut(header, ": "); ok {
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestResults(t *testing.T) {
	const json = "Content-Type: application/json"
	r := newRig(t, posting("/a", ""))
	for _, c := range []struct {
		status                         int
		header, body, text, structured string
	}{
		{200, json, `{"n":9007199254740993}`, `{"n":9007199254740993}`, `{"n":9007199254740993}`},
		{200, json, "\uFEFF{}\n", "{}\n", "{}"},
		{200, json, `[1.0]`, `[1.0]`, ""},
		{200, json, `{"a":1,"a":2}`, `{"a":1,"a":2}`, ""},
		{200, json, `{"a":1},"isError":true`, `{"a":1},"isError":true`, ""},
		{200, "Content-Type: text/plain; charset=ISO-8859-1", "caf\xe9", "café", ""},
		{200, "Content-Type: application/octet-stream", "words", "words", ""},
		{200, "Content-Type: application/pdf", "%PDF-\x00", "HTTP 200 OK\nThe response is 6 bytes of application/pdf, which cannot be shown.", ""},
		{201, "Location: /a/1", "", "HTTP 201 Created\nLocation: /a/1", ""},
		{204, "", "", "HTTP 204 No Content", ""},
		{302, "Location: /b?token=secret", "", "HTTP 302 Found\nLocation: /b\nRedirects are not followed.", ""},
		{404, json, `{"error":"none"}`, "HTTP 404 Not Found\n" + `{"error":"none"}`, ""},
		{429, "Retry-After: 3", "", "HTTP 429 Too Many Requests\nRetry-After: 3", ""},
		{500, "", strings.Repeat("x", 5000), "HTTP 500 Internal Server Error\n" + strings.Repeat("x", 1000) + "…", ""},
	} {
		r.respond = answer(c.status, c.header, c.body)
		result, _, err := r.call("op", "{}")
		if err != nil {
			t.Fatal(err)
		}
		equal(t, textOf(result), c.text)
		equal(t, string(result.Get("structuredContent")), c.structured)
		equal(t, result.Bool("isError"), c.status >= 300)
	}
	r.respond = answer(200, "Content-Type: image/gif", "GIF89a")
	result, _, _ := r.call("op", "{}")
	equal(t, string(result.Get("content")), `[{"data":"R0lGODlh","mimeType":"image/gif","type":"image"}]`)
}

func TestHeadReportsALengthPastTheLimit(t *testing.T) {
	r := newRig(t, pets)
	r.respond = answer(200, "Content-Length: 5000", "")
	result, _, _ := r.call("head_pets_by_id", `{"id":"1"}`)
	equal(t, textOf(result), "HTTP 200 OK\nContent-Length: 5000")
}

func TestFailuresAreErrors(t *testing.T) {
	r := newRig(t, posting("/a", ""))
	fail := func(respond http.HandlerFunc) error {
		r.respond = respond
		_, _, err := r.call("op", "{}")
		if err == nil || errors.Is(err, transport.ErrNotSent) {
			t.Fatalf("got %v, want the failure of a request that was sent", err)
		}
		return err
	}
	for _, code := range []int{502, 503, 504} {
		status, _ := errors.AsType[*transport.StatusError](fail(answer(code, "Retry-After: 3", "secret")))
		if status.Code != code || status.Body != nil || status.Header.Get("Retry-After") != "3" {
			t.Errorf("got %+v", *status)
		}
	}
	for _, size := range []int{1001, 100_000} { // with a length, and chunked
		_, ok := errors.AsType[*mcp.TooLargeError](fail(answer(200, "", strings.Repeat("x", size))))
		equal(t, ok, true)
	}
	equal(t, errors.Is(fail(answer(200, "Content-Length: 10", "short")), io.ErrUnexpectedEOF), true)

	own := transport.NotSent(errors.New("no route"))
	_, _, err := newRig(t, posting("/a", ""), func(o *rest.Options) {
		o.Send = func(context.Context, string, *url.URL, http.Header, []byte) (*http.Response, error) { return nil, own }
	}).call("op", "{}")
	equal(t, err, own)
}
