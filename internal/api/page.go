package api

import (
	"cmp"
	"encoding/base64"
	"slices"

	"github.com/danielgtaylor/huma/v2"
)

// Paging chooses a page of a list.
type Paging struct {
	After string `query:"after" doc:"The next of the page before."`
	Limit int    `query:"limit" minimum:"1" maximum:"5000" default:"1000"`
}

// More ends a page.
type More struct {
	Next string `json:"next,omitempty" doc:"Give this as after to get the next page."`
}

// page orders items by a key that is unique, and returns those that are asked
// for. The cursor is a key, so changes between pages repeat and skip nothing else.
func page[T any](items []T, in Paging, key func(T) string) ([]T, More, error) {
	after, err := base64.RawURLEncoding.DecodeString(in.After)
	if err != nil {
		return nil, More{}, huma.Error422UnprocessableEntity("after is not the next of a page")
	}
	items = slices.DeleteFunc(append([]T{}, items...), func(item T) bool { return key(item) <= string(after) })
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(key(a), key(b)) })
	if len(items) <= in.Limit {
		return items, More{}, nil
	}
	return items[:in.Limit], More{base64.RawURLEncoding.EncodeToString([]byte(key(items[in.Limit-1])))}, nil
}

// sortable spells a time so that text order is time order.
const sortable = "2006-01-02T15:04:05.000000"
