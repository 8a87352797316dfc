package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
	"gatehouse/internal/mcp"
)

func (a *app) key() *cobra.Command {
	return group("key", "Create, list and revoke API keys", a.keyCreate(), a.keyList(), a.keyRevoke())
}

func (a *app) keyCreate() *cobra.Command {
	var want api.NewKey
	var expires, tenant string
	cmd := &cobra.Command{
		Use:     "create USER",
		Short:   "Create a key for a user of the config, and print it once",
		Example: "  gatehouse key create ana --name laptop --expires 90d",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if want.User = args[0]; cmd.Flags().Changed("expires") {
				if want.Expires, err = parseMoment(expires, +1); err != nil {
					return fmt.Errorf("--expires: %w", err)
				}
			}
			path := "/keys"
			if tenant != "" {
				path = "/tenants/" + url.PathEscape(tenant) + path
			}
			var key api.Key
			if err := a.request(cmd.Context(), http.MethodPost, path, mcp.Marshal(want), &key); err != nil {
				return err
			}
			if a.json {
				return printJSON(key)
			}
			say("%s", key.Secret)
			note("This is key %s of %s. It is not shown again. Send it as \"Authorization: Bearer KEY\", or set GATEHOUSE_KEY.", key.ID, key.User)
			return nil
		},
	}
	cmd.Flags().StringVar(&want.Name, "name", "", "what the key is for")
	cmd.Flags().StringVar(&tenant, "tenant", "", "the user's tenant, for the operator to name")
	cmd.Flags().StringVar(&expires, "expires", "", "when it stops working: 12h, 30d or a date (default never)")
	return cmd
}

func (a *app) keyList() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the issued keys",
		Example: "  gatehouse key list",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printList(cmd.Context(), a, "/keys?", "keys", []string{"ID", "USER", "NAME", "STATE", "CREATED", "EXPIRES"}, func(k api.Key) []string {
				return []string{k.ID, k.User, k.Name, k.State, clock(k.Created), clock(k.Expires)}
			})
		},
	}
}

func (a *app) keyRevoke() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke ID",
		Short:   "Revoke a key at once, given its id or the key itself",
		Example: "  gatehouse key revoke k3jd7sl2qa",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, _, _ := strings.Cut(strings.TrimPrefix(args[0], "gh_"), "_")
			var key api.Key
			if err := a.request(cmd.Context(), http.MethodDelete, "/keys/"+url.PathEscape(id), nil, &key); err != nil {
				return err
			}
			if a.json {
				return printJSON(key)
			}
			say("Revoked key %s of %s.", key.ID, key.User)
			return nil
		},
	}
}
