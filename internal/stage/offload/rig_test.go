package offload

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/blob"
)

// rig is a tenant's results and one user of them.
type rig struct {
	testing.TB
	*Results
	dir      string
	settings Settings
	caller   call.Caller
	revoked  bool
	last     *call.Call
}

func newRig(t testing.TB, settings Settings) *rig {
	r := &rig{TB: t, dir: t.TempDir(), settings: settings}
	r.caller = call.Caller{Tenant: "default", User: "ana", Grants: grants{rig: r}}
	r.restart()
	return r
}

func (r *rig) restart() {
	store, err := blob.Open(r.dir)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = store.Close() })
	if r.Results, err = Open(store.Tenant("default"), func() Settings { return r.settings }); err != nil {
		r.Fatal(err)
	}
}

type grants struct {
	call.Grants
	rig *rig
}

func (g grants) Decide(t *call.Target) call.Decision {
	return call.Decision{Allowed: !g.rig.revoked && t.Kind == mcp.Tools && t.Server == "db" && t.Name == "query" && t.Full == "db__query"}
}

func (r *rig) call() *call.Call {
	c := &call.Call{Caller: &r.caller, Method: mcp.CallTool, ForModel: true, Target: call.Target{Server: "db", Name: "query", Full: "db__query"}}
	c.Target.Labels = []string{"private"}
	return c
}

// pass returns what the stage makes of a body.
func (r *rig) pass(body mcp.Object) mcp.Object { return r.passAs(r.call(), body) }

func (r *rig) passAs(c *call.Call, body mcp.Object) mcp.Object {
	return r.Stage(func(context.Context, *call.Call) *call.Result { return &call.Result{Body: body} })(r.Context(), c).Body
}

func (r *rig) put(texts ...string) (handle string) {
	return metaOf(r.pass(result("", texts...))).Text("handle")
}

// read takes further arguments as JSON members.
func (r *rig) read(handle, more string) *call.Result {
	arguments := "{" + strings.TrimSuffix(fmt.Sprintf(`"handle":%q,%s`, handle, more), ",") + "}"
	r.last = &call.Call{Caller: &r.caller, Method: mcp.CallTool, Params: mcp.Object{{Name: "arguments", Value: mcp.Raw(arguments)}}}
	return r.Read(r.Context(), r.last)
}

// pages follows next_offset to the end.
func (r *rig) pages(handle, more string) (pages []string) {
	r.Helper()
	for offset := mcp.Raw("0"); offset != nil; {
		res := r.read(handle, fmt.Sprintf(`"offset":%s,%s`, offset, more))
		if res.Denial != nil {
			r.Fatalf("%s at %s: %+v", more, offset, res.Denial)
		}
		text := firstText(res.Body)
		if !utf8.ValidString(text) || len(text) > r.current().Threshold/2 {
			r.Fatalf("%s at %s: a bad page of %d bytes", more, offset, len(text))
		}
		pages, offset = append(pages, text), metaOf(res.Body).Get("next_offset")
	}
	return pages
}

func (r *rig) all(handle, more string) string {
	r.Helper()
	return strings.Join(r.pages(handle, more), "")
}

func result(structured string, texts ...string) mcp.Object {
	var content []mcp.Raw
	for _, text := range texts {
		content = append(content, mcp.TextContent(text))
	}
	body := mcp.Object{{Name: "content", Value: mcp.Array(content)}}
	if structured != "" {
		body = body.With("structuredContent", mcp.Raw(structured))
	}
	return body
}

func metaOf(body mcp.Object) mcp.Object { return body.Object("_meta").Object(Member) }
func firstText(body mcp.Object) string  { return mcp.AsObject(body.Array("content")[0]).Text("text") }

// table has rows of about 200 bytes.
func table(n int) string {
	rows := make([]string, n)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"id":%d,"price":1.50,"name":"行 %d","note":"%s"}`, i, i, strings.Repeat("lorem ", 25))
	}
	return fmt.Sprintf(`{"total":%d,"rows":[%s]}`, n, strings.Join(rows, ","))
}
