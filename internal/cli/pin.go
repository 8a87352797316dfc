package cli

import (
	"cmp"
	"math"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
	"gatehouse/internal/mcp"
	"gatehouse/internal/upstream/catalog"
)

func (a *app) pin() *cobra.Command {
	return group("pin", "Review and accept changes to servers' tool definitions",
		&cobra.Command{
			Use:     "list",
			Short:   "Show how definitions differ from the pinned ones",
			Example: "  gatehouse pin list",
			Args:    takes(0, 0),
			RunE: func(cmd *cobra.Command, _ []string) error {
				list, err := getAll[catalog.Change](cmd.Context(), a, "/pins?", "changes")
				if err != nil {
					return err
				}
				return a.printChanges(list, false)
			},
		},
		&cobra.Command{
			Use:     "accept [ID | TOOL | SERVER]...",
			Short:   "Accept changes; with no names, all of them",
			Long:    "Accept changes; with no names, all of them. An id stands for the very definition that `pin list` showed.",
			Example: "  gatehouse pin accept 3fa1c09e5b7d2246\n  gatehouse pin accept files",
			Args:    takes(0, math.MaxInt),
			RunE: func(cmd *cobra.Command, args []string) error {
				var list api.Changes
				if err := a.request(cmd.Context(), http.MethodPost, "/pins/accept", mcp.Marshal(api.Acceptance{Names: args}), &list); err != nil {
					return err
				}
				return a.printChanges(list.Changes, true)
			},
		})
}

var meanwhile = map[string]string{
	catalog.NewTool:       "is new, and withheld",
	catalog.ProseChanged:  "has new prose; the pinned text is served",
	catalog.SchemaChanged: "has a new schema or new hints; calls are refused",
}

func (a *app) printChanges(changes []catalog.Change, accepted bool) error {
	if a.json {
		return printJSON(changes...)
	}
	if len(changes) == 0 {
		note("Every definition is as it was pinned.")
	}
	for _, c := range changes {
		state := meanwhile[c.Kind]
		if accepted {
			state = "is accepted"
		}
		say("%s  %s %s\n  %s\n", c.ID, cell(cmp.Or(c.Tool, c.Server), 300), state, strings.ReplaceAll(strings.TrimSpace(c.Diff), "\n", "\n  "))
	}
	return nil
}
