package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
	"gatehouse/internal/upstream"
)

func (a *app) status() *cobra.Command {
	return &cobra.Command{
		Use:     "status [SERVER]",
		Short:   "Show the gateway and its servers, or one server with its tools",
		Example: "  gatehouse status\n  gatehouse status files",
		Args:    takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var o api.Overview
			if err := a.get(cmd.Context(), "/status", &o); err != nil {
				return err
			}
			if len(args) == 0 {
				if a.json {
					return printJSON(o)
				}
				return printOverview(o)
			}
			i := slices.IndexFunc(o.Servers, func(s upstream.Status) bool { return s.Name == args[0] })
			if i < 0 {
				return fmt.Errorf("there is no server %q; `gatehouse status` lists them", args[0])
			}
			if a.json {
				return printJSON(o.Servers[i])
			}
			err := printServers(o.Servers[i : i+1])
			for j, name := range o.Servers[i].ToolNames {
				if j == 0 {
					say("\nTools, as grants name them:")
				}
				say("  %s", cell(name, 200))
			}
			return err
		},
	}
}

func printOverview(o api.Overview) error {
	say("Gatehouse %s, up for %s. You are %s.", o.Version, time.Since(o.Started).Round(time.Second), o.User)
	if o.Config != "" {
		say("Config: %s", o.Config)
	}
	if o.ConfigError != "" {
		say("\nThe config on disk is refused, and an earlier one is running:\n%s", o.ConfigError)
	}
	if o.AuditError != "" {
		say("\nCalls are refused, because the audit journal cannot be written: %s", o.AuditError)
	}
	for _, warning := range o.Warnings {
		say("warning: %s", warning)
	}
	if len(o.Servers) == 0 {
		say("\nNo servers. A server block in the config adds one.")
		return nil
	}
	say("")
	return printServers(o.Servers)
}

func printServers(servers []upstream.Status) error {
	t := newTable("SERVER", "STATE", "TRANSPORT", "PROTOCOL", "TOOLS", "CONNECTIONS")
	for _, s := range servers {
		t.row(s.Name, s.State, s.Transport, s.Protocol, strconv.Itoa(s.Tools), strconv.Itoa(s.Connections))
	}
	err := t.flush()
	for _, s := range servers {
		if s.Unpinned > 0 {
			s.Problems = append(s.Problems, fmt.Sprintf("changed definitions wait to be accepted (%d); see `gatehouse pin list`", s.Unpinned))
		}
		if cmp.Or(append([]string{s.Error}, s.Problems...)...) != "" {
			say("")
		}
		if s.Error != "" {
			say("%s: %s\n  `gatehouse logs %[1]s` may say more.", s.Name, cell(s.Error, 500))
		}
		for _, problem := range s.Problems {
			say("%s: %s", s.Name, cell(problem, 500))
		}
	}
	return err
}
