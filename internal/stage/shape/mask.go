package shape

import (
	"bytes"
	"encoding/base64"
	"slices"
	"unicode/utf8"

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
		if m.Name != "content" && m.Name != "contents" && m.Name != "messages" {
			return rules.JSON(m.Value)
		}
		// Credentials are known in base64 too, so for them alone one pass finds whether there is any work.
		if rules.Kinds == 0 && len(rules.Patterns) == 0 {
			if _, found := rules.JSON(m.Value); !found {
				return nil, false
			}
		}
		return maskContent(rules, m.Value)
	})
	return body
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
	if !utf8.Valid(data) {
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
	return bytes.ReplaceAll(bytes.ReplaceAll(masked, []byte("[REDACTED:"), []byte("REDACTED-")), []byte("]"), nil), true
}
