package cli

import (
	"context"
	"net/url"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"gatehouse/internal/mcp"
)

// getAll reads every page of a list. The path ends in its query, or in the ? of an empty one.
func getAll[T any](ctx context.Context, a *app, path, field string) (all []T, _ error) {
	for after := ""; ; {
		var raw mcp.Raw
		if err := a.get(ctx, path+"&after="+url.QueryEscape(after), &raw); err != nil {
			return nil, err
		}
		var items []T
		page := mcp.AsObject(raw)
		if err := json.Unmarshal(page.Get(field), &items, jsontext.AllowInvalidUTF8(true)); err != nil {
			return nil, err
		}
		if all, after = append(all, items...), page.Text("next"); after == "" {
			return all, nil
		}
	}
}

// printList prints a whole list, as JSON Lines or as a table.
func printList[T any](ctx context.Context, a *app, path, field string, headings []string, row func(T) []string) error {
	all, err := getAll[T](ctx, a, path, field)
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(all...)
	}
	t := newTable(headings...)
	for _, item := range all {
		t.row(row(item)...)
	}
	return t.flush()
}
