// Package lint finds what, in the definitions of tools, makes a model choose
// badly, and says what each server's definitions cost in tokens.
package lint

import (
	"cmp"
	"slices"

	"gatehouse/internal/mcp"
	"gatehouse/internal/search"
)

// Tool is a definition as a model is shown it. Name is the published name.
type Tool struct {
	Server, Name string
	Definition   mcp.Raw
}

// The kinds of Finding.
const (
	ThinDescription      = "thin_description"
	NearTwin             = "near_twin"
	UndescribedParameter = "undescribed_parameter"
	HiddenCharacters     = "hidden_characters"
)

// Finding is one fault of one tool. A tool has at most one of each kind.
type Finding struct {
	Tool    string `json:"tool"`
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

// Cost is what one server adds to a list of tools. Tokens is an estimate.
type Cost struct {
	Server string `json:"server"`
	Tools  int    `json:"tools"`
	Tokens int    `json:"tokens"`
}

// Check returns findings in the order of the tools, and costs with the highest first.
func Check(tools []Tool) ([]Finding, []Cost) {
	var findings []Finding
	twins := newTwins(tools)
	for i, t := range tools {
		report := func(kind, message string) {
			if message != "" {
				findings = append(findings, Finding{t.Name, kind, message})
			}
		}
		definition := mcp.AsObject(t.Definition)
		report(HiddenCharacters, hidden(t.Definition))
		report(ThinDescription, thin(t, definition.Text("description")))
		report(NearTwin, twins.of(i))
		report(UndescribedParameter, undescribed(definition))
	}
	return findings, costs(tools)
}

func costs(tools []Tool) (costs []Cost) {
	places := map[string]int{}
	for _, t := range tools {
		i, ok := places[t.Server]
		if !ok {
			i, costs = len(costs), append(costs, Cost{Server: t.Server})
			places[t.Server] = i
		}
		costs[i].Tools++
		costs[i].Tokens += search.EstimateTokens(respell(t.Definition))
	}
	slices.SortFunc(costs, func(a, b Cost) int { return cmp.Or(b.Tokens-a.Tokens, cmp.Compare(a.Server, b.Server)) })
	return costs
}

// respell drops white space and needless escapes, which a client does not pass on to its model.
func respell(definition mcp.Raw) mcp.Raw {
	plain := definition.Clone()
	if plain.Format() != nil {
		return definition
	}
	return plain
}
