package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gatehouse/internal/config"
	"gatehouse/internal/sandbox"
)

func (a *app) doctor() *cobra.Command {
	var isolation string
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Start real sandboxes, and report on each guarantee",
		Long:    "Start real sandboxes, and report on each guarantee. Run it as the user that runs the gateway.\nThe exit status is 1 if one is missing.",
		Example: "  gatehouse doctor\n  gatehouse doctor --isolation gvisor",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if !slices.Contains(config.Isolations, isolation) {
				return fmt.Errorf("--isolation must be one of %v", config.Isolations)
			}
			checks := sandbox.Doctor(cmd.Context(), sandbox.Isolation(isolation))
			if a.json {
				err = printJSON(checks...)
			} else {
				printChecks(checks)
			}
			if err == nil && slices.ContainsFunc(checks, func(c sandbox.Check) bool { return !c.OK }) {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().StringVar(&isolation, "isolation", config.Isolations[0], "what to try: native, gvisor or landlock")
	return cmd
}

func printChecks(checks []sandbox.Check) {
	for _, c := range checks {
		say("%-7s  %s", map[bool]string{true: "ok", false: "MISSING"}[c.OK], strings.TrimSuffix(c.Name+": "+c.Detail, ": "))
		if c.Fix != "" {
			say("         %s", strings.ReplaceAll(c.Fix, "\n", "\n         "))
		}
	}
}
