package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// figures is a small table of numbers.
type figures struct {
	title   string
	columns []column
	names   []string
	rows    [][]float64
}

type column struct {
	name     string
	decimals int
}

func (f *figures) add(name string, values ...float64) {
	f.names, f.rows = append(f.names, name), append(f.rows, values)
}

func reportFigures(out io.Writer, asJSON bool, all ...*figures) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, f := range all {
		if asJSON {
			if err := f.encode(out); err != nil {
				return err
			}
		} else {
			_, _ = fmt.Fprintln(w, f.text())
		}
	}
	return w.Flush()
}

func (f *figures) text() string {
	var b strings.Builder
	b.WriteString(f.title + "\t")
	for _, c := range f.columns {
		b.WriteString(c.name + "\t")
	}
	for i, row := range f.rows {
		fmt.Fprintf(&b, "\n%s\t", f.names[i])
		for j, value := range row {
			fmt.Fprintf(&b, "%.*f\t", f.columns[j].decimals, value)
		}
	}
	return b.String() + "\n"
}

func (f *figures) encode(out io.Writer) error {
	for i, row := range f.rows {
		line := map[string]any{"table": f.title, "row": f.names[i]}
		for j, value := range row {
			line[f.columns[j].name] = value
		}
		if err := json.NewEncoder(out).Encode(line); err != nil {
			return err
		}
	}
	return nil
}
