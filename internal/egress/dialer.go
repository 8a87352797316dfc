package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const (
	dialTimeout = 30 * time.Second
	// headStart is how long one address is tried alone (RFC 8305).
	headStart    = 250 * time.Millisecond
	maxAddresses = 8
)

// Dialer makes the TCP connections that an Allowlist permits. It resolves a
// name once and dials the addresses that it checked, so a name cannot be
// rebound in between.
type Dialer struct {
	Allow Allowlist
	// Lookup replaces the system's resolver.
	Lookup func(ctx context.Context, name string) ([]netip.Addr, error)

	own func(netip.Addr) bool // replaces isOwn in tests
}

// DialContext fits http.Transport. A refusal is returned as a Denial.
func (d Dialer) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	t, ok := parseTarget(address)
	if !ok {
		return nil, fmt.Errorf("dial %q: not a host and port", address)
	}
	return d.dial(ctx, t)
}

func (d Dialer) dial(ctx context.Context, t target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addrs, err := d.check(ctx, t)
	if err != nil {
		return nil, err
	}
	return race(ctx, addrs, t.port)
}

// check returns the addresses that may be dialled for t: at least one.
func (d Dialer) check(ctx context.Context, t target) ([]netip.Addr, error) {
	if !d.Allow.allows(t) {
		return nil, t.undeclared()
	}
	found, err := d.resolve(ctx, t)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("resolve %s: no address", t.name)
	}
	var passed []netip.Addr
	for _, addr := range found {
		if d.objection(t, addr.Unmap()) == "" {
			passed = append(passed, addr.Unmap())
		}
	}
	if len(passed) > 0 {
		return alternate(passed), nil
	}
	reason := d.objection(t, found[0].Unmap())
	if t.name == "" {
		return nil, t.denial(reason, t)
	}
	return nil, t.denial(reason, t, literalTarget(found[0], t.port))
}

// objection says why an allowed target may not be reached at addr, if it may not.
func (d Dialer) objection(t target, addr netip.Addr) string {
	own := isOwn
	if d.own != nil {
		own = d.own
	}
	switch class := Classify(addr); {
	case d.Allow.on(t.port, func(r rule) bool { return r.prefix.Bits() > 0 && r.admitsLiteral(addr) }):
		return ""
	case class != Public:
		return fmt.Sprintf("it resolves to the %s address %s, which is not listed", class, addr)
	case !d.Allow.on(t.port, func(r rule) bool { return r.name != "" && matches(r.name, t.name) }) && own(addr):
		// A connection from here would get behind the machine's firewall.
		return fmt.Sprintf("%s is this machine's own address, which is not listed", addr)
	}
	return ""
}

func isOwn(addr netip.Addr) bool {
	interfaces, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(interfaces, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}

func (d Dialer) resolve(ctx context.Context, t target) ([]netip.Addr, error) {
	switch {
	case t.name == "":
		return []netip.Addr{t.addr}, nil
	case t.name == localhost || strings.HasSuffix(t.name, "."+localhost): // RFC 6761
		return loopbacks, nil
	case d.Lookup != nil:
		return d.Lookup(ctx, t.name)
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", t.name)
}

// alternate moves an address of the other family into second place, so that
// one broken family costs a single head start.
func alternate(addrs []netip.Addr) []netip.Addr {
	if i := slices.IndexFunc(addrs, func(a netip.Addr) bool { return a.Is4() != addrs[0].Is4() }); i > 1 {
		addrs[1], addrs[i] = addrs[i], addrs[1]
	}
	return addrs[:min(len(addrs), maxAddresses)]
}

// race returns the first connection to succeed. The caller ends ctx afterwards.
func race(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	type attempt struct {
		conn net.Conn
		err  error
	}
	attempts := make(chan attempt)
	var errs []error
	for started := 0; len(errs) < len(addrs); {
		if started < len(addrs) {
			go func(address string) {
				conn, err := (&net.Dialer{Control: tune}).DialContext(ctx, "tcp", address)
				select {
				case attempts <- attempt{conn, err}:
				case <-ctx.Done():
					if err == nil {
						_ = conn.Close()
					}
				}
			}(netip.AddrPortFrom(addrs[started], port).String())
			started++
		}
		select {
		case a := <-attempts:
			if a.err == nil {
				return a.conn, nil
			}
			errs = append(errs, a.err)
		case <-time.After(headStart):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, errors.Join(errs...)
}
