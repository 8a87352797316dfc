package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"
)

// sample is one measurement.
type sample struct {
	perSecond, p50, p99, max, cpu float64 // times in microseconds
	memory                        float64 // MB
}

func measure(ctx context.Context, t target, l load, duration time.Duration) (sample, error) {
	var clients []*client
	for i := range l.conns {
		c, err := newClient(t, l, i)
		if err != nil {
			return sample{}, err
		}
		defer c.conn.Close()
		clients = append(clients, c)
	}
	if _, err := drive(ctx, t, clients, duration/5); err != nil {
		return sample{}, err
	}
	cpuBefore, _ := usage(t.pids)
	start := time.Now()
	latencies, err := drive(ctx, t, clients, duration)
	if err != nil {
		return sample{}, err
	}
	elapsed := time.Since(start)
	cpu, memory := usage(t.pids)
	slices.Sort(latencies)
	n := float64(len(latencies))
	quantile := func(q float64) float64 { return latencies[int(q*(n-1))].Seconds() * 1e6 }
	return sample{n / elapsed.Seconds(), quantile(0.5), quantile(0.99), quantile(1), (cpu - cpuBefore).Seconds() * 1e6 / n, memory}, nil
}

// drive runs a closed loop on each client. It returns only when the target has
// also finished the work that it put off, so that this is counted.
func drive(ctx context.Context, t target, clients []*client, duration time.Duration) ([]time.Duration, error) {
	latencies, errs := make([][]time.Duration, len(clients)), make([]error, len(clients))
	end := time.Now().Add(duration)
	var running sync.WaitGroup
	for i, c := range clients {
		running.Go(func() {
			errs[i] = c.conn.SetDeadline(end.Add(30 * time.Second))
			for last := time.Now(); errs[i] == nil && (last.Before(end) || len(latencies[i]) == 0); {
				errs[i] = c.call()
				now := time.Now()
				latencies[i], last = append(latencies[i], now.Sub(last)), now
			}
		})
	}
	running.Wait()
	err := cmp.Or(append(errs, ctx.Err())...)
	if err == nil && t.settle != nil {
		err = t.settle(ctx)
	}
	return slices.Concat(latencies...), err
}

// usage returns the CPU time and the resident memory of processes.
func usage(pids []int) (cpu time.Duration, megabytes float64) {
	field := func(path string, i int) int64 {
		text, _ := os.ReadFile(path)
		fields := bytes.Fields(text)
		if i >= len(fields) {
			return 0
		}
		n, _ := strconv.ParseInt(string(fields[i]), 10, 64)
		return n
	}
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, thread := range threads {
			cpu += time.Duration(field(thread, 0))
		}
		megabytes += float64(field(fmt.Sprintf("/proc/%d/statm", pid), 1)*int64(os.Getpagesize())) / 1e6
	}
	return cpu, megabytes
}
