// Package cli is the gatehouse command. But for serve, check, doctor and
// inspect, each command is a client of a running gateway's API.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"gatehouse/internal/mcp"
	"gatehouse/internal/sandbox"
)

// app holds the flags that every command takes.
type app struct {
	config  string
	dataDir string
	json    bool
}

// errReported fails a command that has already said why.
var errReported = errors.New("reported")

// Main runs the command line and returns the exit status.
func Main() int {
	sandbox.Main()
	a := new(app)
	root := &cobra.Command{
		Use:           "gatehouse",
		Short:         "One authenticated, audited endpoint between AI agents and their MCP servers",
		Version:       mcp.Build,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.config, "config", "", "config file, or folder of *.hcl (default $GATEHOUSE_CONFIG, else gatehouse.hcl in your config folder)")
	flags.StringVar(&a.dataDir, "data-dir", "", "data folder, in place of the config's data_dir")
	flags.BoolVar(&a.json, "json", false, "print JSON; a list is one object a line")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(a.serve(), a.check(), a.status(), a.logs(), a.tools(), a.call(), a.key(), a.audit(), a.inspect(), a.stdio(),
		a.explain(), a.approval(), a.pin(), a.secret(), a.breaker(), a.doctor(), a.upgrade(),
		a.apply(), a.document(), a.tenants(), a.login(), a.logout())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		note("gatehouse: %v", err)
		if a.json {
			_ = printJSON(map[string]string{"error": err.Error()})
		}
	}
	return 1
}

// takes checks the number of arguments, and shows the usage if it is wrong.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// group is a command that only holds others. It fails on a misspelled one.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}
