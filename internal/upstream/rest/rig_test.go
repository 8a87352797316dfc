package rest_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/catalog"
	"gatehouse/internal/upstream/client"
	"gatehouse/internal/upstream/rest"
	"gatehouse/internal/upstream/transport"
)

// rig is an API in front of a real server, which keeps the last request.
type rig struct {
	t        *testing.T
	api      *rest.API
	document string
	respond  http.HandlerFunc
	logs     []string
	arrived  chan arrival
}

type arrival struct {
	*http.Request
	body string
}

func newRig(t *testing.T, document string, adjust ...func(*rest.Options)) *rig {
	r := &rig{t: t, document: document, respond: func(http.ResponseWriter, *http.Request) {}, arrived: make(chan arrival, 1)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		r.arrived <- arrival{req.Clone(context.Background()), string(body)}
		r.respond(w, req)
	}))
	t.Cleanup(server.Close)
	o := rest.Options{
		Document: func(context.Context) ([]byte, error) { return []byte(r.document), nil },
		BaseURL:  server.URL + "/v1/", Operations: all, Reserved: []string{"x-api-key"}, MaxResult: 1000,
		Log: func(line string) { r.logs = append(r.logs, line) },
		Send: func(ctx context.Context, method string, u *url.URL, header http.Header, body []byte) (*http.Response, error) {
			req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
			if err != nil {
				return nil, err
			}
			req.Header = header
			req.Header.Set("X-Api-Key", "configured")
			return server.Client().Transport.RoundTrip(req)
		},
	}
	for _, f := range adjust {
		f(&o)
	}
	r.api = rest.New(o)
	return r
}

const preamble = "openapi: 3.0.3\npaths:\n"

// posting is a document with the one operation "op".
func posting(path, operation string) string {
	return preamble + "  '" + path + "': {post: {operationId: op, " + operation + "}}\n"
}

func (r *rig) request(method, params string) (*mcp.Message, error) {
	return r.api.RoundTrip(r.t.Context(), transport.Request{Message: &mcp.Message{ID: mcp.Raw("1"), Method: method, Params: mcp.AsObject(mcp.Raw(params))}})
}

// tools lists them by name, and holds them to the catalog's checks.
func (r *rig) tools() map[string]mcp.Object {
	r.t.Helper()
	res, err := r.request("tools/list", "{}")
	if err != nil {
		r.t.Fatal(err)
	}
	var l client.Listing
	l.Entries[mcp.Tools] = res.Result.Array("tools")
	if problems := catalog.Build("x", &l).Problems; len(problems) > 0 {
		r.t.Errorf("the catalog withholds: %q", problems)
	}
	tools := map[string]mcp.Object{}
	for _, raw := range l.Entries[mcp.Tools] {
		tools[mcp.AsObject(raw).Text("name")] = mcp.AsObject(raw)
	}
	return tools
}

// call returns the result and what reached the server, if anything did.
func (r *rig) call(name, arguments string) (result mcp.Object, got *arrival, _ error) {
	res, err := r.request(mcp.CallTool, `{"name":"`+name+`","arguments":`+arguments+`}`)
	select {
	case a := <-r.arrived:
		got = &a
	default:
	}
	switch {
	case err != nil:
		return nil, got, err
	case res.Error != nil:
		return nil, got, res.Error
	}
	return res.Result, got, nil
}

func (r *rig) sent(arguments string) *arrival {
	r.t.Helper()
	result, got, err := r.call("op", arguments)
	if got == nil || err != nil {
		r.t.Fatalf("%s was not sent: %s %v %q", arguments, result.JSON(), err, r.logs)
	}
	return got
}

func (r *rig) refused(arguments, why string) {
	r.t.Helper()
	result, got, err := r.call("op", arguments)
	if got != nil {
		r.t.Errorf("%s was sent to %s", arguments, got.RequestURI)
	} else if err != nil || !result.Bool("isError") || !strings.Contains(textOf(result), why) {
		r.t.Errorf("%s: got %s %v, want a refusal with %q", arguments, result.JSON(), err, why)
	}
}

func (r *rig) logged(want string) {
	r.t.Helper()
	if !strings.Contains(strings.Join(r.logs, "\n"), want) {
		r.t.Errorf("the log lacks %q: %q", want, r.logs)
	}
}

func textOf(result mcp.Object) string {
	return mcp.AsObject(result.Array("content")[0]).Text("text")
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("\n got %v\nwant %v", got, want)
	}
}
