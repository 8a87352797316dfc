package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

const sandboxConfig = `server "stdio-%[1]s" {
  command   = [%[2]q, "echo", "stdio", "modern"]
  isolation = %[1]q
  tool "*" { risk = "read" }
}
server "stdio-fresh-%[1]s" {
  command   = [%[2]q, "errand"]
  isolation = %[1]q
  idle      = "50ms"
  tool "*" { risk = "read" }
}
server "stdio-egress-%[1]s" {
  command   = [%[2]q, "errand"]
  isolation = %[1]q
  sandbox { %[3]s }
}
`

// pause lets an idle process end, and a spare interpreter start.
const pause = 150 * time.Millisecond

// sandboxLab measures the same things with and without a sandbox.
type sandboxLab struct {
	*lab
	*options
	sink, python string
}

func runSandbox(ctx context.Context, o *options) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	go sink(listener)
	// A version manager's shim would slow the bare interpreter alone.
	python, err := exec.CommandContext(ctx, "python3", "-c", "import sys; print(sys.executable)").Output()
	if err != nil {
		return fmt.Errorf("find python3: %w", err)
	}
	s := &sandboxLab{options: o, sink: listener.Addr().String(), python: strings.TrimSpace(string(python))}
	s.lab, err = startLab(ctx, o, func(l *lab, ctx context.Context, o *options) error {
		return l.serve(ctx, o, fmt.Sprintf(sandboxConfig, "none", l.self, "")+fmt.Sprintf(sandboxConfig, "native", l.self, fmt.Sprintf("network = [%q]", s.sink)))
	})
	if err != nil {
		return err
	}
	defer s.close()
	all := s.contrasts(ctx)
	for round := range o.rounds {
		fmt.Fprintf(os.Stderr, "\rround %d of %d ", round+1, o.rounds)
		for _, c := range all {
			if err := c.round(); err != nil {
				return fmt.Errorf("%s: %w", c.names[0], err)
			}
		}
	}
	fmt.Fprintln(os.Stderr)
	return reportContrasts(os.Stdout, all, o.json)
}

func (s *sandboxLab) contrasts(ctx context.Context) []*contrast {
	repeats := max(1, int(s.duration/pause))
	all := []*contrast{{names: []string{"first answer of a fresh process, ms"}, repeats: repeats, measure: s.start}}
	for _, conns := range s.conns {
		all = append(all, &contrast{
			names: []string{fmt.Sprintf("calls/s, %d at once", conns), fmt.Sprintf("p50 µs, %d at once", conns), fmt.Sprintf("p99 µs, %d at once", conns)},
			// Short turns, since the difference is far smaller than the machine's drift.
			repeats: 4,
			measure: func(isolation string) ([]float64, error) {
				x, err := measure(ctx, s.tool("stdio-"+isolation+"__read"), load{era: modern, size: s.sizes[0], conns: conns}, s.duration/4)
				return []float64{x.perSecond, x.p50, x.p99}, err
			},
		})
	}
	for _, pace := range []struct {
		name string
		wait time.Duration
	}{{"print(1), ms", pause}, {"print(1) back to back, ms", 0}} {
		all = append(all, &contrast{names: []string{pace.name}, repeats: 1, measure: func(isolation string) ([]float64, error) {
			return s.printOne(isolation, max(repeats, 3), pace.wait)
		}})
	}
	for _, direction := range []string{"up", "down"} {
		all = append(all, &contrast{names: []string{"egress " + direction + ", MB/s"}, repeats: 2, measure: func(isolation string) ([]float64, error) {
			perSecond, _, err := s.ask("stdio-egress-"+isolation+"__read", fmt.Sprintf(`{"text":"%s %s %s"}`, direction, s.sink, s.duration/2))
			return []float64{perSecond / 1e6}, err
		}})
	}
	return all
}

func (s *sandboxLab) tool(name string) target {
	t := s.gatehouse
	t.tool = name
	return t
}

// ask makes one call whose answer is a number, and returns that and the milliseconds that it took.
func (s *sandboxLab) ask(tool, arguments string) (answer, took float64, err error) {
	c, err := newClient(s.tool(tool), load{era: modern, size: stampDigits}, 0)
	if err != nil {
		return 0, 0, err
	}
	defer c.conn.Close()
	_, body, _ := bytes.Cut(c.request, []byte("\r\n\r\n"))
	request := c.frame(strings.NewReplacer(`{"text":`+string(c.text)+`}`, arguments, `"id":`+string(c.id), `"id":1`).Replace(string(body)))
	start := time.Now()
	err = c.roundTrip(request)
	took = time.Since(start).Seconds() * 1e3
	answer, notNumber := strconv.ParseFloat(strings.TrimSuffix(strings.Trim(string(valueOf(c.body.Bytes(), `"text":`)), `"`), `\n`), 64)
	if err == nil && notNumber != nil {
		err = fmt.Errorf("wrong reply: %.400s", c.body.Bytes())
	}
	return answer, took, err
}

func (s *sandboxLab) start(isolation string) ([]float64, error) {
	for range 20 {
		time.Sleep(pause)
		if calls, took, err := s.ask("stdio-fresh-"+isolation+"__read", `{"text":"count"}`); err != nil || calls == 1 {
			return []float64{took}, err
		}
	}
	return nil, errors.New("the idle process never ended")
}

// printOne returns the mean of some runs: of run_code, or of python3 with no gateway at all.
func (s *sandboxLab) printOne(isolation string, runs int, wait time.Duration) ([]float64, error) {
	run := func() (float64, error) {
		_, took, err := s.ask("run_code", `{"language":"python","source":"print(1)"}`)
		return took, err
	}
	if isolation == "none" {
		run = func() (float64, error) {
			start := time.Now()
			_, err := exec.Command(s.python, "-c", "print(1)").Output()
			return time.Since(start).Seconds() * 1e3, err
		}
	}
	defer time.Sleep(pause)
	total := 0.0
	for i := range runs + 2 {
		time.Sleep(wait)
		took, err := run()
		if err != nil {
			return nil, err
		}
		if i >= 2 { // the first two find the spares as another measurement left them
			total += took
		}
	}
	return []float64{total / float64(runs)}, nil
}
