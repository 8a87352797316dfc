package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gatehouse/internal/search"
)

const (
	largeCatalog = 10_000
	finderConfig = `role "finder" {
  discovery = "search"
  allow "*" {}
}
user "finder" {
  roles = ["finder"]
  key   = %q
}
`
)

// contextLab measures search mode.
type contextLab struct {
	*options
	queries      []json.RawMessage
	lists, finds figures
}

func runContext(ctx context.Context, o *options) error {
	tools, err := readCatalog(filepath.Join(o.context, "livemcp", "tools.json"))
	if err != nil {
		return err
	}
	c := &contextLab{
		options: o,
		lists:   figures{title: "tools/list", columns: []column{{"tools", 0}, {"bytes", 0}, {"tokens", 0}, {"% fewer bytes", 2}, {"% fewer tokens", 2}}},
		finds:   figures{title: "find_tools", columns: []column{{"calls", 0}, {"% with hits", 1}, {"first ms", 1}, {"p50 ms", 2}, {"p99 ms", 2}, {"mean tokens", 0}, {"MB", 0}}},
	}
	if c.queries, err = readQueries(filepath.Join(o.context, "toole", "queries.jsonl")); err != nil {
		return err
	}
	base, err := startLab(ctx, o, (*lab).build)
	if err != nil {
		return err
	}
	defer base.close()
	for _, tools := range []catalog{tools, tools.grown(largeCatalog)} {
		if err := c.measure(ctx, tools); err != nil {
			return fmt.Errorf("%d tools: %w", tools.size(), err)
		}
	}
	return reportFigures(os.Stdout, o.json, &c.lists, &c.finds)
}

func readQueries(path string) (queries []json.RawMessage, _ error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for line := range bytes.SplitSeq(bytes.TrimSpace(data), []byte("\n")) {
		var q struct{ Query json.RawMessage }
		if json.Unmarshal(line, &q) != nil || q.Query == nil {
			return nil, fmt.Errorf("%s:%d has no query", path, len(queries)+1)
		}
		queries = append(queries, q.Query)
	}
	return queries, nil
}

func (c *contextLab) measure(ctx context.Context, tools catalog) error {
	servers, config, err := tools.serve()
	if err != nil {
		return err
	}
	defer servers.Close()
	key := rand.Text()
	l, err := startLab(ctx, c.options, func(l *lab, ctx context.Context, o *options) error {
		return l.serve(ctx, o, config+fmt.Sprintf(finderConfig, key))
	})
	if err != nil {
		return err
	}
	defer l.close()
	var clients []*client
	for _, key := range []string{l.gatehouse.key, key} {
		client, err := newClient(target{url: l.gatehouse.url, key: key}, load{era: legacy}, 0)
		if err != nil {
			return err
		}
		defer client.conn.Close()
		clients = append(clients, client)
	}
	if err := c.list(clients[0], clients[1], tools.size()); err != nil {
		return err
	}
	return c.find(ctx, clients[1], tools.size(), l.gatehouse.pids)
}

// listing is the result of tools/list, or the structured content of find_tools.
type listing struct {
	Tools []struct{ Name string }
}

// served counts the tools that are not the gateway's own.
func (l *listing) served() (n int) {
	for _, tool := range l.Tools {
		if strings.Contains(tool.Name, "__") {
			n++
		}
	}
	return n
}

// send makes a request in the legacy era, decodes its result, and returns that and the milliseconds that it took.
func (c *client) send(method, params string, into any) (result []byte, took float64, _ error) {
	c.next++
	request := c.frame(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, c.next, method, params))
	start := time.Now()
	if err := c.conn.SetDeadline(start.Add(time.Minute)); err != nil {
		return nil, 0, err
	}
	if err := c.roundTrip(request); err != nil {
		return nil, 0, err
	}
	took = time.Since(start).Seconds() * 1e3
	var reply struct {
		ID     int64
		Result json.RawMessage
	}
	if json.Unmarshal(c.body.Bytes(), &reply) != nil || reply.ID != c.next || json.Unmarshal(reply.Result, into) != nil {
		return nil, 0, fmt.Errorf("wrong reply to %s: %.400s", method, c.body.Bytes())
	}
	return reply.Result, took, nil
}

func (c *contextLab) list(plain, finder *client, tools int) error {
	var all, few listing
	whole, _, err := plain.send("tools/list", "{}", &all)
	if err != nil {
		return err
	}
	short, _, err := finder.send("tools/list", "{}", &few)
	if err != nil {
		return err
	}
	if all.served() != tools || few.served() != 0 {
		return fmt.Errorf("%d are listed, and %d in search mode", all.served(), few.served())
	}
	add := func(mode string, l listing, text []byte) {
		size, tokens := float64(len(text)), float64(search.EstimateTokens(text))
		c.lists.add(fmt.Sprintf("%d tools, %s", tools, mode), float64(len(l.Tools)), size, tokens,
			100-100*size/float64(len(whole)), 100-100*tokens/float64(search.EstimateTokens(whole)))
	}
	add("listed", all, whole)
	add("search", few, short)
	return nil
}

// find asks the queries in turn, one at a time. The first builds the index.
func (c *contextLab) find(ctx context.Context, finder *client, tools int, pids []int) error {
	var times []float64
	var hits, tokens float64
	for end := time.Now(); len(times) < 2 || time.Now().Before(end) && ctx.Err() == nil; {
		var found struct {
			IsError           bool
			Content           []struct{ Text string }
			StructuredContent listing
		}
		params := fmt.Sprintf(`{"name":"find_tools","arguments":{"query":%s}}`, c.queries[len(times)%len(c.queries)])
		result, took, err := finder.send("tools/call", params, &found)
		if err != nil {
			return err
		}
		if found.IsError || len(found.Content) != 1 {
			return fmt.Errorf("wrong reply to %s: %.400s", params, result)
		}
		if tokens += float64(search.EstimateTokens([]byte(found.Content[0].Text))); len(found.StructuredContent.Tools) > 0 {
			hits++
		}
		if times = append(times, took); len(times) == 1 {
			end = time.Now().Add(time.Duration(c.rounds) * c.duration)
		}
	}
	n, later := float64(len(times)), times[1:]
	slices.Sort(later)
	_, memory := usage(pids)
	c.finds.add(fmt.Sprint(tools, " tools"), n, 100*hits/n, times[0], median(later), later[(len(later)-1)*99/100], tokens/n, memory)
	return ctx.Err()
}
