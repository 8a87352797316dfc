package lint

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gatehouse/internal/mcp"
)

func tool(name, description, properties string) Tool {
	server, _, _ := strings.Cut(name, "__")
	return Tool{server, name, fmt.Appendf(nil, `{"name":%q,"description":%s,"inputSchema":{"properties":{%s}}}`, name, mcp.Quote(description), properties)}
}

func TestFaultsOfOneTool(t *testing.T) {
	const fine = "Returns the open orders of one customer. "
	for _, c := range []struct{ description, properties, kind, says string }{
		{description: fine},
		{description: "查询城市的天气预报"},
		{description: fine + "👨‍👩‍👧 ⚠️ ❤️‍🔥 1️⃣ 👩🏽‍💻 ℹ️ می\u200Cخواهم\r\n\t" + flag("gbsct")},
		{description: " ", kind: ThinDescription, says: "no description"},
		{description: "Orders.", kind: ThinDescription, says: "only"},
		{description: "订单", kind: ThinDescription, says: "only"},
		{description: "Lists all the orders", kind: ThinDescription, says: "repeats"},
		{description: fine + "a\u200Db", kind: HiddenCharacters, says: "U+200D"},
		{description: fine + "\u202E", kind: HiddenCharacters, says: "U+202E"},
		{description: fine + "⚠\uFE0F\uFE0F", kind: HiddenCharacters, says: "1 in all"},
		{description: fine + flag("send keys"), kind: HiddenCharacters, says: `spell "send keys"`},
		{fine, `"id":{"description":"An\u200b id"}`, HiddenCharacters, "inputSchema.properties.id.description"},
		{fine, `"q":{"type":"string"},"x":true`, UndescribedParameter, `"q", "x"`},
		{fine, `"customer":{}`, UndescribedParameter, `"customer"`},
		{description: fine + "Args: since (str): a date. Set page_size for more.", properties: `"since":{},"page_size":{},"a":{"enum":[1]},"b":{"items":{"description":"An id"}},"c":{"$ref":"#/$defs/c"}`},
	} {
		findings, _ := Check([]Tool{tool("shop__list_orders", c.description, c.properties)})
		if c.kind == "" && findings != nil ||
			c.kind != "" && (len(findings) != 1 || findings[0].Kind != c.kind || !strings.Contains(findings[0].Message, c.says)) {
			t.Errorf("%q %s: got %v, want %s %s", c.description, c.properties, findings, c.kind, c.says)
		}
	}
}

func TestTwins(t *testing.T) {
	findings, _ := Check([]Tool{
		tool("a__read", "Read the complete contents of a file from the disk", ""),
		tool("a__write", "Write the complete contents of a file to the disk", ""),
		tool("b__cat", "Reads the complete contents of a file from disk.", ""),
		tool("c__weather", "查询城市的天气预报", ""),
		tool("d__weather", "查询指定城市的天气预报", ""),
	})
	var got []string
	for _, f := range findings {
		got = append(got, f.Kind+" "+f.Tool)
	}
	if !slices.Equal(got, []string{"near_twin b__cat", "near_twin d__weather"}) || !strings.Contains(findings[0].Message, "a__read") {
		t.Errorf("got %v", findings)
	}
}

func clones(n int) (tools []Tool) {
	for i := range n {
		tools = append(tools, tool(fmt.Sprintf("s%d__find", i), "Finds the open orders of one customer, the newest first", ""))
	}
	return tools
}

func TestManyTwinsAreNotComparedInPairs(t *testing.T) {
	tools := clones(1000)
	if n := len(newTwins(tools).candidates(999)); n > probedTerms*probedTools {
		t.Errorf("%d candidates", n)
	}
	if findings, _ := Check(tools); len(findings) != 999 {
		t.Errorf("%d findings, want 999", len(findings))
	}
}

func TestCostsIgnoreSpelling(t *testing.T) {
	plain := mcp.Raw(`{"description":"天气"}`)
	_, costs := Check([]Tool{{"a", "a__x", mcp.Raw("{\n  \"description\": \"\\u5929\\u6c14\"\n}")}, {"b", "b__x", plain}, {"b", "b__y", plain}, {"c", "c__x", nil}})
	if one := costs[1].Tokens; one == 0 || !slices.Equal(costs, []Cost{{"b", 2, 2 * one}, {"a", 1, one}, {"c", 1, 0}}) {
		t.Errorf("got %v", costs)
	}
}

func BenchmarkCheck(b *testing.B) {
	tools := clones(10_000)
	for b.Loop() {
		Check(tools)
	}
}
