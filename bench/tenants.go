package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	usersEach  = 10
	lentServer = `server "echo" {
  url     = "http://%s/modern"
  tenants = ["*"]
  tool "*" { risk = "read" }
}
`
	tenantHead = `tenant %q {
  network = [%q]
  role "member" {
    allow "echo__*" {}
  }
`
	tenantUser = `  user %q {
    roles = ["member"]
    admin = %t
    sso   = true
    key   = %q
  }
`
)

// crowd is a gateway of its own, so that one tenant does not pay for the heap of a thousand.
type crowd struct {
	name           string
	tenants, users int
	jwt            bool

	credentials []string // tenant by tenant
	calls       series
}

// tenantsLab measures crowds that share an echo server and an issuer.
type tenantsLab struct {
	*options
	issuer *issuer
	echo   string
	load   load
	labs   []*lab
	starts figures
}

func runTenants(ctx context.Context, o *options) error {
	if o.crowd < 2 || o.crowd > 10_000 {
		return errors.New("-tenant-count must be from 2 to 10000")
	}
	base, err := startLab(ctx, o, (*lab).startEcho, (*lab).build)
	if err != nil {
		return err
	}
	t := &tenantsLab{
		options: o, labs: []*lab{base}, echo: strings.TrimPrefix(base.echo.url, "http://"),
		load:   load{era: modern, size: o.sizes[0], conns: slices.Max(o.conns), mixedText: o.mixedText, asks: o.asks},
		starts: figures{title: "start", columns: []column{{"ready ms", 0}, {"MB ready", 0}, {"open all ms", 0}, {"MB open", 0}, {"other users' first calls ms", 0}}},
	}
	defer func() {
		for _, l := range slices.Backward(t.labs) {
			l.close()
		}
	}()
	if t.issuer, err = startIssuer(); err != nil {
		return err
	}
	defer t.issuer.Close()
	many := fmt.Sprintf("%d tenants, %d", o.crowd, o.crowd*usersEach)
	crowds := []*crowd{
		{name: "1 tenant, 1 key", tenants: 1, users: 1},
		{name: many + " keys", tenants: o.crowd, users: usersEach},
		{name: "1 tenant, 1 JWT", tenants: 1, users: 1, jwt: true},
		{name: many + " JWTs", tenants: o.crowd, users: usersEach, jwt: true},
	}
	for _, c := range crowds {
		if err := t.start(ctx, c); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	calls, err := t.compare(ctx, crowds)
	if err != nil {
		return err
	}
	others, applies, err := t.disturb(ctx, crowds[1])
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr)
	return reportFigures(os.Stdout, o.json, calls, &t.starts, applies, others)
}

// configure returns the crowd's config, and makes its credentials.
func (t *tenantsLab) configure(c *crowd) (_ string, err error) {
	var b strings.Builder
	fmt.Fprintf(&b, lentServer, t.echo)
	if c.jwt {
		b.WriteString(t.issuer.config())
	}
	for i := range c.tenants {
		tenant := fmt.Sprintf("tenant-%04d", i)
		fmt.Fprintf(&b, tenantHead, tenant, t.echo)
		for j := range c.users {
			user, credential := fmt.Sprint("user-", j), rand.Text()
			fmt.Fprintf(&b, tenantUser, user, j == 0, credential)
			if c.jwt {
				if credential, err = t.issuer.token(tenant, user); err != nil {
					return "", err
				}
			}
			c.credentials = append(c.credentials, credential)
		}
		b.WriteString("}\n")
	}
	return b.String(), nil
}

// start runs the crowd's gateway, and has every user make a call.
func (t *tenantsLab) start(ctx context.Context, c *crowd) error {
	config, err := t.configure(c)
	if err != nil {
		return err
	}
	began := time.Now()
	l, err := startLab(ctx, t.options, func(l *lab, ctx context.Context, o *options) error { return l.serve(ctx, o, config) })
	if err != nil {
		return err
	}
	t.labs = append(t.labs, l)
	row, gateway := []float64{time.Since(began).Seconds() * 1e3}, l.gatehouse
	gateway.tool = "echo__read"
	var first, rest []string
	for users := range slices.Chunk(c.credentials, c.users) {
		first, rest = append(first, users[0]), append(rest, users[1:]...)
	}
	for _, keys := range [][]string{first, rest} {
		_, memory := usage(gateway.pids)
		began = time.Now()
		if err := t.callOnceEach(gateway, keys); err != nil {
			return err
		}
		row = append(row, memory, time.Since(began).Seconds()*1e3)
	}
	t.starts.add(c.name, row...)
	c.calls.target = t.spread(gateway, c.credentials)
	return gateway.settle(ctx)
}

// spread returns a target whose calls take the keys in a random order. A lone
// key is copied as often as there are others, so that the driver's work is the same.
func (t *tenantsLab) spread(gateway target, keys []string) target {
	gateway.key, gateway.keys = keys[0], nil
	for range max(1, t.crowd*usersEach/len(keys)) {
		for _, key := range keys {
			gateway.keys = append(gateway.keys, strings.Clone(key))
		}
	}
	mathrand.Shuffle(len(gateway.keys), func(i, j int) { gateway.keys[i], gateway.keys[j] = gateway.keys[j], gateway.keys[i] })
	return gateway
}

func (t *tenantsLab) callOnceEach(gateway target, keys []string) error {
	errs := make([]error, t.load.conns)
	var running sync.WaitGroup
	for i := range errs {
		mine := gateway
		if mine.keys = keys[i*len(keys)/len(errs) : (i+1)*len(keys)/len(errs)]; len(mine.keys) == 0 {
			continue
		}
		mine.key = keys[0]
		running.Go(func() {
			c, err := newClient(mine, t.load, i)
			if err == nil {
				defer c.conn.Close()
				err = c.conn.SetDeadline(time.Now().Add(2 * time.Minute))
			}
			for n := 0; n < len(mine.keys) && err == nil; n++ {
				err = c.call()
			}
			errs[i] = err
		})
	}
	running.Wait()
	return cmp.Or(errs...)
}

// compare takes short turns, since the differences are smaller than the machine's drift.
func (t *tenantsLab) compare(ctx context.Context, crowds []*crowd) (*figures, error) {
	const turns = 3 // in a round
	for turn := range t.rounds * turns {
		fmt.Fprintf(os.Stderr, "\rturn %d of %d ", turn+1, t.rounds*turns)
		for i := range crowds {
			c := crowds[(i+turn)%len(crowds)] // none always goes first
			x, err := measure(ctx, c.calls.target, t.load, t.duration/2)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			c.calls.samples = append(c.calls.samples, x)
		}
	}
	f := &figures{title: "calls", columns: []column{{"calls/s", 0}, {"of 1 key", 2}, {"of 1 alike", 2}, {"p50 µs", 0}, {"p99 µs", 0}, {"CPU µs/call", 1}, {"MB", 0}}}
	for i, c := range crowds {
		r := c.calls.row(&crowds[0].calls)
		f.add(c.name, r.PerSecond, r.Share, c.calls.row(&crowds[i-i%2].calls).Share, r.P50, r.P99, r.CPU, r.Memory)
	}
	return f, nil
}

// disturb loads all tenants but the first, by turns while that one is still and while it applies documents.
func (t *tenantsLab) disturb(ctx context.Context, c *crowd) (others, applies *figures, _ error) {
	gateway := t.spread(c.calls.target, c.credentials[c.users:])
	a := &author{api: strings.TrimSuffix(gateway.url, "/mcp") + "/api", key: c.credentials[0], server: "http://" + t.echo + "/modern"}
	var sides [2]series
	for turn := range t.rounds * 2 {
		side, stop, applied := (turn+turn/2)%2, make(chan struct{}), make(chan error, 1)
		if side == 1 {
			go func() { applied <- a.applyUntil(ctx, stop) }()
		} else {
			applied <- nil
		}
		x, err := measure(ctx, gateway, t.load, t.duration)
		close(stop)
		if err = cmp.Or(err, <-applied); err != nil {
			return nil, nil, err
		}
		sides[side].samples = append(sides[side].samples, x)
	}
	others = &figures{title: "other tenants", columns: []column{{"calls/s", 0}, {"p99 ms", 1}, {"max ms", 1}}}
	for i, name := range []string{"no applies", "an apply every " + applyEvery.String()} {
		r, worst := sides[i].row(&sides[0]), 0.0
		for _, x := range sides[i].samples {
			worst = max(worst, x.max)
		}
		others.add(name, r.PerSecond, r.P99/1e3, worst/1e3)
	}
	applies = &figures{title: "apply under load", columns: []column{{"applies", 0}, {"KB", 0}, {"p50 ms", 0}, {"max ms", 0}}}
	applies.add("document", float64(len(a.took)), float64(len(a.document()))/1e3, median(a.took), slices.Max(a.took))
	return others, applies, nil
}
