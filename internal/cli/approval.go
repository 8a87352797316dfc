package cli

import (
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
	"gatehouse/internal/mcp"
	"gatehouse/internal/stage/approval"
	"gatehouse/internal/upstream/catalog"
)

func (a *app) approval() *cobra.Command {
	var rejection api.Rejection
	reject := a.decide("reject", "Reject a call", &rejection)
	reject.Flags().StringVar(&rejection.Reason, "reason", "", "what the caller is told")
	return group("approval", "List, approve and reject calls that wait for a person",
		a.approvalList(), a.decide("approve", "Let a call through, once", nil), reject)
}

func (a *app) approvalList() *cobra.Command {
	var state string
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the approvals that you asked for or may give; an admin sees all",
		Example: "  gatehouse approval list\n  gatehouse approval list --state all",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := getAll[api.Approval](cmd.Context(), a, "/approvals?state="+url.QueryEscape(state), "approvals")
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(list...)
			}
			if len(list) == 0 {
				note("There are none.")
			}
			for _, item := range list {
				// Whole, and with nothing invisible, since this is what gets approved.
				say("%s  %s  %s calls %s\n  needs %s, and expires %s\n  %s\n", item.ID, item.State, item.User, cell(item.Tool, 300),
					item.Needs, clock(item.Expires), catalog.Visible(string(mcp.Canonical(mcp.Raw(item.Arguments)))))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&state, "state", approval.Pending, "pending, approved, rejected or all")
	return cmd
}

func (a *app) decide(verb, short string, rejection *api.Rejection) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " ID",
		Short:   short,
		Example: "  gatehouse approval " + verb + " k3jd7sl2qaxm",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var body []byte
			if rejection != nil {
				body = mcp.Marshal(rejection)
			}
			var item api.Approval
			if err := a.request(cmd.Context(), http.MethodPost, "/approvals/"+url.PathEscape(args[0])+"/"+verb, body, &item); err != nil {
				return err
			}
			switch {
			case a.json:
				return printJSON(item)
			case item.State == approval.Pending:
				say("Your approval is noted. In all, the call needs %s.", item.Needs)
			default:
				say("The call of %s to %s is %s.", item.User, cell(item.Tool, 300), item.State)
			}
			return nil
		},
	}
}
