package schema

import (
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"gatehouse/internal/mcp"
)

// Breaks lists how a change of a tool's schema can break its callers. They
// write what fits an input schema, and read what fits an output schema. It
// looks at members, elements, types, choices and bounds, and not into unions.
func Breaks(before, after *Schema, isOutput bool) []string {
	d := differ{isOutput: isOutput, seen: map[[2]*jsonschema.Schema]bool{}}
	d.compare("", before.root, after.root)
	return d.found
}

type differ struct {
	isOutput bool
	seen     map[[2]*jsonschema.Schema]bool
	found    []string
}

func resolved(s *jsonschema.Schema) *jsonschema.Schema {
	for hops := 0; s != nil && s.Ref != nil && s.Types == nil && s.Properties == nil && hops < 16; hops++ {
		s = s.Ref
	}
	return s
}

func (d *differ) compare(path string, before, after *jsonschema.Schema) {
	pair := [2]*jsonschema.Schema{resolved(before), resolved(after)}
	if before, after = pair[0], pair[1]; before == nil || after == nil || d.seen[pair] || len(d.seen) > 10_000 {
		return
	}
	d.seen[pair] = true
	note := func(path, format string, args ...any) {
		d.found = append(d.found, fmt.Sprintf("%s %s", path[min(1, len(path)):], fmt.Sprintf(format, args...)))
	}
	written, read := before, after
	if d.isOutput {
		written, read = after, before
	}
	if a, b := types(written), types(read); b != nil && (a == nil || slices.ContainsFunc(a, func(t string) bool {
		return !slices.Contains(b, t) && (t != "integer" || !slices.Contains(b, "number"))
	})) {
		note(path, "changes its type from %v to %v", types(before), types(after))
	}
	if read.Enum != nil && (written.Enum == nil || slices.ContainsFunc(written.Enum.Values, func(v any) bool {
		return !slices.ContainsFunc(read.Enum.Values, func(other any) bool { return string(mcp.Marshal(v)) == string(mcp.Marshal(other)) })
	})) {
		note(path, "%s", map[bool]string{false: "takes fewer values", true: "may have new values"}[d.isOutput])
	}
	if !d.isOutput && tighter(before, after) {
		note(path, "has tighter bounds, or another pattern")
	}
	for _, name := range read.Required {
		if !slices.Contains(written.Required, name) && (!d.isOutput || written.Properties[name] != nil) {
			note(path+"."+name, "%s", map[bool]string{false: "is now required", true: "may now be missing"}[d.isOutput])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before.Properties)) {
		if after.Properties[name] == nil {
			note(path+"."+name, "is gone")
		}
		d.compare(path+"."+name, before.Properties[name], after.Properties[name])
	}
	d.compare(path+"[]", items(before), items(after))
}

func items(s *jsonschema.Schema) *jsonschema.Schema {
	if one, ok := s.Items.(*jsonschema.Schema); ok {
		return one
	}
	return s.Items2020
}

// types returns nil for a schema that takes any.
func types(s *jsonschema.Schema) (all []string) {
	if s.Types != nil {
		return s.Types.ToStrings()
	}
	for _, option := range s.AnyOf {
		if option = resolved(option); option.Types == nil {
			return nil
		}
		all = append(all, option.Types.ToStrings()...)
	}
	return all
}

func tighter(before, after *jsonschema.Schema) bool {
	count := func(n *int) *big.Rat {
		if n == nil {
			return nil
		}
		return big.NewRat(int64(*n), 1)
	}
	moved := func(direction int, was, is *big.Rat) bool {
		return is != nil && (was == nil || is.Cmp(was) == direction)
	}
	return moved(+1, before.Minimum, after.Minimum) || moved(-1, before.Maximum, after.Maximum) ||
		moved(+1, before.ExclusiveMinimum, after.ExclusiveMinimum) || moved(-1, before.ExclusiveMaximum, after.ExclusiveMaximum) ||
		moved(+1, count(before.MinLength), count(after.MinLength)) || moved(-1, count(before.MaxLength), count(after.MaxLength)) ||
		moved(+1, count(before.MinItems), count(after.MinItems)) || moved(-1, count(before.MaxItems), count(after.MaxItems)) ||
		after.Pattern != nil && (before.Pattern == nil || before.Pattern.String() != after.Pattern.String())
}
