package cli

import (
	"context"
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
	"gatehouse/internal/config"
)

func (a *app) tools() *cobra.Command {
	var user string
	var lint bool
	cmd := &cobra.Command{
		Use:     "tools",
		Short:   "List the tools that you, or another user, may call",
		Example: "  gatehouse tools\n  gatehouse tools --user ana\n  gatehouse tools --lint",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if lint {
				return a.lint(cmd.Context(), user)
			}
			list, err := getAll[api.Tool](cmd.Context(), a, "/tools?user="+url.QueryEscape(user), "tools")
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(list...)
			}
			if !slices.ContainsFunc(list, func(t api.Tool) bool { return t.Name != config.ReadResult }) {
				note("No tool is granted. An allow block in a role grants some; `gatehouse status SERVER` shows their names.")
			}
			t := newTable("TOOL", "RISK", "DESCRIPTION")
			for _, tool := range list {
				t.row(tool.Name, tool.Risk, cell(tool.Description, 70))
			}
			return t.flush()
		},
	}
	cmd.Flags().StringVar(&user, "user", "", "list what this user may call (for admins)")
	cmd.Flags().BoolVar(&lint, "lint", false, "find what makes models choose badly, and show what each server costs in tokens")
	return cmd
}

func (a *app) lint(ctx context.Context, user string) error {
	var report api.Lint
	if err := a.get(ctx, "/tools/lint?user="+url.QueryEscape(user), &report); err != nil {
		return err
	}
	if a.json {
		return printJSON(report)
	}
	for _, f := range report.Findings {
		say("%s: %s: %s", f.Tool, f.Kind, cell(f.Message, 500))
	}
	say("%d findings. A full list of tools costs about:\n", len(report.Findings))
	t, tools, tokens := newTable("SERVER", "TOOLS", "TOKENS"), 0, 0
	for _, cost := range report.Costs {
		t.row(cost.Server, strconv.Itoa(cost.Tools), strconv.Itoa(cost.Tokens))
		tools, tokens = tools+cost.Tools, tokens+cost.Tokens
	}
	t.row("in all", strconv.Itoa(tools), strconv.Itoa(tokens))
	return t.flush()
}
