package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"gatehouse/internal/config"
)

func (a *app) check() *cobra.Command {
	return &cobra.Command{
		Use:     "check [FILE]",
		Short:   "Check a config without running it",
		Example: "  gatehouse check\n  gatehouse check gatehouse.hcl",
		Args:    takes(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			src, err := config.Read(cmp.Or(append(args, a.config)...))
			var cfg *config.Config
			if err == nil {
				cfg, err = config.Load(src)
			}
			switch {
			case a.json && err != nil:
				return cmp.Or(printJSON(map[string]any{"valid": false, "error": err.Error()}), errReported)
			case a.json:
				return printJSON(map[string]any{"valid": true, "config": cfg.Path, "servers": len(cfg.Servers), "warnings": cfg.Warnings})
			case err != nil:
				return err
			}
			for _, warning := range cfg.Warnings {
				note("warning: %s", warning)
			}
			if cfg.Path == "" {
				say("There is no config at %s, so the default applies.", src.Path)
			} else {
				say("%s is valid.", cfg.Path)
			}
			return nil
		},
	}
}
