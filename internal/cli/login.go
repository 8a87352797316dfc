package cli

import (
	"context"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
	"gatehouse/internal/mcp"
)

func (a *app) login() *cobra.Command {
	var login api.Login
	var withKey bool
	cmd := &cobra.Command{
		Use:     "login [SERVER]",
		Short:   "Connect your own account to a server; with no server, list those that need one",
		Example: "  gatehouse login\n  gatehouse login tracker\n  gatehouse login crm --key < key.txt",
		Args:    takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				return printList(cmd.Context(), a, "/connections?", "connections", []string{"SERVER", "KIND", "CONNECTED"}, func(c api.Connection) []string {
					return []string{c.Server, c.Kind, map[bool]string{true: "yes", false: "no"}[c.Connected]}
				})
			}
			if withKey {
				if login.Key, err = readSecret(); err != nil {
					return err
				}
			}
			return a.connection(cmd.Context(), http.MethodPost, args[0], mcp.Marshal(login))
		},
	}
	cmd.Flags().StringVar(&login.Code, "code", "", "the code that the last page showed")
	cmd.Flags().BoolVar(&withKey, "key", false, "read a personal API key from standard input")
	return cmd
}

func (a *app) logout() *cobra.Command {
	return &cobra.Command{
		Use:     "logout SERVER",
		Short:   "Make the gateway forget your credentials for a server",
		Example: "  gatehouse logout tracker",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.connection(cmd.Context(), http.MethodDelete, args[0], nil)
		},
	}
}

func (a *app) connection(ctx context.Context, method, server string, body []byte) error {
	var c api.Connection
	switch err := a.request(ctx, method, "/connections/"+url.PathEscape(server), body, &c); {
	case err != nil:
		return err
	case a.json:
		return printJSON(c)
	case c.URL != "":
		say("%s", c.URL)
		note("Open this link; it works only for you. If it ends with a code, run: gatehouse login %s --code CODE", c.Server)
	case c.Connected:
		say("Connected to %s.", c.Server)
	default:
		say("Not connected to %s.", c.Server)
	}
	return nil
}
