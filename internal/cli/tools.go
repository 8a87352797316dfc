package cli

import (
	"net/url"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
)

func (a *app) tools() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use:     "tools",
		Short:   "List the tools that you, or another user, may call",
		Example: "  gatehouse tools\n  gatehouse tools --user ana",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var list api.Tools
			if err := a.get(cmd.Context(), "/tools?user="+url.QueryEscape(user), &list); err != nil {
				return err
			}
			if a.json {
				return printJSON(list.Tools...)
			}
			if len(list.Tools) == 0 {
				note("No tool is granted. An allow block in a role grants some; `gatehouse status SERVER` shows their names.")
				return nil
			}
			t := newTable("TOOL", "RISK", "DESCRIPTION")
			for _, tool := range list.Tools {
				t.row(tool.Name, tool.Risk, cell(tool.Description, 70))
			}
			return t.flush()
		},
	}
	cmd.Flags().StringVar(&user, "user", "", "list what this user may call (for admins)")
	return cmd
}
