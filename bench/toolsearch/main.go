// Command toolsearch measures how well the search package ranks.
//
//	go run ./bench/toolsearch FOLDER
//
// FOLDER holds queries.jsonl and what they search, in one of two layouts:
//
//   - tools.json maps names to descriptions, and each query has a "tool".
//   - candidates.jsonl has an "id" and a "text" on each line, and each query has
//     "positives", with an "id" and a "score".
//
// The gain of nDCG is the score itself. Queries with no positives are left out.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/search"
)

type query struct {
	Text      string `json:"query"`
	Tool      string `json:"tool"`
	Positives []struct {
		ID    string  `json:"id"`
		Score float64 `json:"score"`
	} `json:"positives"`
}

func (q query) gains() map[string]float64 {
	gains := map[string]float64{}
	if q.Tool != "" {
		gains[q.Tool] = 1
	}
	for _, p := range q.Positives {
		if p.Score > 0 {
			gains[p.ID] = p.Score
		}
	}
	return gains
}

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: toolsearch FOLDER")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "toolsearch:", err)
		os.Exit(1)
	}
}

func run(folder string) error {
	ids, docs, err := readDocuments(folder)
	if err != nil {
		return fmt.Errorf("read documents: %w", err)
	}
	queries, err := readLines[query](filepath.Join(folder, "queries.jsonl"))
	if err != nil {
		return fmt.Errorf("read queries: %w", err)
	}
	if queries = slices.DeleteFunc(queries, func(q query) bool { return len(q.gains()) == 0 }); len(queries) == 0 {
		return errors.New("no query has a positive")
	}
	index, start := search.NewIndex(docs), time.Now()
	var at5, at10 float64
	for _, q := range queries {
		gains := q.gains()
		var got []float64
		for _, hit := range index.Search(q.Text, 10) {
			got = append(got, gains[ids[hit.Doc]])
		}
		ideal := slices.Sorted(maps.Values(gains))
		slices.Reverse(ideal)
		at5 += dcg(got, 5) / dcg(ideal, 5)
		at10 += dcg(got, 10) / dcg(ideal, 10)
	}
	n := len(queries)
	fmt.Printf("%d documents, %d queries, %v a query\nnDCG@5  %.3f\nnDCG@10 %.3f\n",
		len(docs), n, (time.Since(start) / time.Duration(n)).Round(time.Microsecond), at5/float64(n), at10/float64(n))
	return nil
}

func dcg(gains []float64, depth int) (sum float64) {
	for i, gain := range gains[:min(depth, len(gains))] {
		sum += gain / math.Log2(float64(i+2))
	}
	return sum
}

func readDocuments(folder string) (ids []string, docs []search.Document, _ error) {
	data, err := os.ReadFile(filepath.Join(folder, "tools.json"))
	if errors.Is(err, fs.ErrNotExist) {
		passages, err := readLines[struct {
			ID   string `json:"id"`
			Text string `json:"text"`
		}](filepath.Join(folder, "candidates.jsonl"))
		for _, p := range passages {
			ids, docs = append(ids, p.ID), append(docs, search.Document{Body: p.Text})
		}
		return ids, docs, err
	}
	var tools map[string]string
	if err == nil {
		err = json.Unmarshal(data, &tools)
	}
	ids = slices.Sorted(maps.Keys(tools))
	for _, name := range ids {
		docs = append(docs, search.Document{Name: name, Body: tools[name]})
	}
	return ids, docs, err
}

func readLines[T any](path string) (values []T, _ error) {
	data, err := os.ReadFile(path)
	for line := range bytes.Lines(bytes.TrimSpace(data)) {
		var v T
		if err := json.Unmarshal(line, &v); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, len(values)+1, err)
		}
		values = append(values, v)
	}
	return values, err
}
