package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"gatehouse/internal/breaker"
)

// Breakers lists what takes no calls.
type Breakers struct {
	Breakers []breaker.Stop `json:"breakers"`
	More
}

func registerBreakers(api huma.API) {
	register(api, operation("list-breakers", http.MethodGet, "/breakers", "List open breakers, suspensions and canaries that were taken out"), (*Gateway).listBreakers)
	register(api, operation("reset-breaker", http.MethodPost, "/breakers/{name}/reset", "Let calls through again"), (*Gateway).resetBreaker)
}

func (g *Gateway) stops() []breaker.Stop {
	return append(append([]breaker.Stop{}, g.Board.List()...), g.Pool.OpenCircuits()...)
}

func (g *Gateway) listBreakers(_ context.Context, in *struct{ Paging }) (*reply[Breakers], error) {
	stops, more, err := page(g.stops(), in.Paging, func(s breaker.Stop) string { return s.Name })
	return ok(Breakers{stops, more}), err
}

func (g *Gateway) resetBreaker(ctx context.Context, in *struct {
	Name string `path:"name" doc:"A breaker's own name, or that of a server, user, tool or limit, which stands for all of its breakers."`
},
) (*reply[Breakers], error) {
	chosen := slices.DeleteFunc(g.stops(), func(s breaker.Stop) bool { return !s.Named(in.Name) })
	if len(chosen) == 0 {
		return nil, huma.Error404NotFound(fmt.Sprintf("nothing by the name %q is stopped; `gatehouse breaker list` shows what is", in.Name))
	}
	defer g.Recheck()
	for _, s := range chosen {
		err := g.record(ctx, "reset-breaker", s.Name)
		if err == nil {
			g.Pool.Reset(s)
			err = errors.Join(g.Limiter.Reset(ctx, s), g.Board.Clear(ctx, s.Name))
		}
		if err != nil {
			return nil, failed(err)
		}
	}
	return ok(Breakers{Breakers: chosen}), nil
}
