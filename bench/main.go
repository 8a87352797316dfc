// Bench measures Gatehouse beside an echo server, nginx and any other gateway,
// in one run. It needs Linux and nginx. See docs/performance.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type options struct {
	rounds    int
	duration  time.Duration
	conns     []int
	sizes     []int
	eras      []string
	upstreams []string
	tools     []string
	mixedText bool
	asks      bool
	policy    bool
	sandbox   bool
	tenants   bool
	crowd     int
	context   string
	json      bool
	echoAddr  string
	binary    string
	peers     []peer
}

func main() {
	log.SetFlags(0)
	var err error
	switch {
	case len(os.Args) > 1 && os.Args[1] == "echo":
		err = echoMain(os.Args[2:])
	case len(os.Args) > 1 && os.Args[1] == "errand":
		err = errandMain()
	default:
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, parseFlags())
		stop()
	}
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func parseFlags() *options {
	o := &options{
		conns: []int{1, 32}, sizes: []int{100, 64 << 10},
		eras: []string{modern, legacy}, upstreams: []string{"http", "stdio"}, tools: []string{"read", "write"},
	}
	flag.IntVar(&o.rounds, "rounds", 3, "rounds; each figure is their median")
	flag.DurationVar(&o.duration, "duration", 2*time.Second, "length of one measurement")
	numbers("conns", "connections", &o.conns)
	numbers("sizes", "bytes of text, sent and echoed", &o.sizes)
	choices("eras", "protocol eras, of client and server alike", &o.eras)
	choices("upstreams", "how Gatehouse reaches the echo server", &o.upstreams)
	choices("tools", "risks of the tool", &o.tools)
	flag.BoolVar(&o.mixedText, "mixed-text", false, "send Chinese text and JSON escapes, not plain words")
	flag.BoolVar(&o.asks, "elicitation", false, "declare that the client can be asked questions, as editors do")
	flag.BoolVar(&o.policy, "policy", false, "get a JSON order of 1 KB, with and without a schema, a check, fields and redaction")
	flag.BoolVar(&o.sandbox, "sandbox", false, "measure what the sandbox adds to a start, a call, run_code and a transfer")
	flag.BoolVar(&o.tenants, "tenants", false, "compare one tenant with many, by key and by JWT, and apply a document under load")
	flag.IntVar(&o.crowd, "tenant-count", 1000, "tenants of -tenants, with ten users each")
	flag.StringVar(&o.context, "context", "", "measure search mode, on livemcp/tools.json and toole/queries.jsonl in this `folder`")
	flag.BoolVar(&o.json, "json", false, "print JSON Lines")
	flag.StringVar(&o.echoAddr, "echo", "127.0.0.1:0", "address of the echo server, which is started unless it runs there already")
	flag.StringVar(&o.binary, "gatehouse", "", "binary to measure (default: build ./cmd/gatehouse)")
	flag.Func("url", "another gateway on loopback: URL[,name=N][,tool=T][,era=E][,key=K][,pid=P]; may be repeated", func(s string) error {
		p, err := parsePeer(s)
		o.peers = append(o.peers, p)
		return err
	})
	if flag.Parse(); o.policy {
		o.sizes, o.tools = []int{len(appendOrder(nil, nil)) + stampDigits}, []string{"order", "guarded"}
	}
	return o
}

func numbers(name, usage string, list *[]int) {
	flag.Func(name, fmt.Sprintf("%s, with commas (default %v)", usage, *list), func(s string) error {
		*list = nil
		for word := range strings.SplitSeq(s, ",") {
			n, err := strconv.Atoi(word)
			if err != nil || n < 1 {
				return errors.New("give positive numbers")
			}
			*list = append(*list, n)
		}
		return nil
	})
}

func choices(name, usage string, list *[]string) {
	all := *list
	flag.Func(name, fmt.Sprintf("%s, with commas (default %v)", usage, all), func(s string) error {
		*list = strings.Split(s, ",")
		if slices.ContainsFunc(*list, func(word string) bool { return !slices.Contains(all, word) }) {
			return fmt.Errorf("choose from %v", all)
		}
		return nil
	})
}

func run(ctx context.Context, o *options) error {
	if o.rounds < 1 || o.duration <= 0 {
		return errors.New("-rounds and -duration must be positive")
	}
	if !onLoopback(o.echoAddr) {
		return errors.New("-echo must be a port on loopback")
	}
	switch {
	case o.sandbox:
		return runSandbox(ctx, o)
	case o.tenants:
		return runTenants(ctx, o)
	case o.context != "":
		return runContext(ctx, o)
	}
	lab, err := startLab(ctx, o, (*lab).startEcho, (*lab).startNginx, (*lab).startGatehouse)
	if err != nil {
		return err
	}
	defer lab.close()
	var series []*series
	for _, era := range o.eras {
		for _, size := range o.sizes {
			for _, conns := range o.conns {
				series = append(series, lab.series(o, load{era: era, size: size, conns: conns, mixedText: o.mixedText, asks: o.asks, order: o.policy})...)
			}
		}
	}
	// Rounds are the outer loop, so that a drift in the machine hits all alike.
	for round := range o.rounds {
		for i, s := range series {
			fmt.Fprintf(os.Stderr, "\rround %d of %d, measurement %d of %d ", round+1, o.rounds, i+1, len(series))
			sample, err := measure(ctx, s.target, s.load, o.duration)
			if err != nil {
				return fmt.Errorf("%s, %+v: %w", s.target.name, s.load, err)
			}
			s.samples = append(s.samples, sample)
		}
	}
	fmt.Fprintln(os.Stderr)
	return report(os.Stdout, series, o.json)
}
