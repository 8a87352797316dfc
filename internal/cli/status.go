package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
	"gatehouse/internal/config"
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
			return printServer(o.Servers[i])
		},
	}
}

func printOverview(o api.Overview) error {
	say("Gatehouse %s, up for %s. You are %s.", o.Version, time.Since(o.Started).Round(time.Second), o.User)
	if o.Tenant != config.DefaultTenant {
		say("Tenant: %s", o.Tenant)
	}
	if o.DocumentError != "" {
		say("\nNobody is granted anything, because the tenant's document no longer loads. Apply one that does:\n%s", o.DocumentError)
	}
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
	if len(o.Stopped) > 0 {
		say("")
		_ = printStops(o.Stopped) // the servers' table reports a failure to write
	}
	if len(o.Servers) == 0 {
		say("\nNo servers. A server block in the config adds one.")
		return nil
	}
	say("")
	return printServers(o.Servers, true)
}

func printServers(servers []upstream.Status, brief bool) error {
	t := newTable("SERVER", "STATE", "TRANSPORT", "ISOLATION", "PROTOCOL", "TOOLS", "CONNECTIONS")
	for _, s := range servers {
		t.row(s.Name, s.State, s.Transport, s.Isolation, s.Protocol, strconv.Itoa(s.Tools), strconv.Itoa(s.Connections))
	}
	err := t.flush()
	for _, s := range servers {
		err = cmp.Or(err, printVersions(s))
		if s.Unpinned > 0 {
			s.Problems = append(s.Problems, fmt.Sprintf("changed definitions wait to be accepted (%d); see `gatehouse pin list`", s.Unpinned))
		}
		if len(s.Blocked) > 0 && brief {
			s.Problems = append(s.Problems, fmt.Sprintf("its sandbox has blocked something; see `gatehouse status %s`", s.Name))
		}
		if s.ExpiredLocks > 0 {
			s.Problems = append(s.Problems, fmt.Sprintf("locks have expired after calls whose outcome is unknown (%d)", s.ExpiredLocks))
		}
		for _, e := range s.Endpoints {
			if e.Error != "" && e.Error != s.Error {
				s.Problems = append(s.Problems, fmt.Sprintf("%s is down: %s", cmp.Or(e.URL, e.Name), e.Error))
			}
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

func printVersions(s upstream.Status) error {
	if len(s.Versions) == 0 {
		return nil
	}
	say("")
	t := newTable("VERSION", "WEIGHT", "CALLS", "SUCCESS", "P50 MS", "P99 MS", "TAKEN OUT")
	for _, v := range s.Versions {
		figures := []string{"", "", ""}
		if v.Calls > 0 {
			figures = []string{fmt.Sprintf("%.1f%%", 100*v.Success), fmt.Sprintf("%.1f", v.P50), fmt.Sprintf("%.1f", v.P99)}
		}
		t.row(slices.Concat([]string{s.Name + "@" + v.Name, fmt.Sprint(v.Weight), fmt.Sprint(v.Calls)}, figures, []string{v.Out})...)
	}
	err := t.flush()
	for _, v := range s.Versions {
		for _, change := range v.Breaks {
			say("%s@%s would break callers: %s", s.Name, v.Name, cell(change, 500))
		}
	}
	return err
}

func printServer(s upstream.Status) error {
	err := printServers([]upstream.Status{s}, false)
	if len(s.Endpoints) > 0 {
		say("")
		t := newTable("ENDPOINT", "URL", "ROLE", "STATE")
		for _, e := range s.Endpoints {
			t.row(e.Name, e.URL, map[bool]string{false: "primary", true: "standby"}[e.Standby], e.State)
		}
		err = cmp.Or(err, t.flush())
	}
	printBlocked(s.Blocked)
	if len(s.Allow) > 0 {
		// The server chose what to try, so this is no recommendation.
		say("\nIf it should be allowed all that, set these in its sandbox block:\n  %s", strings.Join(s.Allow, "\n  "))
	}
	for i, name := range s.ToolNames {
		if i == 0 {
			say("\nTools, as grants name them:")
		}
		say("  %s", cell(name, 200))
	}
	return err
}

func printBlocked(blocked []upstream.Blocked) {
	for i, b := range blocked {
		if i == 0 {
			say("\nBlocked by its sandbox:")
		}
		say("  %s (%d×): %s", cell(b.What, 300), b.Count, cell(b.Reason, 300))
	}
}
