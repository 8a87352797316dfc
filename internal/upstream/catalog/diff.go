package catalog

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"gatehouse/internal/mcp"
)

// difference lists the values that were removed and added, each by its path.
// Characters that do not show are spelled out, since that is where instructions hide.
func difference(before, after mcp.Raw) string {
	var out strings.Builder
	var compare func(path string, before, after mcp.Raw)
	compare = func(path string, before, after mcp.Raw) {
		was, is := mcp.AsObject(before), mcp.AsObject(after)
		if len(is) > 0 && (len(was) > 0 || before == nil) {
			old := map[string]mcp.Raw{}
			for _, m := range was {
				old[m.Name] = m.Value
			}
			for _, m := range is {
				compare(path+"."+m.Name, old[m.Name], m.Value)
				delete(old, m.Name)
			}
			for _, m := range was {
				if old[m.Name] != nil {
					compare(path+"."+m.Name, m.Value, nil)
				}
			}
			return
		}
		before, after = mcp.Canonical(before), mcp.Canonical(after)
		for i, v := range []mcp.Raw{before, after} {
			if len(v) > 0 && !bytes.Equal(before, after) {
				out.WriteString(Visible(fmt.Sprintf("%c %s %s", "-+"[i], strings.TrimPrefix(path+":", "."), []byte(v))) + "\n")
			}
		}
	}
	if after.Kind() == '"' {
		compare("instructions", before, after)
	} else {
		compare("", before, after)
	}
	return out.String()
}

// Visible spells out the hidden characters of a text.
func Visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if Hidden(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Hidden reports whether a model reads a character that a person does not see.
func Hidden(r rune) bool {
	return !unicode.IsGraphic(r) || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
