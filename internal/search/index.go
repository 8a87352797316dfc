// Package search ranks documents against a query by BM25, in memory and in any
// script, and estimates what a text costs a model in tokens.
package search

import (
	"maps"
	"math"
	"slices"
	"strings"
)

// The usual constants of BM25.
const (
	saturation   = 1.2
	lengthEffect = 0.75
)

const fieldCount = 4

var fieldWeights = [fieldCount]float32{2, 1.5, 1, 0.3}

func (d *Document) fields() [fieldCount]string {
	return [fieldCount]string{d.Name, d.Title, d.Body, d.Extra}
}

// Index is immutable, and safe for concurrent use.
type Index struct {
	names    []string
	byName   map[string][]int32 // in lower case, with and without the server's prefix
	ids      map[string]int32   // of terms
	sorted   []string           // the terms, for finding them by prefix
	postings [][]posting        // by term
}

// posting is what one term adds to the score of one document.
type posting struct {
	doc   int32
	score float32
}

// NewIndex indexes the documents. A Hit refers to one by its place in docs.
func NewIndex(docs []Document) *Index {
	x := &Index{names: make([]string, len(docs)), byName: make(map[string][]int32, len(docs)), ids: map[string]int32{}}
	known := map[string][]int32{} // stemming is slow, and most words recur
	terms := make([][fieldCount][]int32, len(docs))
	var total, filled [fieldCount]float32
	var found []int32
	for i := range docs {
		x.addName(int32(i), docs[i].Name)
		for f, text := range docs[i].fields() {
			found = found[:0]
			words(text, func(word string) {
				ids, ok := known[word]
				if !ok {
					ids = x.intern(word)
					known[word] = ids
				}
				found = append(found, ids...)
			})
			if len(found) > 0 {
				terms[i][f] = slices.Clone(found)
				total[f] += float32(len(found))
				filled[f]++
			}
		}
	}
	x.postings = make([][]posting, len(x.ids))
	for i := range terms {
		for f, ids := range terms[i] {
			if len(ids) > 0 {
				relativeLength := float32(len(ids)) * filled[f] / total[f]
				x.count(int32(i), ids, fieldWeights[f]/(1-lengthEffect+lengthEffect*relativeLength))
			}
		}
	}
	x.score()
	x.sorted = slices.Sorted(maps.Keys(x.ids))
	return x
}

func (x *Index) addName(doc int32, name string) {
	x.names[doc] = name
	if name = strings.ToLower(name); name != "" {
		x.byName[name] = append(x.byName[name], doc)
	}
	if _, own, _ := strings.Cut(name, "__"); own != "" {
		x.byName[own] = append(x.byName[own], doc)
	}
}

func (x *Index) intern(word string) (ids []int32) {
	for _, term := range appendTerms(nil, word) {
		id, ok := x.ids[term]
		if !ok {
			id = int32(len(x.ids))
			x.ids[strings.Clone(term)] = id
		}
		ids = append(ids, id)
	}
	return ids
}

// count adds up weighted frequencies. Documents must come in order.
func (x *Index) count(doc int32, ids []int32, weight float32) {
	for _, id := range ids {
		if list := x.postings[id]; len(list) > 0 && list[len(list)-1].doc == doc {
			list[len(list)-1].score += weight
		} else {
			x.postings[id] = append(list, posting{doc, weight})
		}
	}
}

// score turns frequencies into scores. The fields saturate together (BM25F),
// so a word that is repeated in each does not count as four words.
func (x *Index) score() {
	for _, list := range x.postings {
		rarity := x.rarity(len(list))
		for i, p := range list {
			list[i].score = rarity * p.score * (saturation + 1) / (p.score + saturation)
		}
	}
}

func (x *Index) rarity(documents int) float32 {
	return float32(math.Log(1 + (float64(len(x.names)-documents)+0.5)/(float64(documents)+0.5)))
}
