package lint

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gatehouse/internal/mcp"
	"gatehouse/internal/search"
)

// A tool is compared only with the latest few that share one of its rarest
// terms, which keeps the work linear. Twins share nearly all their terms, so
// they meet there.
const (
	probedTerms = 6
	probedTools = 8
)

// Shares of the terms of two descriptions, each term weighed by its rarity.
const (
	alike = 0.85 // of all their terms
	// Namesakes on two servers need less, and only of the shorter description:
	// one server's long advice does not say why to prefer it.
	alikeIfNamesakes = 0.3
)

type twins struct {
	tools   []Tool
	terms   [][]int   // of each description, sorted
	holders [][]int   // the tools that have each term, in order
	weights []float64 // of each term
}

func newTwins(tools []Tool) *twins {
	t, ids := &twins{tools: tools, terms: make([][]int, len(tools))}, map[string]int{}
	for i, tool := range tools {
		for _, term := range search.Tokenize(mcp.AsObject(tool.Definition).Text("description")) {
			id, ok := ids[term]
			if !ok {
				id, t.holders = len(ids), append(t.holders, nil)
				ids[term] = id
			}
			if held := t.holders[id]; len(held) == 0 || held[len(held)-1] != i {
				t.holders[id], t.terms[i] = append(held, i), append(t.terms[i], id)
			}
		}
		slices.Sort(t.terms[i])
	}
	for _, held := range t.holders {
		t.weights = append(t.weights, math.Log(1+float64(len(tools))/float64(len(held))))
	}
	return t
}

// of names the earlier tool that is most like tool i, if one is too much so.
// A group of n twins thus gives n-1 findings, not one for each pair.
func (t *twins) of(i int) string {
	var message string
	var most float64
	for _, other := range t.candidates(i) {
		both, onlyOne, onlyOther := t.overlap(t.terms[i], t.terms[other])
		switch share, name := both/(both+onlyOne+onlyOther), t.tools[other].Name; {
		case share <= most:
		case share >= alike:
			most, message = share, fmt.Sprintf("Its description is %.0f%% the same as that of %s.", 100*share, name)
		case t.tools[i].ownName() == t.tools[other].ownName() && both/(both+min(onlyOne, onlyOther)) >= alikeIfNamesakes:
			most, message = share, fmt.Sprintf("It has the same name as %s, and a similar description.", name)
		}
	}
	if message == "" {
		return ""
	}
	return message + " Say when to use which, or grant only one."
}

func (t *twins) candidates(i int) (earlier []int) {
	shared := slices.DeleteFunc(slices.Clone(t.terms[i]), func(id int) bool { return t.holders[id][0] == i })
	slices.SortStableFunc(shared, func(a, b int) int { return cmp.Compare(len(t.holders[a]), len(t.holders[b])) })
	for _, id := range shared[:min(probedTerms, len(shared))] {
		at, _ := slices.BinarySearch(t.holders[id], i)
		earlier = append(earlier, t.holders[id][max(at-probedTools, 0):at]...)
	}
	slices.Sort(earlier)
	return slices.Compact(earlier)
}

// overlap weighs the terms that two sorted sets share, and those that only one has.
func (t *twins) overlap(a, b []int) (both, onlyA, onlyB float64) {
	for len(a) > 0 || len(b) > 0 {
		switch {
		case len(b) == 0 || len(a) > 0 && a[0] < b[0]:
			onlyA, a = onlyA+t.weights[a[0]], a[1:]
		case len(a) == 0 || b[0] < a[0]:
			onlyB, b = onlyB+t.weights[b[0]], b[1:]
		default:
			both, a, b = both+t.weights[a[0]], a[1:], b[1:]
		}
	}
	return both, onlyA, onlyB
}
