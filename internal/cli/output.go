package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"gatehouse/internal/expr"
	"gatehouse/internal/mcp"
)

// printable defuses text from a server or a caller for a terminal, where an
// escape sequence could rewrite the screen or hide a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

// cell fits text on one line of at most width characters.
func cell(text string, width int) string {
	runes := []rune(printable(strings.Join(strings.Fields(text), " ")))
	if len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	if len(runes) == 0 {
		return "-"
	}
	return string(runes)
}

func say(format string, args ...any) { fmt.Println(printable(fmt.Sprintf(format, args...))) }

// note says something that is not the command's output.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, printable(fmt.Sprintf(format, args...)))
}

// table prints aligned columns.
type table struct{ w *tabwriter.Writer }

func newTable(headings ...string) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t table) row(cells ...string) {
	for i := range cells {
		cells[i] = cell(cells[i], 2000)
	}
	_, _ = io.WriteString(t.w, strings.Join(cells, "\t")+"\n") // flush reports it
}

func (t table) flush() error { return t.w.Flush() }

// printJSON prints each value on a line of its own.
func printJSON[T any](values ...T) error {
	w := bufio.NewWriter(os.Stdout)
	for _, v := range values {
		_, _ = w.Write(append(mcp.Marshal(v), '\n')) // Flush reports it
	}
	return w.Flush()
}

func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// parseMoment reads a date, a time, or a span such as "30d" that is counted
// from now in the given direction.
func parseMoment(text string, direction int) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	for _, layout := range []string{time.DateOnly, time.DateTime} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, nil
		}
	}
	span, err := expr.ParseDuration(text)
	if err != nil || span <= 0 {
		return time.Time{}, errors.New("give a span such as 90m, 12h or 30d, a date such as 2030-01-31, or an RFC 3339 time")
	}
	return time.Now().Add(time.Duration(direction) * span), nil
}
