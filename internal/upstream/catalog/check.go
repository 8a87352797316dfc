package catalog

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/mcp"
	"gatehouse/internal/schema"
	"gatehouse/internal/upstream/client"
)

// Clients validate a list as a whole, so one entry of the wrong shape would
// take every other server's entries with it.

// shape has the types of the members that clients check.
type shape struct {
	Name        string  `json:"name"`
	Title       string  `json:"title"`
	Description string  `json:"description"`
	MimeType    string  `json:"mimeType"`
	Size        float64 `json:"size"`
	Annotations struct {
		Title       string    `json:"title"`
		ReadOnly    bool      `json:"readOnlyHint"`
		Destructive bool      `json:"destructiveHint"`
		Idempotent  bool      `json:"idempotentHint"`
		OpenWorld   bool      `json:"openWorldHint"`
		Audience    []string  `json:"audience"`
		Priority    float64   `json:"priority"`
		Modified    time.Time `json:"lastModified"`
	} `json:"annotations"`
	Execution struct {
		TaskSupport string `json:"taskSupport"`
	} `json:"execution"`
	Icons []struct {
		Source   string   `json:"src"`
		Sizes    []string `json:"sizes"`
		MimeType string   `json:"mimeType"`
		Theme    string   `json:"theme"`
	} `json:"icons"`
	Arguments []struct {
		Name        string `json:"name"`
		Description string `json:"description"`
		Required    bool   `json:"required"`
	} `json:"arguments"`
	Meta struct{} `json:"_meta"`
}

func (s *shape) checkValues() error {
	for _, icon := range s.Icons {
		if icon.Source == "" || !slices.Contains([]string{"", "light", "dark"}, icon.Theme) {
			return errors.New("an icon has no src, or an unknown theme")
		}
	}
	for _, argument := range s.Arguments {
		if argument.Name == "" {
			return errors.New("an argument has no name")
		}
	}
	a := s.Annotations
	if a.Priority < 0 || a.Priority > 1 || slices.ContainsFunc(a.Audience, func(role string) bool { return role != "user" && role != "assistant" }) {
		return errors.New("its priority or audience is out of range")
	}
	if !slices.Contains([]string{"", "forbidden", "optional", "required"}, s.Execution.TaskSupport) {
		return fmt.Errorf("its taskSupport is %q", s.Execution.TaskSupport)
	}
	return nil
}

func check(kind mcp.Kind, definition mcp.Object) error {
	for _, key := range []string{mcp.Listings[kind].Key, "name"} {
		if definition.Text(key) == "" {
			return fmt.Errorf("it has no %s", key)
		}
	}
	var s shape
	if err := json.Unmarshal(definition.JSON(), &s); err != nil {
		if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
			return fmt.Errorf("%s has the wrong type", wrong.JSONPointer)
		}
		return err
	}
	if err := s.checkValues(); err != nil {
		return err
	}
	if kind != mcp.Tools {
		return nil
	}
	if definition.Object("inputSchema").Text("type") != "object" {
		return errors.New(`its inputSchema must have "type": "object"`)
	}
	for _, name := range []string{"inputSchema", "outputSchema"} {
		if text := definition.Get(name); text != nil {
			if _, err := schema.Published(text); err != nil {
				return fmt.Errorf("its %s is invalid: %w", name, err)
			}
		}
	}
	return nil
}

// withoutNulls drops optional members that a server spelled as null, which
// TypeScript clients take for the wrong type.
func withoutNulls(definition mcp.Object) mcp.Object {
	isNull := func(m mcp.Member) bool { return m.Value.Kind() == 'n' }
	clean := func(v mcp.Raw) mcp.Raw {
		if o := mcp.AsObject(v); slices.ContainsFunc(o, isNull) {
			return slices.DeleteFunc(o, isNull).JSON()
		}
		return v
	}
	optional := []string{"title", "description", "outputSchema", "annotations", "execution", "icons", "arguments", "mimeType", "size", "_meta"}
	definition = slices.DeleteFunc(definition, func(m mcp.Member) bool { return isNull(m) && slices.Contains(optional, m.Name) })
	for i, m := range definition {
		switch {
		case m.Name == "annotations" || m.Name == "execution":
			definition[i].Value = clean(m.Value)
		case m.Name == "inputSchema" || m.Name == "outputSchema": // Go encodes an empty map or slice as null
			keywords := mcp.AsObject(m.Value)
			empty := func(m mcp.Member) bool { return isNull(m) && (m.Name == "properties" || m.Name == "required") }
			if slices.ContainsFunc(keywords, empty) {
				definition[i].Value = slices.DeleteFunc(keywords, empty).JSON()
			}
		case (m.Name == "arguments" || m.Name == "icons") && m.Value.Kind() == '[':
			elements := definition.Array(m.Name)
			for j := range elements {
				elements[j] = clean(elements[j])
			}
			definition[i].Value = mcp.Array(elements)
		}
	}
	return definition
}

// forLegacy rewrites what the modern era allows in a tool and legacy clients refuse.
func forLegacy(tool mcp.Object, info client.Info) mcp.Object {
	if tool.Object("outputSchema").Text("type") != "object" {
		tool = tool.Without("outputSchema")
	}
	for _, name := range []string{"inputSchema", "outputSchema"} {
		keywords := tool.Object(name)
		properties, changed := keywords.Object("properties"), false
		for i, p := range properties {
			if spelledOut := map[jsontext.Kind]string{'t': `{}`, 'f': `{"not":{}}`}[p.Value.Kind()]; spelledOut != "" {
				properties[i].Value, changed = mcp.Raw(spelledOut), true
			}
		}
		if changed {
			tool = tool.With(name, keywords.With("properties", properties.JSON()).JSON())
		}
	}
	if !tool.Has("execution") && mcp.AsObject(info.Capabilities).Object("extensions").Has(mcp.ExtensionTasks) {
		tool = tool.With("execution", mcp.Raw(`{"taskSupport":"optional"}`))
	}
	return tool
}
