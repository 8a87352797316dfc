package search

import (
	"cmp"
	"slices"
	"strings"
	"sync"
)

// Bounds on the work of one query. What lies beyond them is ignored.
const (
	longestQuery    = 4 << 10
	mostTerms       = 128
	mostCompletions = 8
)

const (
	// Words such as "me" and "could" fill requests but are rare in
	// descriptions, so their rarity alone would make them decisive.
	fillerWeight = 0.05
	// A term also finds longer ones that start with it: "repo" finds "repository".
	completionWeight = 0.4
	shortestPrefix   = 4
)

var fillers = sync.OnceValue(func() map[string]bool {
	set := map[string]bool{}
	for _, term := range Tokenize(`a an the this that these those some any each such
		i me my we our you your he him his she her it its they them their s t m d ll re ve
		am is are was were be been being do does did have has had can could will would shall should may might must
		and or but if so as than then also just very too there here
		about at by for from in into of on to with what which who whom how when where why please`) {
		set[term] = true
	}
	return set
})

// Hit is a document that matched. Scores compare only within one search.
type Hit struct {
	Doc   int
	Score float64
}

// Search returns at most limit documents that match, the best first and equals
// in the order they were given. If the query is a document's name, with or
// without its server's prefix, that document comes before all others.
func (x *Index) Search(query string, limit int) []Hit {
	if limit <= 0 {
		return nil
	}
	query = clip(strings.TrimSpace(query), longestQuery)
	scores := make([]float32, len(x.names))
	seen := map[string]bool{}
	for _, term := range Tokenize(query) {
		if !seen[term] && len(seen) < mostTerms {
			seen[term] = true
			x.match(scores, term)
		}
	}
	x.promote(scores, strings.Trim(query, "`'\""))
	return best(scores, limit)
}

func (x *Index) match(scores []float32, term string) {
	add := func(list []posting, weight float32) {
		for _, p := range list {
			scores[p.doc] += weight * p.score
		}
	}
	var exact []posting
	if id, ok := x.ids[term]; ok {
		exact = x.postings[id]
	}
	if fillers()[term] {
		add(exact, fillerWeight)
		return
	}
	add(exact, 1)
	if len(term) < shortestPrefix || !isASCII(term) {
		return
	}
	at, found := slices.BinarySearch(x.sorted, term)
	if found {
		at++
	}
	for _, longer := range x.sorted[at:min(at+mostCompletions, len(x.sorted))] {
		if !strings.HasPrefix(longer, term) {
			break
		}
		// A rare completion of a common word must not outrank the word itself.
		list := x.postings[x.ids[longer]]
		add(list, completionWeight*min(1, x.rarity(len(exact))/x.rarity(len(list))))
	}
}

// promote lifts the documents that bear the name above the rest: the very name
// first, then one in another case, then those with a server's prefix.
func (x *Index) promote(scores []float32, name string) {
	named := x.byName[strings.ToLower(name)]
	if named == nil {
		return
	}
	step := slices.Max(scores) + 1
	for _, doc := range named {
		switch {
		case x.names[doc] == name:
			scores[doc] += 3 * step
		case strings.EqualFold(x.names[doc], name):
			scores[doc] += 2 * step
		default:
			scores[doc] += step
		}
	}
}

// best sorts only now and then, and skips what can no longer make the cut.
func best(scores []float32, limit int) (hits []Hit) {
	var floor float32
	cut := func() {
		slices.SortFunc(hits, func(a, b Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), a.Doc-b.Doc) })
		if len(hits) >= limit {
			hits, floor = hits[:limit], float32(hits[limit-1].Score)
		}
	}
	for doc, score := range scores {
		if score > floor {
			if hits = append(hits, Hit{doc, float64(score)}); len(hits)/2 > limit {
				cut()
			}
		}
	}
	cut()
	return hits
}
