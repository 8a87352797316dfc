package cli

import (
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
)

func (a *app) logs() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:     "logs SERVER",
		Short:   "Show a server's latest stderr, and what happened to its connections",
		Example: "  gatehouse logs files --follow",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			for after := int64(0); ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
				var logs api.Logs
				err := a.get(ctx, fmt.Sprintf("/servers/%s/logs?after=%d", url.PathEscape(args[0]), after), &logs)
				if err == nil {
					err = a.printLogs(logs)
				}
				if ctx.Err() == nil && (err != nil || !follow) {
					return err
				}
				if n := len(logs.Lines); n > 0 {
					after = logs.Lines[n-1].Number
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new lines")
	return cmd
}

func (a *app) printLogs(logs api.Logs) error {
	if a.json {
		return printJSON(logs.Lines...)
	}
	for _, line := range logs.Lines {
		say("%s  %s  %s", clock(line.Time), cell(line.User, 128), line.Text)
	}
	return nil
}
