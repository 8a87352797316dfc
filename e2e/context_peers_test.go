//go:build peers

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

// These clients hold every result to the tool's listed outputSchema.
func TestOfficialClientsReadALargeResultBackToTheByte(t *testing.T) {
	t.Parallel()
	_, block := remote(t, "s", "/mcp", fake.Options{Modern: true, Extra: []string{tableTool}})
	g := serve(t, everyone, block)
	whole := fake.Rows(50_000)
	equal(t, fmt.Sprint(len(whole), " bytes is over 10 MB"), len(whole) > 10_000_000, true)

	// A plan is fixed beforehand, so the offsets are those of another copy.
	ana, offsets := g.client(t, modern, "ana"), []int64{}
	for handle, next := ana.call("s__table", `{"rows":50000}`).handle(), gjson.Parse("0"); next.Exists(); {
		offsets = append(offsets, next.Int())
		next = ana.call("read_result", `{"handle":"`+handle+`","offset":`+next.Raw+`}`).Get("result._meta.gatehouse/result.next_offset")
	}
	for _, name := range []string{"TypeScript 1", "TypeScript 2", "Python"} {
		t.Run(name, func(t *testing.T) {
			run := func(calls ...planCall) gjson.Result {
				return gjson.Get(officialClients[name].run(t, plan{g.url + "/mcp", keyOf("ana"), nil, calls, "s__greet", "fake://s/doc"}), "results")
			}
			summary := run(planCall{Name: "s__table", Arguments: map[string]any{"rows": 50_000}}).Get("0")
			equal(t, fmt.Sprint(len(summary.Raw), " bytes is under 8 KB"), len(summary.Raw) < 8000 && !summary.Get("isError").Bool(), true)
			var pages []planCall
			for _, offset := range offsets {
				pages = append(pages, planCall{Name: "read_result", Arguments: map[string]any{"handle": summary.Get("_meta.gatehouse/result.handle").String(), "offset": offset}})
			}
			var text strings.Builder
			for _, page := range run(pages...).Array() {
				text.WriteString(page.Get("content.0.text").String())
			}
			equal(t, "what was read back", sha256Hex(text.String()), sha256Hex(whole))
		})
	}
}
