package cli

import (
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
)

func (a *app) upgrade() *cobra.Command {
	return &cobra.Command{
		Use:     "upgrade SERVER",
		Short:   "Install the newest package that a server's npx or uvx command allows, and restart it",
		Example: "  gatehouse upgrade files",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var list api.Upgrades
			if err := a.request(cmd.Context(), http.MethodPost, "/servers/"+url.PathEscape(args[0])+"/upgrade", nil, &list); err != nil {
				return err
			}
			if a.json {
				return printJSON(list.Upgrades...)
			}
			for _, u := range list.Upgrades {
				if u.From == u.To {
					say("%s: %s is still at %s, the newest that its command allows.", u.Server, u.Package, u.To)
				} else {
					say("%s: %s is now at %s. `gatehouse pin list` shows any tools that changed.", u.Server, u.Package, u.To)
				}
			}
			return nil
		},
	}
}
