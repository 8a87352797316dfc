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
}

func (g *Gateway) registerBreakers(api huma.API) {
	huma.Register(api, operation("list-breakers", http.MethodGet, "/breakers", "List open breakers, suspensions and canaries that were taken out"), g.listBreakers)
	huma.Register(api, operation("reset-breaker", http.MethodPost, "/breakers/{name}/reset", "Let calls through again"), g.resetBreaker)
}

func (g *Gateway) stops() []breaker.Stop {
	return append(append([]breaker.Stop{}, g.Board.List()...), g.Pool.OpenCircuits()...)
}

func (g *Gateway) listBreakers(context.Context, *struct{}) (*reply[Breakers], error) {
	return ok(Breakers{g.stops()}), nil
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
			return nil, huma.Error500InternalServerError(err.Error())
		}
	}
	return ok(Breakers{chosen}), nil
}
