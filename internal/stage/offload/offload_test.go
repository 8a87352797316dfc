package offload

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

var large = strings.Repeat("x", DefaultThreshold+1)

func TestWhatPassesUntouched(t *testing.T) {
	r := newRig(t, Settings{Quota: 3 * DefaultThreshold})
	own, prompt := r.call(), r.call()
	own.Target, prompt.Method = call.Target{Name: toolName}, mcp.GetPrompt
	for name, c := range map[string]struct {
		call *call.Call
		body mcp.Object
	}{
		"at the threshold":   {r.call(), result("", large[1:])},
		"large when escaped": {r.call(), result("", strings.Repeat("\n", DefaultThreshold))},
		"an image":           {r.call(), mcp.AsObject(mcp.Raw(`{"content":[{"type":"image","data":"` + large + `"}]}`))},
		"over the quota":     {r.call(), result("", large, large, large)},
		"a page":             {own, result("", large)},
		"a prompt":           {prompt, result("", large)},
		"no body":            {r.call(), nil},
	} {
		if got := r.passAs(c.call, c.body); string(got.JSON()) != string(c.body.JSON()) {
			t.Errorf("%s became %.200s", name, got.JSON())
		}
	}
	res, c := &call.Result{Body: result("{}", "small")}, r.call()
	handler := r.Stage(func(context.Context, *call.Call) *call.Result { return res })
	if n := testing.AllocsPerRun(10, func() { handler(t.Context(), c) }); n > 0 {
		t.Errorf("a small result costs %v allocations", n)
	}
}

func TestAResultThatCannotBeStoredIsDeliveredWhole(t *testing.T) {
	r := newRig(t, Settings{})
	if err := os.WriteFile(filepath.Join(r.dir, "default"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if firstText(r.pass(result("", large))) != large {
		t.Error("the result was lost")
	}
}

func TestSummary(t *testing.T) {
	r, rows := newRig(t, Settings{}), table(1000)
	const others = `{"type":"image","data":"AA=="},{"type":"resource_link","uri":"a:b"},{"type":"resource","resource":{"blob":"AA=="}}`
	got := r.pass(mcp.AsObject(fmt.Appendf(nil, `{"content":[%s,{"type":"resource","resource":{"uri":"db:rows","text":%s}}],"structuredContent":%s,"_meta":{"k":1}}`,
		others, mcp.Quote(rows), rows)))
	handle, structured := metaOf(got).Text("handle"), got.Object("structuredContent")
	for _, want := range []string{handle, "succeeded. Do not repeat", fmt.Sprint(len(rows)), "rows: [1000 × {id: number, price: number", "$.rows[*].id", "行 0"} {
		if !strings.Contains(firstText(got), want) || !strings.Contains(string(structured.Get(Member)), want) {
			t.Errorf("no %q in %s", want, got.JSON())
		}
	}
	if len(structured) != 1 || got.Has("isError") || got.Object("_meta").Int("k") != 1 || !strings.HasSuffix(string(got.Get("content")), others+"]") {
		t.Errorf("got %s", got.JSON())
	}
	if uri := metaOf(r.read(handle, `"part":0`).Body).Text("uri"); uri != "db:rows" {
		t.Errorf("the resource's URI is %q", uri)
	}
	failed := r.pass(result("", large).With("isError", mcp.Raw("true")))
	if !failed.Bool("isError") || failed.Has("structuredContent") || strings.Contains(firstText(failed), "succeeded") {
		t.Errorf("an error became %.400s", failed.JSON())
	}
}

func TestSummariesAreSmallAndTheirExamplesWork(t *testing.T) {
	r := newRig(t, Settings{})
	var wide []string
	for i := range 5000 {
		wide = append(wide, fmt.Sprintf(`"%d%s":[{"\"'":"é"}]`, i, strings.Repeat(`\"`, 8)))
	}
	object := "{" + strings.Join(wide, ",") + "}"
	long := `{"` + strings.Repeat("k", 90) + `":` + table(900) + "}"
	for name, body := range map[string]mcp.Object{
		"rows":           result(table(900), table(900)),
		"only structure": result(table(900)),
		"a remark":       result(table(900), "Found 900 rows."),
		"wrapped text":   result(`{"result":`+string(mcp.Quote(table(900)))+"}", table(900)),
		"a block a row":  result("", slices.Repeat([]string{`{"a b":1}`}, 20_000)...),
		"controls":       result(`{"a":1}`, strings.Repeat("\x01", len(large))),
		"odd keys":       result(object, object+" ", ""),
		"long keys":      result(long, long+" ", ""),
		"deep":           result("{}", strings.Repeat("[", 60_000)+strings.Repeat("]", 60_000)),
	} {
		got := r.pass(body)
		if size := len(got.JSON()); size >= 8000 {
			t.Errorf("%s: %d bytes", name, size)
		}
		for line := range strings.Lines(firstText(got)) {
			if example, ok := strings.CutPrefix(line, toolName+" "); ok {
				arguments := mcp.AsObject(mcp.Raw(example))
				res := r.read(arguments.Text("handle"), strings.Trim(string(arguments.Without("handle").JSON()), "{}"))
				if res.Denial != nil || metaOf(res.Body).Int("total") == 0 && !arguments.Has("pattern") {
					t.Errorf("%s: %s gives nothing: %+v", name, example, res.Denial)
				}
			}
		}
	}
}

func TestOnlyItsOwnerOpensAResult(t *testing.T) {
	r := newRig(t, Settings{})
	handle := r.put(large)
	r.restart()
	if r.all(handle, "") != large || !slices.Equal(r.last.Target.Labels, []string{"private"}) {
		t.Errorf("after a restart the text differs, or the labels: %v", r.last.Target.Labels)
	}
	r.revoked = true
	if d := r.read(handle, "").Denial; d == nil || d.Code != call.Forbidden {
		t.Errorf("without the grant: %+v", d)
	}
	unknown := fmt.Sprint(r.read("../nothing", "").Denial)
	for _, other := range []owner{{"default", "bob"}, {"acme", "ana"}} {
		r.caller.Tenant, r.caller.User = other.tenant, other.user
		if got := fmt.Sprint(r.read(handle, "").Denial); got != unknown || r.last.Target.Labels != nil {
			t.Errorf("%v is told %s, not %s", other, got, unknown)
		}
	}
}

func (r *rig) files() []string {
	files, _ := filepath.Glob(filepath.Join(r.dir, "default", folder, "*"))
	return files
}

func TestResultsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Settings{TTL: 90 * time.Second})
		handle := r.put(large)
		time.Sleep(89 * time.Second)
		r.all(handle, "")
		time.Sleep(time.Second)
		if got := r.read(handle, "").Denial; got == nil || got.Message != r.read("unknown", "").Denial.Message {
			t.Errorf("an expired handle gives %+v", got)
		}
		if r.Tidy(); r.files() != nil {
			t.Errorf("left behind: %v", r.files())
		}
	})
}

func TestTheQuotaTakesAUsersOldestResults(t *testing.T) {
	r := newRig(t, Settings{Quota: 250_000})
	r.caller.User = "bob"
	bobs := r.put(large)
	r.caller.User = "ana"
	first, second := r.put(large), r.put(large)
	r.restart()
	third := r.put(large)
	if r.read(first, "").Denial == nil || r.all(second, "") != large || r.all(third, "") != large || len(r.files()) != 3 {
		t.Errorf("the wrong results went: %v", r.files())
	}
	r.caller.User = "bob"
	r.all(bobs, "")
}

func TestADamagedResultDoesNotStopAStart(t *testing.T) {
	r := newRig(t, Settings{})
	for _, size := range []int64{0, 3, 5000} {
		handle := r.put(large)
		if err := os.Truncate(r.files()[0], size); err != nil {
			t.Fatal(err)
		}
		if r.read(handle, "").Denial == nil {
			t.Errorf("cut to %d bytes, it was read", size)
		}
		if r.restart(); r.files() != nil {
			t.Errorf("cut to %d bytes, it stays", size)
		}
	}
}

func TestCompact(t *testing.T) {
	for text, want := range map[string]string{
		"{\n \"a\": null, \"n\": 1.50e+400, \"s\": \" x \" }": `{"n":1.50e+400,"s":" x "}`,
		`{"a":{"b":{"c":null}},"d":[],"e":"","f":false}`:      `{"d":[],"e":"","f":false}`,
		`[null, {}, {"a":null}, [ ], "null"]`:                 `[null,{},{},[],"null"]`,
		`{"a": null}`:                                         `{}`,
		`{"a": null} and more`:                                `{"a": null} and more`,
		`[1, 2`:                                               `[1, 2`,
		` null `:                                              ` null `,
		``:                                                    ``,
	} {
		if got := Compact(result(`{"a": null}`, text)); string(got.JSON()) != string(result(`{"a": null}`, want).JSON()) {
			t.Errorf("%s became %s", text, got.JSON())
		}
	}
}

func BenchmarkStage(b *testing.B) {
	r, rows := newRig(b, Settings{Quota: 30 << 20}), table(50_000)
	body := result("", rows)
	b.SetBytes(int64(len(rows)))
	b.ReportAllocs()
	for b.Loop() {
		r.pass(body)
	}
}
