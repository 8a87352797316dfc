package catalog

import (
	"fmt"

	"gatehouse/internal/mcp"
	"gatehouse/internal/schema"
)

// Breaks lists how callers of this catalog's tools could break on another version's.
func (c *Catalog) Breaks(next *Catalog) (found []string) {
	for _, e := range c.Entries[mcp.Tools] {
		other := next.Named(mcp.Tools, e.Target.Name)
		if other == nil {
			found = append(found, e.Target.Name+" is gone")
			continue
		}
		before, after := withoutNulls(mcp.AsObject(e.listed)), withoutNulls(mcp.AsObject(other.listed))
		if before.Has("outputSchema") && !after.Has("outputSchema") {
			found = append(found, e.Target.Name+" has lost its outputSchema")
		}
		for _, part := range [][2]string{{"inputSchema", "argument"}, {"outputSchema", "result's"}} {
			if !before.Has(part[0]) || !after.Has(part[0]) || string(before.Get(part[0])) == string(after.Get(part[0])) {
				continue
			}
			was, _ := schema.Published(before.Get(part[0])) // both were checked when they were listed
			is, _ := schema.Published(after.Get(part[0]))
			for _, change := range schema.Breaks(was, is, part[0] == "outputSchema") {
				found = append(found, fmt.Sprintf("%s: the %s %s", e.Target.Name, part[1], change))
			}
		}
	}
	return found
}
