// Package rest serves the operations of an OpenAPI 3 document as MCP tools.
// Neither the document nor the arguments are trusted: the document cannot make
// it read or reach anything, and an argument cannot become more than a value.
package rest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/transport"
)

// Options describe one API. Only Operations, Reserved and Log may be left out.
type Options struct {
	// Document returns the OpenAPI 3.0 or 3.1 document, as JSON or YAML. It is
	// called for each tools/list, and for a call that comes before any.
	Document func(ctx context.Context) ([]byte, error)

	// BaseURL is what every path is appended to. Its query, if it has one, goes
	// with every request. The document's own servers are never used.
	BaseURL string

	// Operations choose by operationId, by tool name, or as "GET /pets/*".
	// Nil chooses every GET and HEAD operation.
	Operations []config.Pattern

	// Send makes one HTTP request, adding the configured headers and credentials.
	// It follows no redirects. Its errors are passed on as they are, since they
	// say whether the request was sent.
	Send func(ctx context.Context, method string, u *url.URL, header http.Header, body []byte) (*http.Response, error)

	Reserved  []string     // the headers that Send sets, which no argument may become
	MaxResult int          // bytes of a response; past it, a call fails with *mcp.TooLargeError
	Log       func(string) // operations left out and why; patterns that choose nothing
}

// API is a modern MCP server inside the process. It is safe for concurrent use.
type API struct {
	o       Options
	current atomic.Pointer[toolset] // from the last document that could be read

	loading chan struct{} // held while a document is read, and guards the rest
	digest  [sha256.Size]byte
	failure error // of the document with that digest
}

var _ transport.Transport = (*API)(nil)

// New returns an API, which reads nothing until it is asked for its tools.
func New(o Options) *API {
	if o.Log == nil {
		o.Log = func(string) {}
	}
	return &API{o: o, loading: make(chan struct{}, 1)}
}

// RoundTrip answers server/discover, tools/list and tools/call.
func (a *API) RoundTrip(ctx context.Context, req transport.Request) (*mcp.Message, error) {
	var result mcp.Object
	var err error
	switch req.Method {
	case mcp.Discover:
		result = uncached.With("supportedVersions", mcp.Marshal([]string{mcp.Modern})).
			With("capabilities", mcp.Raw(`{"tools":{}}`)).WithMeta(mcp.MetaServerInfo, mcp.Self)
	case mcp.Listings[mcp.Tools].Method:
		var tools *toolset
		if tools, err = a.load(ctx); err == nil {
			result = uncached.With("tools", tools.list)
		}
	case mcp.CallTool:
		tools := a.current.Load()
		if tools == nil {
			if tools, err = a.load(ctx); err != nil {
				return nil, transport.NotSent(err)
			}
		}
		op := tools.byName[req.Params.Text("name")]
		if op == nil {
			return &mcp.Message{ID: req.ID, Error: mcp.Errorf(mcp.CodeInvalidParams, "unknown tool %.100q", req.Params.Text("name"))}, nil
		}
		result, err = a.call(ctx, tools, op, req.Params.Get("arguments"))
	default:
		return &mcp.Message{ID: req.ID, Error: mcp.Errorf(mcp.CodeMethodNotFound, "a REST API has no method %.100q", req.Method)}, nil
	}
	if err != nil {
		return nil, err
	}
	return &mcp.Message{ID: req.ID, Result: result.With("resultType", mcp.Raw(`"complete"`))}, nil
}

var uncached = mcp.Object{{Name: "ttlMs", Value: mcp.Raw("0")}, {Name: "cacheScope", Value: mcp.Raw(`"private"`)}}

// Send drops the message: a request is cancelled through its context.
func (*API) Send(context.Context, *mcp.Message) error { return nil }

// Close has nothing to end.
func (*API) Close() {}

func (a *API) call(ctx context.Context, tools *toolset, op *operation, arguments mcp.Raw) (mcp.Object, error) {
	r, mistake := tools.request(op, arguments)
	if mistake != nil {
		return mcp.ToolError(fmt.Sprintf("Nothing was sent: %v.", mistake)), nil
	}
	res, err := a.o.Send(ctx, op.method, r.url, r.header, r.body)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	return result(op.method, res, a.o.MaxResult)
}

// Parsing takes many times a document's size in memory, so the large documents
// of all tenants take turns. Small ones never wait.
const largeDocument = 256 << 10

var largeParse = make(chan struct{}, 1)

// load returns the tools of the document as it is now.
func (a *API) load(ctx context.Context) (*toolset, error) {
	if err := acquire(ctx, a.loading); err != nil {
		return nil, err
	}
	defer func() { <-a.loading }()
	data, err := a.o.Document(ctx)
	if err != nil {
		return nil, fmt.Errorf("get the OpenAPI document: %w", err)
	}
	if digest := sha256.Sum256(data); digest != a.digest {
		if len(data) > largeDocument {
			if err := acquire(ctx, largeParse); err != nil {
				return nil, err
			}
			defer func() { <-largeParse }()
		}
		a.digest, a.failure = digest, a.read(data)
	}
	return a.current.Load(), a.failure
}

func (a *API) read(data []byte) error {
	base, err := url.Parse(a.o.BaseURL)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return errors.New("the API's url must start with http:// or https:// and a host")
	}
	d, err := parse(data)
	if err != nil {
		return fmt.Errorf("read the OpenAPI document: %w", err)
	}
	a.current.Store(newToolset(d, base, &a.o))
	return nil
}

func acquire(ctx context.Context, lock chan<- struct{}) error {
	select {
	case lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
