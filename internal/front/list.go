package front

import (
	"fmt"
	"strings"

	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

func (r *request) waitListed() { r.e.Pool.Await(r.http.Context(), r.caller, r.scope) }

// list answers from the catalogs, in one page.
func (r *request) list(kind mcp.Kind) {
	if r.Params.Text("cursor") != "" {
		r.invalidParams("the cursor is not one of this gateway's, whose lists have one page")
		return
	}
	r.waitListed()
	entries := r.e.Pool.Listed(r.caller, r.scope, kind)
	size := len("[]")
	for _, e := range entries {
		size += e.Size()
	}
	array := append(make([]byte, 0, size), '[')
	for i, e := range entries {
		if i > 0 {
			array = append(array, ',')
		}
		array = e.Append(array, r.scope == "", r.modern)
	}
	result := mcp.Object{{Name: mcp.Listings[kind].Field, Value: append(array, ']')}}
	if r.modern {
		result = cacheable(result)
	}
	r.reply(result)
}

// Every capability is declared whatever the servers have now, because a reload
// may add a server and a legacy client hears of capabilities only once.
var capabilities = mcp.AsObject(mcp.Raw(`{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"subscribe":true,"listChanged":true},"logging":{},"completions":{}}`))

const maxInstructions = 8 << 10 // of one server, where servers are combined

// introduction is what initialize and server/discover have in common.
func (r *request) introduction() mcp.Object {
	r.waitListed()
	own := capabilities
	var extensions mcp.Object
	declared := map[string]bool{mcp.ExtensionTasks: true}
	var instructions []string
	for name, c := range r.e.Pool.Catalogs(r.caller, r.scope) {
		theirs := mcp.AsObject(c.Capabilities)
		for _, m := range theirs.Object("extensions") {
			if !declared[m.Name] && m.Value.Kind() == '{' {
				extensions, declared[m.Name] = append(extensions, m), true
			}
		}
		if r.scope != "" && theirs.Object("experimental") != nil {
			own = own.With("experimental", theirs.Get("experimental"))
		}
		switch {
		case c.Instructions == "" || r.scope == "" && r.caller.Searches:
		case r.scope != "":
			instructions = append(instructions, c.Instructions)
		default:
			instructions = append(instructions, fmt.Sprintf("# From the server %q, whose tools are named %s*\n\n%.*s",
				name, name+config.Separator, maxInstructions, c.Instructions))
		}
	}
	if r.modern {
		extensions = extensions.With(mcp.ExtensionTasks, mcp.Raw("{}"))
	} else {
		own = own.With("tasks", mcp.Raw(`{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}`))
	}
	if len(extensions) > 0 {
		own = own.With("extensions", extensions.JSON())
	}
	result := mcp.Object{{Name: "capabilities", Value: own.JSON()}}
	if len(instructions) > 0 {
		result = result.With("instructions", mcp.Quote(strings.Join(instructions, "\n\n")))
	}
	return result
}
