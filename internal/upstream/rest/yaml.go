package rest

import (
	"cmp"
	"fmt"
	"math/big"
	"strings"

	"go.yaml.in/yaml/v3"

	"gatehouse/internal/mcp"
)

// fromYAML works from the library's syntax tree, since its decoder would round
// numbers, reorder members and turn dates into times.
func fromYAML(data []byte) (mcp.Raw, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(data, &root); err != nil {
		return nil, err
	}
	if len(root.Content) == 0 {
		return mcp.Raw("null"), nil
	}
	// In proportion to the text, so that a small document is always a cheap one.
	w := yamlWriter{limit: min(MaxDocument, 1<<20+16*len(data))}
	err := w.value(root.Content[0], 0)
	return w.out, err
}

type yamlWriter struct {
	out    []byte
	merged int // bytes of keys read for merges, which may write nothing
	limit  int
}

func (w *yamlWriter) check(n *yaml.Node, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("line %d: it is nested more than %d deep, or an alias holds itself", n.Line, maxDepth)
	}
	if len(w.out)+w.merged > w.limit {
		return fmt.Errorf("line %d: its aliases expand to more than %d bytes", n.Line, w.limit)
	}
	return nil
}

func (w *yamlWriter) value(n *yaml.Node, depth int) error {
	if err := w.check(n, depth); err != nil {
		return err
	}
	switch n = cmp.Or(n.Alias, n); n.Kind {
	case yaml.MappingNode:
		w.out = append(w.out, '{')
		err := w.members(n, map[string]bool{}, depth+1)
		w.out = append(w.out, '}')
		return err
	case yaml.SequenceNode:
		w.out = append(w.out, '[')
		for i, element := range n.Content {
			if i > 0 {
				w.out = append(w.out, ',')
			}
			if err := w.value(element, depth+1); err != nil {
				return err
			}
		}
		w.out = append(w.out, ']')
	default:
		w.out = append(w.out, yamlScalar(n)...)
	}
	return nil
}

// members writes a mapping's own members, and then those that "<<" merges in.
func (w *yamlWriter) members(n *yaml.Node, written map[string]bool, depth int) error {
	if err := w.check(n, depth); err != nil {
		return err
	}
	if n.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: only a mapping can be merged", n.Line)
	}
	var merges []*yaml.Node
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := cmp.Or(n.Content[i].Alias, n.Content[i]), n.Content[i+1]
		switch {
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a key is not text", key.Line)
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merges = append(merges, value.Content...)
		case key.Tag == "!!merge":
			merges = append(merges, value)
		case written[key.Value]:
			w.merged += len(key.Value) + 1
		default:
			if len(written) > 0 {
				w.out = append(w.out, ',')
			}
			written[key.Value] = true
			w.out = append(mcp.AppendQuote(w.out, key.Value), ':')
			if err := w.value(value, depth); err != nil {
				return err
			}
		}
	}
	for _, source := range merges {
		w.merged++
		if err := w.members(cmp.Or(source.Alias, source), written, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func yamlScalar(n *yaml.Node) mcp.Raw {
	var v mcp.Raw
	switch n.ShortTag() {
	case "!!null":
		return mcp.Raw("null")
	case "!!bool":
		v = mcp.Raw(strings.ToLower(n.Value))
	case "!!int", "!!float":
		v = yamlNumber(n.Value)
	}
	if v == nil || !v.IsValid() {
		return mcp.Quote(n.Value)
	}
	return v
}

// yamlNumber respells +1, 007, .5, 5., 0x1F and 0o17 as YAML 1.2 reads them.
func yamlNumber(text string) mcp.Raw {
	if len(text) < 100 && (strings.HasPrefix(text, "0x") || strings.HasPrefix(text, "0o")) {
		if n, ok := new(big.Int).SetString(text, 0); ok {
			return mcp.Raw(n.String())
		}
	}
	text, negative := strings.CutPrefix(strings.TrimPrefix(text, "+"), "-")
	end := len(text) - len(strings.TrimLeft(text, "0123456789"))
	whole, rest := cmp.Or(strings.TrimLeft(text[:end], "0"), "0"), text[end:]
	if rest == "." || strings.HasPrefix(strings.ToLower(rest), ".e") {
		rest = rest[1:]
	}
	if negative {
		whole = "-" + whole
	}
	return mcp.Raw(whole + rest)
}
