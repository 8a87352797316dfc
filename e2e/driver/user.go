package main

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"gatehouse/internal/oauth/oauthtest"
)

// maxLinks is more than the suite allows, so that it is the gateway that must stop a loop.
const maxLinks = 6

// work connects if it must, and uses all that the server offers. The scenario may dictate the calls.
func (u *user) work(calls []gjson.Result) error {
	for {
		res, err := http.Get(strings.TrimSuffix(u.url, "/mcp") + "/readyz")
		if err != nil {
			return err
		}
		if res.Body.Close(); res.StatusCode == http.StatusOK {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	u.ask("initialize", `"protocolVersion":"2025-11-25","clientInfo":{"name":"driver","version":"1"},"capabilities":{"elicitation":{"form":{}},"sampling":{},"roots":{}}`)
	u.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)

	tools := u.ask("tools/list", "").Get("result.tools")
	for u.links < maxLinks && tools.Get(`#(name=="s__connect")`).Exists() {
		if !u.follow(u.ask("tools/call", `"name":"s__connect","arguments":{}`)) {
			return u.err
		}
		tools = u.ask("tools/list", "").Get("result.tools")
	}
	for _, call := range calls {
		u.call("s__"+call.Get("name").String(), call.Get("arguments").Raw)
	}
	for _, tool := range tools.Array() {
		if name := tool.Get("name").String(); len(calls) == 0 && strings.HasPrefix(name, "s__") {
			u.call(name, fill(tool.Get("inputSchema")))
		}
	}
	if u.links == 0 {
		for _, uri := range u.ask("resources/list", "").Get("result.resources.#.uri").Array() {
			u.ask("resources/read", `"uri":`+uri.Raw)
		}
		for _, name := range u.ask("prompts/list", "").Get("result.prompts.#.name").Array() {
			u.ask("prompts/get", `"name":`+name.Raw)
		}
	}
	return u.err
}

func (u *user) call(tool, arguments string) {
	for {
		reply := u.ask("tools/call", fmt.Sprintf(`"name":%q,"arguments":%s`, tool, arguments))
		if reply.Get("result").Exists() && !reply.Get("result.isError").Bool() {
			fmt.Println("called", tool)
			return
		}
		fmt.Println("failed", tool, reply.Raw)
		// One scenario dictates null for a boolean, which the gateway refuses by
		// the tool's own schema. The user then corrects the call, as it is told to.
		corrected := withoutNulls(arguments)
		if reply.Get("result._meta.gatehouse/denial.code").String() == "invalid_arguments" && corrected != arguments {
			arguments = corrected
		} else if u.links >= maxLinks || !u.follow(reply) {
			return
		}
	}
}

func withoutNulls(object string) string {
	var members []string
	for name, value := range gjson.Parse(object).ForEach {
		if value.Type != gjson.Null {
			members = append(members, name.Raw+":"+value.Raw)
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

// follow opens the link in a refusal, and reports whether that connected the user.
func (u *user) follow(reply gjson.Result) bool {
	link := reply.Get("result._meta.gatehouse/denial.url").String()
	if link == "" {
		fmt.Println("no link in", reply.Raw)
		return false
	}
	u.links++
	page := oauthtest.NewBrowser("ana").Submit(link, key, "")
	_, shown, _ := strings.Cut(page.Text, "<h1>")
	fmt.Println("page", page.Status, strings.Join(strings.Fields(cmp.Or(shown, page.Text)), " "))
	return page.Status == http.StatusOK
}

// fill makes an object for a schema from its defaults, as a client's form does,
// and from a value of the right type where one is required.
func fill(schema gjson.Result) string {
	samples := map[string]string{"string": `"text"`, "number": "2", "integer": "2", "boolean": "true"}
	var members []string
	for name, property := range schema.Get("properties").Map() {
		value := property.Get("default").Raw
		if value == "" && schema.Get(fmt.Sprintf("required.#(==%q)", name)).Exists() {
			value = samples[property.Get("type").String()]
		}
		if value != "" {
			members = append(members, fmt.Sprintf("%q:%s", name, value))
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}
