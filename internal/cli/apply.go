package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

func (a *app) apply() *cobra.Command {
	var change api.DocumentChange
	cmd := &cobra.Command{
		Use:     "apply FILE",
		Short:   "Check your tenant's document, show who gains or loses tools, and put it in force",
		Example: "  gatehouse apply team.hcl --dry-run\n  gatehouse apply team.hcl",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if change.Text, err = config.ReadText(args[0]); err != nil {
				return err
			}
			if len(change.Text) > config.MaxDocument || !utf8.ValidString(change.Text) {
				return fmt.Errorf("%s must be text of up to %d KiB, in UTF-8 or in UTF-16 with a byte order mark", args[0], config.MaxDocument>>10)
			}
			return a.change(cmd.Context(), "/documents", mcp.Marshal(change))
		},
	}
	cmd.Flags().BoolVar(&change.DryRun, "dry-run", false, "change nothing")
	return cmd
}

func (a *app) change(ctx context.Context, path string, body []byte) error {
	var applied api.Applied
	if err := a.request(ctx, http.MethodPost, path, body, &applied); err != nil {
		return err
	}
	if a.json {
		return printJSON(applied)
	}
	for _, warning := range applied.Warnings {
		note("warning: %s", warning)
	}
	for _, change := range applied.Changes {
		say("%s", strings.Join(change.Users, ", "))
		for _, tool := range change.Gains {
			say("  + %s", cell(tool, 200))
		}
		for _, tool := range change.Loses {
			say("  - %s", cell(tool, 200))
		}
	}
	if len(applied.Changes) == 0 {
		say("Nobody gains or loses a tool.")
	}
	if applied.Version == 0 {
		say("It is valid, and its tests pass (%d). Nothing is changed.", applied.Tests)
	} else {
		say("Version %d is in force. Its tests pass (%d).", applied.Version, applied.Tests)
	}
	return nil
}

func (a *app) document() *cobra.Command {
	var dryRun bool
	restore := &cobra.Command{
		Use:     "restore VERSION",
		Short:   "Apply an earlier version as a new one",
		Example: "  gatehouse document restore 3",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.change(cmd.Context(), fmt.Sprintf("/documents/%s/restore?dry_run=%t", url.PathEscape(args[0]), dryRun), nil)
		},
	}
	restore.Flags().BoolVar(&dryRun, "dry-run", false, "change nothing")
	return group("document", "Show and restore the versions of your tenant's document", restore,
		&cobra.Command{
			Use:     "list",
			Short:   "List the versions, newest first",
			Example: "  gatehouse document list",
			Args:    takes(0, 0),
			RunE: func(cmd *cobra.Command, _ []string) error {
				return printList(cmd.Context(), a, "/documents?", "documents", []string{"VERSION", "TIME", "AUTHOR"}, func(d api.Document) []string {
					return []string{strconv.Itoa(d.Version), clock(d.Time), d.Author}
				})
			},
		},
		&cobra.Command{
			Use:     "show [VERSION]",
			Short:   "Print a version, by default the latest",
			Example: "  gatehouse document show > team.hcl",
			Args:    takes(0, 1),
			RunE: func(cmd *cobra.Command, args []string) error {
				var d api.Document
				if err := a.get(cmd.Context(), "/documents/"+url.PathEscape(append(args, "0")[0]), &d); err != nil {
					return err
				}
				if a.json {
					return printJSON(d)
				}
				printText(strings.TrimSuffix(d.Text, "\n"))
				return nil
			},
		})
}

func (a *app) tenants() *cobra.Command {
	return &cobra.Command{
		Use:     "tenants",
		Short:   "List the tenants (for the operator)",
		Example: "  gatehouse tenants",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printList(cmd.Context(), a, "/tenants?", "tenants", []string{"TENANT", "ADMINS", "BORROWS"}, func(t api.Tenant) []string {
				return []string{t.Name, strings.Join(t.Admins, ", "), strings.Join(t.Lent, ", ")}
			})
		},
	}
}
