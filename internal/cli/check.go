package cli

import (
	"cmp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gatehouse/internal/config"
	"gatehouse/internal/stage/policy"
)

func (a *app) check() *cobra.Command {
	return &cobra.Command{
		Use:     "check [FILE]",
		Short:   "Check a config and run its test blocks, with no gateway",
		Long:    "Check a config and run its test blocks, with no gateway.\nIt connects only to servers that have several versions, to compare their tools.",
		Example: "  gatehouse check\n  gatehouse check gatehouse.hcl",
		Args:    takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			src, err := config.Read(cmp.Or(append(args, a.config)...))
			var cfg *config.Config
			if err == nil {
				cfg, err = config.Load(src)
			}
			if a.json && err != nil {
				return cmp.Or(printJSON(map[string]any{"valid": false, "error": err.Error()}), errReported)
			}
			if err != nil {
				return err
			}
			versions := compareVersions(cmd.Context(), src, cfg)
			tests := []policy.TestResult{}
			for _, tenant := range cfg.All() {
				tests = append(tests, policy.RunTests(tenant, time.Hour)...)
			}
			failed := slices.DeleteFunc(slices.Clone(tests), func(t policy.TestResult) bool { return t.Passed })
			if a.json {
				err = printJSON(map[string]any{"valid": len(failed) == 0, "config": cfg.Path, "servers": len(cfg.Servers), "warnings": cfg.Warnings, "tests": tests, "versions": versions})
			} else {
				for _, finding := range versions {
					say("%s", finding)
				}
				printCheck(src, cfg, len(tests), failed)
			}
			if err == nil && len(failed) > 0 {
				return errReported
			}
			return err
		},
	}
}

func printCheck(src config.Source, cfg *config.Config, tests int, failed []policy.TestResult) {
	for _, warning := range cfg.Warnings {
		note("warning: %s", warning)
	}
	for _, t := range failed {
		say("FAIL %q (%s) expects %s, and gets:", t.Name, t.Source, t.Expect)
		printExplanation(t.Explanation)
		say("")
	}
	switch {
	case cfg.Path == "":
		say("There is no config at %s, so the default applies.", src.Path)
	case len(failed) > 0:
		say("%s loads, but %d of its %d tests fail.", cfg.Path, len(failed), tests)
	case tests > 0:
		say("%s is valid, and its tests pass (%d).", cfg.Path, tests)
	default:
		say("%s is valid.", cfg.Path)
	}
}
