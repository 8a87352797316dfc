package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// series is the samples of one target under one load, one for each round.
type series struct {
	target  target
	load    load
	nginx   *series // under the same load
	samples []sample
}

type row struct {
	Era       string  `json:"era"`
	Bytes     int     `json:"bytes"`
	Conns     int     `json:"connections"`
	Target    string  `json:"target"`
	PerSecond float64 `json:"calls_per_second"`
	Share     float64 `json:"share_of_nginx"`
	P50       float64 `json:"p50_us"`
	P99       float64 `json:"p99_us"`
	CPU       float64 `json:"cpu_us_per_call"`
	Memory    float64 `json:"memory_mb"`
}

func (s *series) median(of func(round int, x sample) float64) float64 {
	values := make([]float64, len(s.samples))
	for i, x := range s.samples {
		values[i] = of(i, x)
	}
	return median(values)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// row gives the medians, with calls a second also as a share of base's.
func (s *series) row(base *series) row {
	return row{
		Era: s.load.era, Bytes: s.load.size, Conns: s.load.conns, Target: s.target.name,
		PerSecond: s.median(func(_ int, x sample) float64 { return x.perSecond }),
		Share:     s.median(func(round int, x sample) float64 { return x.perSecond / base.samples[round].perSecond }),
		P50:       s.median(func(_ int, x sample) float64 { return x.p50 }),
		P99:       s.median(func(_ int, x sample) float64 { return x.p99 }),
		CPU:       s.median(func(_ int, x sample) float64 { return x.cpu }),
		Memory:    s.median(func(_ int, x sample) float64 { return x.memory }),
	}
}

func report(out io.Writer, all []*series, asJSON bool) error {
	if asJSON {
		for _, s := range all {
			if err := json.NewEncoder(out).Encode(s.row(s.nginx)); err != nil {
				return err
			}
		}
		return nil
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(w, "era\tbytes\tconns\ttarget\tcalls/s\tof nginx\tp50 µs\tp99 µs\tCPU µs/call\tMB\t")
	for _, s := range all {
		r, cost := s.row(s.nginx), "-\t-"
		if len(s.target.pids) > 0 {
			cost = fmt.Sprintf("%.1f\t%.0f", r.CPU, r.Memory)
		}
		_, _ = fmt.Fprintf(w, "%s\t%d\t%d\t%s\t%.0f\t%.2f\t%.0f\t%.0f\t%s\t\n", r.Era, r.Bytes, r.Conns, r.Target, r.PerSecond, r.Share, r.P50, r.P99, cost)
	}
	return w.Flush()
}
