package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"gatehouse/internal/api"
	"gatehouse/internal/audit"
)

func (a *app) audit() *cobra.Command {
	return group("audit", "Read the audit log", a.auditList(), a.auditShow())
}

func (a *app) auditList() *cobra.Command {
	var since string
	var limit int
	filters := map[string]*string{}
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List calls and refusals, newest first",
		Example: "  gatehouse audit list --user ana --since 1h\n  gatehouse audit list --outcome forbidden --limit 0 --json",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			query := url.Values{}
			for name, value := range filters {
				query.Set(name, *value)
			}
			if since != "" {
				t, err := parseMoment(since, -1)
				if err != nil {
					return fmt.Errorf("--since: %w", err)
				}
				query.Set("since", t.UTC().Format(time.RFC3339Nano))
			}
			if limit < 0 {
				return errors.New("--limit cannot be negative")
			}
			if a.json && !cmd.Flags().Changed("limit") {
				limit = 0 // a program would not notice that the list was cut
			}
			return a.listAudit(cmd.Context(), query, cmp.Or(limit, math.MaxInt))
		},
	}
	for name, usage := range map[string]string{
		"user": "only this user's", "tool": "only calls to this tool, by its full name", "trace": "only those with this trace id",
		"outcome": "only those that ended so: ok, tool_error, forbidden, timeout, …",
	} {
		filters[name] = cmd.Flags().String(name, "", usage)
	}
	cmd.Flags().StringVar(&since, "since", "", "only those after this: 15m, 7d, or a date")
	cmd.Flags().IntVarP(&limit, "limit", "n", 50, "at most this many, or 0 for all, which is the default with --json")
	return cmd
}

func (a *app) listAudit(ctx context.Context, query url.Values, limit int) error {
	for first := true; ; first = false {
		query.Set("limit", strconv.Itoa(min(limit, api.MaxAuditPage)))
		var page api.AuditPage
		err := a.get(ctx, "/audit?"+query.Encode(), &page)
		switch {
		case err != nil:
		case a.json:
			err = printJSON(page.Records...)
		case len(page.Records) > 0:
			err = printRecords(page.Records)
		case first:
			note("No records match.")
		}
		if err != nil || page.Next == "" {
			return err
		}
		if limit -= len(page.Records); limit == 0 {
			note("There may be older records: --limit 0 lists all.")
			return nil
		}
		query.Set("before", page.Next)
	}
}

func printRecords(records []audit.Record) error {
	t := newTable("ID", "TIME", "USER", "CALL", "OUTCOME", "MS", "ARGUMENTS")
	for _, r := range records {
		outcome := r.Outcome
		if r.Count > 0 {
			outcome += fmt.Sprintf(" ×%d", r.Count)
		}
		t.row(r.ID, clock(r.Time), r.User, cell(cmp.Or(r.Tool, r.Method), 48), outcome, fmt.Sprintf("%.1f", r.Duration), cell(r.Arguments, 50))
	}
	return t.flush()
}

func (a *app) auditShow() *cobra.Command {
	return &cobra.Command{
		Use:     "show ID",
		Short:   "Show one record whole",
		Example: "  gatehouse audit show hpq3k1x9ze",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var r audit.Record
			if err := a.get(cmd.Context(), "/audit/"+url.PathEscape(args[0]), &r); err != nil {
				return err
			}
			if a.json {
				return printJSON(r)
			}
			number := func(n int) string {
				if n == 0 {
					return ""
				}
				return strconv.Itoa(n)
			}
			t := newTable()
			for _, field := range [][2]string{
				{"ID", r.ID},
				{"Time", r.Time.Local().Format(time.RFC3339Nano)},
				{"User", r.User},
				{"Key", r.Key},
				{"Method", r.Method},
				{"Tool", r.Tool},
				{"Risk", r.Risk},
				{"Outcome", r.Outcome},
				{"Count", number(r.Count)},
				{"Rule", r.Rule},
				{"Approval", r.Approval},
				{"Detail", r.Detail},
				{"Duration", fmt.Sprintf("%g ms", r.Duration)},
				{"Trace", r.Trace},
				{"Arguments", r.Arguments},
				{"Argument bytes", number(r.ArgumentsSize)},
				{"Result", r.Result},
				{"Result bytes", number(r.ResultSize)},
				{"Result SHA-256", r.ResultHash},
			} {
				if field[1] != "" {
					t.row(field[0], field[1])
				}
			}
			return t.flush()
		},
	}
}
