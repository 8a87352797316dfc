package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/upstream/catalog"
)

// Changes is a list of definitions that differ from the pinned ones.
type Changes struct {
	Changes []catalog.Change `json:"changes"`
	More
}

// Acceptance chooses changes.
type Acceptance struct {
	Names []string `json:"names,omitempty" doc:"Ids of changes, full names of tools, or servers. With none, every change is accepted."`
}

func registerPins(api huma.API) {
	register(api, operation("list-pins", http.MethodGet, "/pins", "List the definitions that have changed"), (*Gateway).listChanges)
	register(api, operation("accept-pins", http.MethodPost, "/pins/accept", "Accept changed definitions"), (*Gateway).acceptChanges)
}

func (g *Gateway) listChanges(_ context.Context, in *struct{ Paging }) (*reply[Changes], error) {
	changes, more, err := page(g.Pool.Changes(), in.Paging, func(c catalog.Change) string { return c.Server + " " + c.Tool + " " + c.ID })
	return ok(Changes{changes, more}), err
}

func (g *Gateway) acceptChanges(ctx context.Context, in *struct{ Body Acceptance }) (*reply[Changes], error) {
	named := map[string]bool{}
	chosen := slices.DeleteFunc(g.Pool.Changes(), func(c catalog.Change) bool {
		named[c.ID], named[c.Server], named[c.Tool] = true, true, c.Tool != ""
		return len(in.Body.Names) > 0 && !slices.ContainsFunc(in.Body.Names, func(name string) bool { return name == c.ID || name == c.Server || name == c.Tool })
	})
	for _, name := range in.Body.Names {
		if !named[name] {
			return nil, huma.Error404NotFound(fmt.Sprintf("no change goes by %q, so none was accepted; `gatehouse pin list` shows them", name))
		}
	}
	var err error
	for i := 0; i < len(chosen) && err == nil; i++ {
		c := chosen[i]
		err = g.record(ctx, "accept-pins", fmt.Sprintf("change %s (%s) of %s", c.ID, c.Kind, cmp.Or(c.Tool, c.Server)))
	}
	if err == nil {
		err = g.Pool.Accept(context.WithoutCancel(ctx), chosen)
	}
	if err != nil {
		return nil, failed(err)
	}
	return ok(Changes{Changes: chosen}), nil
}
