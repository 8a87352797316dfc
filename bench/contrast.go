package main

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
)

// contrast is figures that are taken together, by turns without and with a sandbox.
type contrast struct {
	names   []string
	repeats int // in a round
	measure func(isolation string) ([]float64, error)
	pairs   [][2][]float64
}

func (c *contrast) round() (err error) {
	for range c.repeats {
		var pair [2][]float64
		for turn := range 2 {
			side := (turn + len(c.pairs)) % 2 // neither always goes first
			if pair[side], err = c.measure([]string{"none", "native"}[side]); err != nil {
				return err
			}
		}
		c.pairs = append(c.pairs, pair)
	}
	return nil
}

type contrastRow struct {
	Figure     string  `json:"figure"`
	Unconfined float64 `json:"unconfined"`
	Confined   float64 `json:"confined"`
	Difference float64 `json:"difference"`
	Ratio      float64 `json:"ratio"`
}

func (c *contrast) row(i int) contrastRow {
	of := func(f func(without, with float64) float64) float64 {
		var values []float64
		for _, pair := range c.pairs {
			values = append(values, f(pair[0][i], pair[1][i]))
		}
		return median(values)
	}
	return contrastRow{
		c.names[i], of(func(a, _ float64) float64 { return a }), of(func(_, b float64) float64 { return b }),
		of(func(a, b float64) float64 { return b - a }), of(func(a, b float64) float64 { return b / a }),
	}
}

func reportContrasts(out io.Writer, all []*contrast, asJSON bool) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	if !asJSON {
		_, _ = fmt.Fprintln(w, "\tunconfined\tconfined\tdifference\tratio\t")
	}
	for _, c := range all {
		for i := range c.names {
			if r := c.row(i); !asJSON {
				_, _ = fmt.Fprintf(w, "%s\t%.1f\t%.1f\t%+.1f\t%.2f\t\n", r.Figure, r.Unconfined, r.Confined, r.Difference, r.Ratio)
			} else if err := json.NewEncoder(out).Encode(r); err != nil {
				return err
			}
		}
	}
	return w.Flush()
}
