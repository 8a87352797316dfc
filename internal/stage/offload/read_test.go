package offload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/theory/jsonpath"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

func TestPagesReassemble(t *testing.T) {
	pieces := []string{"a", "é", "天", "😀", "\n", "\"", "\\", "\x00", "\u2028", "\uFFFD", "plain text "}
	r := newRig(t, Settings{})
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := func(n int) string {
			var out strings.Builder
			for range n {
				out.WriteString(pieces[random.IntN(len(pieces))])
			}
			return out.String()
		}
		r.settings.Threshold = 800 + random.IntN(2000)
		texts, items := []string{text(3000)}, []string{}
		for range random.IntN(4) {
			texts = append(texts, text(random.IntN(2)*random.IntN(900)))
		}
		for range 1 + random.IntN(200) {
			items = append(items, string(mcp.Quote(text(random.IntN(1<<random.IntN(10))))))
		}
		structured := `{"items": [` + strings.Join(items, " , ") + "]}"
		handle := metaOf(r.pass(result(structured, texts...))).Text("handle")
		if r.all(handle, "") != strings.Join(texts, "\n") {
			t.Errorf("seed %d: the text differs", seed)
		}
		for part, want := range append(texts, structured) {
			if r.all(handle, fmt.Sprintf(`"part":%d`, part)) != want {
				t.Errorf("seed %d: part %d differs", seed, part)
			}
		}
		var got []string
		for _, page := range r.pages(handle, `"path":"$.items"`) {
			for _, item := range mcp.AsArray(mcp.Raw(page)) {
				if standIn := mcp.AsObject(item).Object(Member); standIn != nil {
					item = mcp.Raw(r.all(handle, fmt.Sprintf(`"path":"$.items","item":%d`, standIn.Int("item"))))
				}
				got = append(got, string(item))
			}
		}
		if !slices.Equal(got, items) {
			t.Errorf("seed %d: the items differ", seed)
		}
	}
}

func TestAnOffsetInsideACharacterMovesBack(t *testing.T) {
	r := newRig(t, Settings{})
	body := r.read(r.put("a😀"+large), `"offset":4`).Body
	if !strings.HasPrefix(firstText(body), "😀x") || metaOf(body).Int("offset") != 1 {
		t.Errorf("got %.20q, %s", firstText(body), metaOf(body).JSON())
	}
}

func TestPaths(t *testing.T) {
	r := newRig(t, Settings{})
	handle := r.put(` {"z":12345678901234567890.10,"a":{"y":1e400,"b":[]},"pad":"` + large + `"}`)
	for path, want := range map[string]string{
		"$.z":        `12345678901234567890.10`,
		"$.a":        `{"y":1e400,"b":[]}`,
		"$.a.*":      `[1e400,[]]`,
		"$.a.b":      `[]`,
		"$.missing":  `[]`,
		"$['a','z']": `[{"y":1e400,"b":[]},12345678901234567890.10]`,
		"$.pad":      `"` + large + `"`,
	} {
		if got := r.all(handle, fmt.Sprintf(`"path":%q`, path)); got != want {
			t.Errorf("%s gives %.80s, want %.80s", path, got, want)
		}
	}
	pages := r.pages(r.put(table(1050)), `"path":"$.rows"`)
	if len(pages) != 11 || len(mcp.AsArray(mcp.Raw(pages[0]))) != pageItems {
		t.Errorf("1,050 rows came in %d pages", len(pages))
	}
	if got := r.all(r.put("Found these:", table(1000)), `"path":"$.total"`); got != "1000" {
		t.Errorf("JSON beside a heading gives %s", got)
	}
	ids := r.put(`{"ids":[9007199254740992,9007199254740993],"pad":"` + large + `"}`)
	if got := r.all(ids, `"path":"$.ids[?@==9007199254740993]"`); got != "[9007199254740993]" {
		t.Errorf("an id above 2^53 gives %s", got)
	}
	lines := r.put(`{"n":1}`+"\n"+`{"n":2}`, `{"n":3,"pad":"`+large+`"}`)
	if got := r.all(lines, `"path":"$[?@.n>$[0].n].n"`); got != "[2,3]" {
		t.Errorf("lines and blocks of JSON give %s", got)
	}
}

func TestPathsSelectWhatTheLibrarySelects(t *testing.T) {
	text := []byte(`{"r":[{"n":0},{"n":[1,2,{"n":3}]},[4,[5,6]],"x,$..",null,{"n":7},{"":8}]}`) // one member each: a map has no order
	document, _ := mcp.Decode(text)
	for _, path := range []string{
		"$..*", "$..n", "$..[0]", "$..[-1]", "$.r[1:5:2]", "$.r[::-1]", "$.r[5:1:-2]", "$.r[::0]", "$.r[-2:]", "$.r[5,0,0]", "$.r[*][*]", "$.r[*]['']",
		"$.r[?@.n]", "$..[?@>3]", "$.r[?@.n==$.r[5].n]", "$.r[?search(@,'x,')]", "$.r[?@=='x,$..']", "$.r[?@.n[?@==2]]", "$.r[?count(@..n)>1]",
	} {
		find, err := compilePath(path)
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		found, _ := find(t.Context(), text)
		got := []any{}
		for _, s := range found.spans {
			v, _ := mcp.Decode(text[s.At : s.At+s.Size])
			got = append(got, v)
		}
		if want := append([]any{}, jsonpath.MustParse(path).Select(document)...); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %v, want %v", path, got, want)
		}
	}
}

func TestPatterns(t *testing.T) {
	r := newRig(t, Settings{})
	var log strings.Builder
	for i := range 9000 {
		fmt.Fprintf(&log, "line %d 天气\n", i)
	}
	handle := r.put(log.String())
	var want strings.Builder
	at := 0
	for line := range strings.Lines(log.String()) {
		fmt.Fprintf(&want, "%d: %s", at, line)
		at += len(line)
	}
	for _, pattern := range []string{`^line \d+ 天气$`, `\d+`, `^.`, `气\n`} {
		if r.all(handle, fmt.Sprintf(`"pattern":%q`, pattern)) != want.String() {
			t.Errorf("%s does not find each line once", pattern)
		}
	}
	if got := r.all(handle, `"pattern":"z*"`); !strings.HasPrefix(got, "No matches.") || !strings.Contains(got, "1 KiB") {
		t.Errorf("empty matches give %.80q", got)
	}
	if meta := metaOf(r.read(r.put(large), `"pattern":"x"`).Body); !meta.Bool("incomplete") || meta.Int("total") != mostMatches {
		t.Errorf("too many matches give %s", meta.JSON())
	}
}

func TestFurtherPagesDoNotSearchAgain(t *testing.T) {
	r := newRig(t, Settings{})
	handle := r.put(table(5000))
	r.read(handle, `"path":"$.rows[?@.id>9]"`)
	if n := testing.AllocsPerRun(1, func() { r.read(handle, `"path":"$.rows[?@.id>9]","offset":4000`) }); n > 1000 {
		t.Errorf("a page costs %v allocations", n)
	}
}

func TestASearchEndsWithItsCall(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, q := range []query{{path: "$..*"}, {pattern: "a"}} {
		find, _ := q.compile()
		if _, err := find(ctx, []byte(table(10))); !errors.Is(err, context.Canceled) {
			t.Errorf("%+v: %v", q, err)
		}
	}
}

func TestBadArguments(t *testing.T) {
	r := newRig(t, Settings{})
	rows, prose := r.put(table(1000)), r.put(large)
	for _, c := range [][3]string{
		{"", "", "Give the handle"},
		{rows, `"offset":-1`, "whole number"},
		{rows, `"offset":1.5`, "whole number"},
		{rows, `"offset":"NaN"`, "whole number"},
		{rows, `"offset":1e9`, "past the end"},
		{rows, `"limit":5`, `no argument "limit"`},
		{rows, `"part":1`, "parts 0 to 0"},
		{rows, `"item":1`, "Give that path"},
		{rows, `"path":7`, "as a string"},
		{rows, `"path":"rows"`, "not a JSONPath"},
		{rows, `"path":"$.rows","item":1000`, "no item 1000"},
		{rows, `"path":"$","pattern":"a"`, "not both"},
		{rows, `"path":"$[?@..*..*]"`, "too long"},
		{rows, `"path":"$[?@[*,*][*,*]]"`, "too long"},
		{rows, `"path":"$[?$[?$.a]]"`, "too long"},
		{rows, `"path":"$[?search(@,'a{999}b{999}')]"`, "too long"},
		{rows, `"pattern":"(?=a)"`, "not RE2"},
		{rows, `"pattern":"a{999}b{999}"`, "too intricate"},
		{prose, `"path":"$.a"`, "not JSON"},
	} {
		if d := r.read(c[0], c[1]).Denial; d == nil || d.Code != call.InvalidArguments || !strings.Contains(d.Message, c[2]) {
			t.Errorf("%s gives %+v, want %q", c[1], d, c[2])
		}
	}
	if d := r.read(rows, `"path":"","pattern":null,"offset":"3"`).Denial; d != nil {
		t.Errorf("blank arguments give %+v", d)
	}
	if !mcp.Raw(Definition).IsValid() {
		t.Error("the definition is not JSON")
	}
}

func BenchmarkRead(b *testing.B) {
	r := newRig(b, Settings{})
	handle := r.put(table(50_000))
	for _, more := range []string{`"offset":5000000`, `"path":"$.rows"`, `"path":"$.rows[?@.id>25000]"`, `"pattern":"(?i)行 4\\d+"`} {
		for _, page := range []string{"first", "further"} {
			b.Run(more+" "+page, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if page == "first" {
						r.selections.forget(handle)
					}
					r.read(handle, more)
				}
			})
		}
	}
}
