package shape

import (
	"bytes"
	"encoding/base64"
	"math"
	"regexp"
	"slices"

	"gatehouse/internal/mcp"
	"gatehouse/internal/redact"
)

// rewrite returns o with change applied to each member. It copies o only if something changes.
func rewrite(o mcp.Object, change func(mcp.Member) (mcp.Raw, bool)) (_ mcp.Object, changed bool) {
	for i, m := range o {
		if v, differs := change(m); differs {
			if !changed {
				o, changed = slices.Clone(o), true
			}
			o[i].Value = v
		}
	}
	return o, changed
}

// maskMembers masks the named members, or with no names all of them.
func maskMembers(rules redact.Rules, o mcp.Object, names ...string) mcp.Object {
	o, _ = rewrite(o, func(m mcp.Member) (mcp.Raw, bool) {
		if rules.IsZero() || names != nil && !slices.Contains(names, m.Name) {
			return nil, false
		}
		return rules.JSON(m.Value)
	})
	return o
}

// maskBody masks a result of any method.
func maskBody(rules redact.Rules, body mcp.Object) mcp.Object {
	if rules.IsZero() {
		return body
	}
	body, _ = rewrite(body, func(m mcp.Member) (mcp.Raw, bool) {
		// Credentials are known in base64 too, so for them alone one pass finds whether there is any work.
		if rules.Kinds == 0 && len(rules.Patterns) == 0 {
			if _, found := rules.JSON(m.Value); !found {
				return nil, false
			}
		}
		if m.Name == "content" || m.Name == "contents" || m.Name == "messages" {
			return maskContent(rules, m.Value)
		}
		v, hadBlobs := maskBlobs(rules, m.Value)
		v, changed := rules.JSON(v)
		return v, changed || hadBlobs
	})
	return body
}

// maskBlobs masks the base64 in any value, since servers repeat their content blocks in structuredContent.
func maskBlobs(rules redact.Rules, v mcp.Raw) (_ mcp.Raw, changed bool) {
	if !bytes.Contains(v, []byte(`blob"`)) && !bytes.Contains(v, []byte(`data"`)) {
		return v, false
	}
	var out []byte
	copied := 0
	var walk func(c *mcp.Cursor, isBlob bool)
	walk = func(c *mcp.Cursor, isBlob bool) {
		switch kind, start := c.Kind(), c.Offset(); kind {
		case '{':
			c.Members(func(name []byte) { walk(c, string(name) == "blob" || string(name) == "data") })
		case '[':
			c.Elements(func() { walk(c, false) })
		default:
			if value := c.Value(); isBlob && kind == '"' {
				if masked, differs := maskEncoded(rules, value); differs {
					out, copied = append(append(out, v[copied:start]...), masked...), c.Offset()
				}
			}
		}
	}
	if mcp.Walk(v, math.MaxInt16, func(c *mcp.Cursor) { walk(c, false) }) != nil || out == nil {
		return v, false
	}
	return append(out, v[copied:]...), true
}

// maskContent masks content blocks, and leaves them valid as such.
func maskContent(rules redact.Rules, v mcp.Raw) (mcp.Raw, bool) {
	if v.Kind() == '[' {
		elements, changed := mcp.AsArray(v), false
		for i, element := range elements {
			if masked, differs := maskContent(rules, element); differs {
				elements[i], changed = masked, true
			}
		}
		if !changed {
			return nil, false
		}
		return mcp.Array(elements), true
	}
	block := mcp.AsObject(v)
	if block == nil {
		return rules.JSON(v)
	}
	block, changed := rewrite(block, func(m mcp.Member) (mcp.Raw, bool) {
		switch {
		case m.Name == "content" || m.Name == "resource":
			return maskContent(rules, m.Value)
		case (m.Name == "blob" || m.Name == "data") && m.Value.Kind() == '"':
			return maskEncoded(rules, m.Value)
		case m.Name == "type" || m.Name == "role" || m.Name == "size" && m.Value.Kind() == '0':
			return nil, false
		case m.Name == "uri":
			return maskURI(rules, m.Value)
		}
		return rules.JSON(m.Value)
	})
	if !changed {
		return nil, false
	}
	return block.JSON(), true
}

// maskEncoded masks base64 that holds text, such as a file that was read as an
// image. In a real image or sound only credentials are looked for.
func maskEncoded(rules redact.Rules, quoted mcp.Raw) (mcp.Raw, bool) {
	data, err := base64.StdEncoding.DecodeString(mcp.Unquote(quoted))
	if err != nil {
		return rules.JSON(quoted)
	}
	if bytes.IndexByte(data[:min(len(data), 8000)], 0) >= 0 { // as git tells binary from text
		rules = redact.Rules{Credentials: rules.Credentials}
	}
	text := string(data)
	if masked := rules.Text(text); masked != text {
		return mcp.Quote(base64.StdEncoding.EncodeToString([]byte(masked))), true
	}
	return nil, false
}

// maskURI keeps a masked URI one that clients can parse.
func maskURI(rules redact.Rules, quoted mcp.Raw) (mcp.Raw, bool) {
	masked, changed := rules.JSON(quoted)
	if !changed {
		return nil, false
	}
	return bracketed.ReplaceAll(masked, []byte("REDACTED-$1$2")), true
}

// bracketed matches a mask, with the brackets around it if it stands for an IPv6 host.
var bracketed = regexp.MustCompile(`\[\[REDACTED:(ip)\]\]|\[REDACTED:(\w+)\]`)
