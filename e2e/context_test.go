package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

// tableTool has an outputSchema that no shortened result fits.
const tableTool = `{"name":"table","inputSchema":{"type":"object"},"outputSchema":{"type":"object","required":["rows"],"additionalProperties":false,` +
	`"properties":{"rows":{"type":"array","minItems":1000,"items":{"$ref":"#/$defs/row"}}},"$defs":{"row":{"type":"object","required":["id"]}}}}`

func (r reply) handle() string { return r.Get("result._meta.gatehouse/result.handle").String() }

// readBack pages through a stored text.
func (c *client) readBack(handle string) string {
	var text strings.Builder
	for offset := "0"; offset != ""; {
		page := c.call("read_result", `{"handle":"`+handle+`","offset":`+offset+`}`)
		text.WriteString(page.text())
		offset = page.Get("result._meta.gatehouse/result.next_offset").Raw
	}
	return text.String()
}

func TestALargeResultReachesTheModelAsAHandle(t *testing.T) {
	t.Parallel()
	_, block := remote(t, "s", "/mcp", fake.Options{Modern: true, Extra: []string{tableTool}})
	g := serve(t, everyone, block, roleOf("lee", `allow "s__table" { fields = ["$.rows[*].name"] }`), roleOf("kim", "allow \"s__*\" {}\ndeny \"read_result\" {}"))
	whole := fake.Rows(5000)
	first := g.client(t, legacy, "ana", at("s")).call("table", `{"rows":5000}`)
	equal(t, fmt.Sprint(len(first.Raw), " bytes is under 8 KB"), len(first.Raw) < 8000 && !first.Get("result.isError").Bool(), true)
	g.kill()
	g.start()
	ana := g.client(t, modern, "ana", at("s"))
	equal(t, "read back", sha256Hex(ana.readBack(first.handle())), sha256Hex(whole))
	rows := ana.call("read_result", `{"handle":"`+first.handle()+`","path":"$.rows[*].id","offset":100}`).text()
	equal(t, "a page of a path", gjson.Get(rows, "#").Raw+" "+gjson.Get(rows, "0").Raw, "100 9007199254741093")
	contains(t, ana.call("read_result", `{"handle":"`+first.handle()+`","pattern":"\"price\":4321\\.10"}`).text(), "4321.10")
	others := g.client(t, modern, "bob").call("read_result", `{"handle":"`+first.handle()+`"}`)
	equal(t, "another user's handle", others.text(), ana.call("read_result", `{"handle":"nothing"}`).text())

	lee := g.client(t, modern, "lee")
	stored := lee.readBack(lee.call("s__table", `{"rows":5000}`).handle())
	equal(t, "what is stored is filtered", strings.Count(stored, "name") == 5000 && !strings.Contains(stored, "price"), true)
	equal(t, "with no way to read it", g.client(t, modern, "kim").call("s__table", `{"rows":5000}`).text() == whole, true)
	equal(t, "the command line", g.runAs("ana", "call", "s__table", `{"rows":5000}`) == whole+"\n", true)
	image := `{"type":"image","mimeType":"image/png","data":"` + strings.Repeat("AAAA", 100_000) + `"}`
	equal(t, "an image", ana.call("raw", answering(`"content":[`+image+`]`)).Get("result.content.0").Raw == image, true)

	g.reload(everyone, block, "results {\nthreshold = \"2KB\"\nttl = \"1ms\"\n}")
	brief := ana.call("table", `{"rows":100}`).handle()
	eventually(t, "expiry", func() bool { return brief != "" && ana.call("read_result", `{"handle":"`+brief+`"}`).denial() != "" })
}

func TestCompact(t *testing.T) {
	t.Parallel()
	c := serve(t, everyone, local("s", fake.Options{}, `tool "raw" { compact = true }`)).client(t, modern, "ana")
	r := c.call("s__raw", answering(`"content":[`+textBlock("{\n \"a\": 1.10, \"b\": null, \"c\": {\"d\": {}}, \"e\": [null, \" \"]\n}")+`,`+textBlock("not  JSON")+`]`))
	equal(t, "texts", fmt.Sprint(r.Get("result.content.#.text").Array()), `[{"a":1.10,"e":[null," "]} not  JSON]`)
}

func TestSearchModeListsThreeToolsAndReachesTheRest(t *testing.T) {
	t.Parallel()
	f, block := remote(t, "s", "/mcp", fake.Options{Modern: true, Extra: []string{
		definition("getForecast", "Returns the weather for a city.", "city"), definition("storms", "Lists weather warnings.", "region"),
		definition("huoche", "查询火车票的余票信息", "date"), definition("thin", "x\u200b", "a"),
	}})
	g := serve(t, block, member("eve"), roleOf("ana", `
discovery = "search"
allow "s__*" {}
deny "s__storms" {}
allow "s__getForecast" {
  check { condition = args.city != "Atlantis" }
}`))
	for _, e := range eras {
		c := g.client(t, e, "ana", can(canAnswerAll))
		equal(t, "listed", c.tools(), `["call_tool","find_tools","read_result"]`)
		found := func(query string) string {
			return c.call("find_tools", `{"query":`+quote(query)+`,"limit":2}`).Get("result.structuredContent.tools.#.name").Raw
		}
		equal(t, "only what is granted", found("weather warning"), `["s__getForecast"]`)
		equal(t, "Chinese", found("买火车票"), `["s__huoche"]`)
		through := func(tool, arguments string) reply {
			return c.call("call_tool", `{"name":"`+tool+`","arguments":`+arguments+`}`)
		}
		equal(t, "its digits", through("s__getForecast", `{"city":"Oslo","n":1.10}`).Get("result.structuredContent.params.arguments.n").Raw, "1.10")
		equal(t, "its rules", through("s__getForecast", `{"city":"Atlantis"}`).denial(), "forbidden")
		equal(t, "a tool that is denied", through("s__storms", "{}").code(), -32602)
		equal(t, "itself", through("call_tool", `{"name":"s__storms"}`).denial(), "invalid_arguments")
		equal(t, "arguments as text", through("s__echo", `"{}"`).denial(), "invalid_arguments")
		contains(t, through("s__ask", `{"method":"elicitation/create"}`).text(), "Ana")
	}
	equal(t, "calls to the denied tool", f.Count("storms"), 0)
	equal(t, "records under the tool's own name", len(g.audit("--tool", "s__getForecast")), 4)
	equal(t, "without search mode", g.client(t, modern, "eve").call("find_tools", `{"query":"x"}`).code(), -32602)
	contains(t, g.run("tools", "--lint"), "s__thin: hidden_characters", "s__thin: thin_description", "TOKENS")
}

func TestARuleThatMatchesNoToolIsReported(t *testing.T) {
	t.Parallel()
	g := serve(t, local("s", fake.Options{}, `tool "ecko" { labels = ["x"] }`), `guard "s__sendd" {}`, `guard "s__ech*" {}`)
	status := g.run("status")
	contains(t, status, `guard "s__sendd"`, `tool "ecko" matches none`)
	lacks(t, status, "ech*")
}
