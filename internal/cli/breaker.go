package cli

import (
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
	"gatehouse/internal/breaker"
)

func (a *app) breaker() *cobra.Command {
	return group("breaker", "List and reset open breakers, suspensions and canaries that were taken out",
		&cobra.Command{
			Use:     "list",
			Short:   "List what takes no calls",
			Example: "  gatehouse breaker list",
			Args:    takes(0, 0),
			RunE: func(cmd *cobra.Command, _ []string) error {
				list, err := getAll[breaker.Stop](cmd.Context(), a, "/breakers?", "breakers")
				if err != nil {
					return err
				}
				if a.json {
					return printJSON(list...)
				}
				return printStops(list)
			},
		},
		&cobra.Command{
			Use:     "reset NAME",
			Short:   "Let calls through again, given a breaker's name or that of a server, user, tool or limit",
			Example: "  gatehouse breaker reset orders\n  gatehouse breaker reset ana",
			Args:    takes(1, 1),
			RunE: func(cmd *cobra.Command, args []string) error {
				var list api.Breakers
				if err := a.request(cmd.Context(), http.MethodPost, "/breakers/"+url.PathEscape(args[0])+"/reset", nil, &list); err != nil {
					return err
				}
				if a.json {
					return printJSON(list.Breakers...)
				}
				for _, s := range list.Breakers {
					say("Reset %s.", s.Name)
				}
				return nil
			},
		})
}

func printStops(stops []breaker.Stop) error {
	t := newTable("STOPPED", "SINCE", "UNTIL", "BECAUSE")
	for _, s := range stops {
		t.row(s.Name, clock(s.Since), map[bool]string{true: "it is reset", false: "it recovers"}[s.Manual], s.Reason)
	}
	return t.flush()
}
