package cli

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"gatehouse/internal/stage/policy"
)

func (a *app) explain() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use:     "explain --user NAME TOOL [JSON]",
		Short:   "Show what the rules make of a call, and do not make it",
		Example: `  gatehouse explain --user ana orders__refund '{"order_id": "A-1", "amount": 900}'`,
		Args:    takes(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			arguments, err := readArguments(cmp.Or(append(args[1:], "{}")...))
			if err != nil {
				return err
			}
			var e policy.Explanation
			if err := a.request(cmd.Context(), http.MethodPost, "/tools/"+url.PathEscape(args[0])+"/explain?user="+url.QueryEscape(user), arguments, &e); err != nil {
				return err
			}
			if a.json {
				return printJSON(e)
			}
			printExplanation(e)
			return nil
		},
	}
	cmd.Flags().StringVar(&user, "user", "", "who makes the call")
	_ = cmd.MarkFlagRequired("user") // the flag exists
	return cmd
}

func printExplanation(e policy.Explanation) {
	t := newTable()
	for _, field := range [][2]string{
		{"Decision", strings.TrimSuffix(e.Decision+": "+e.Code, ": ")},
		{"By", e.Rule},
		{"Caller is told", e.Message},
		{"Approvers", e.Approvers},
		{"Fields shown", e.Fields},
		{"Masked in results", strings.Join(e.Redact, ", ")},
		{"Masked in arguments", strings.Join(e.RedactArgs, ", ")},
	} {
		if field[1] != "" {
			t.row(field[0], field[1])
		}
	}
	_ = t.flush() // like say, it has nowhere to report that
	for i, step := range e.Steps {
		if i == 0 {
			say("")
		}
		say("  %s %s", step.Rule, cell(step.Outcome, 1000))
	}
}
