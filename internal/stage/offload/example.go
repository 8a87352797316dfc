package offload

import (
	"strings"

	"gatehouse/internal/mcp"
)

const longestExample = 120 // bytes of a path, once it is quoted twice

// paths returns JSONPaths that select something in the document: its longest
// array, a column of that, and a filter on the column.
func (s *shape) paths() (paths []string) {
	add := func(path string) {
		if len(mcp.AppendQuote(nil, mcp.Quote(path))) <= longestExample {
			paths = append(paths, path)
		}
	}
	path, array := s.longestArray("$")
	if array == nil {
		if len(s.keys) > 0 {
			add("$" + step(s.keys[0].name))
		}
		return paths
	}
	add(path)
	for _, k := range array.items.keys {
		if k.shape.sample != nil {
			add(path + "[*]" + step(k.name))
			add(path + "[?@" + step(k.name) + "==" + string(k.shape.sample) + "]")
			break
		}
	}
	return paths
}

func (s *shape) longestArray(path string) (bestPath string, best *shape) {
	consider := func(path string, array *shape) {
		if array != nil && (best == nil || array.longest > best.longest) {
			bestPath, best = path, array
		}
	}
	if s.longest > 0 {
		consider(path, s)
	}
	if s.longest == 1 && s.shortest == 1 { // a mere wrapper
		consider(s.items.longestArray(path + "[0]"))
	}
	for _, k := range s.keys {
		consider(k.shape.longestArray(path + step(k.name)))
	}
	return bestPath, best
}

// step spells the segment of a JSONPath that selects a member.
func step(name string) string {
	if plainName(name) {
		return "." + name
	}
	return "[" + string(mcp.Quote(name)) + "]"
}

func plainName(name string) bool {
	return name != "" && name[0] > '9' && strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}
