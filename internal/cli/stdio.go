package cli

import (
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"gatehouse/internal/bridge"
)

func (a *app) stdio() *cobra.Command {
	return &cobra.Command{
		Use:   "stdio [SERVER]",
		Short: "Be an MCP server on standard input and output, for clients that only launch commands",
		Long: "Relay MCP between standard input and output and a running gateway.\n" +
			"With SERVER, serve only that one, under its own tool names.",
		Example: `  {"command": "gatehouse", "args": ["stdio"], "env": {"GATEHOUSE_KEY": "gh_…"}}`,
		Args:    takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := "/mcp"
			if len(args) == 1 {
				path += "/" + url.PathEscape(args[0])
			}
			return bridge.Run(cmd.Context(), func() (string, string, error) {
				base, key, err := a.gateway()
				return base + path, key, err
			}, os.Stdin, os.Stdout)
		},
	}
}
