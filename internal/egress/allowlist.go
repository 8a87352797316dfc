package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// maxPorts bounds the distinct ports of an Allowlist, each of which costs the
// gateway a listener for every sandbox.
const maxPorts = 1024

const localhost = "localhost"

var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// Allowlist says where a sandbox may connect. The zero value allows nothing.
type Allowlist struct {
	rules []rule
	ports []uint16 // sorted and distinct
}

// rule opens a range of ports on exactly one of a name, a prefix or every
// public host.
type rule struct {
	name      string // canonical, and may start with "*."
	prefix    netip.Prefix
	public    bool
	low, high uint16
}

// ParseAllowlist reads entries of the form HOST:PORT or HOST:LOW-HIGH. HOST is
// a name, *.name, an address, a CIDR, localhost or public; IPv6 goes in
// brackets. "public" on its own means ports 80 and 443.
func ParseAllowlist(entries []string) (Allowlist, error) {
	var a Allowlist
	for _, entry := range entries {
		rules, err := parseEntry(entry)
		if err != nil {
			return Allowlist{}, fmt.Errorf("network entry %q: %w", entry, err)
		}
		for _, r := range rules {
			for port := int(r.low); port <= int(r.high); port++ {
				a.ports = append(a.ports, uint16(port))
			}
		}
		slices.Sort(a.ports)
		if a.ports = slices.Compact(a.ports); len(a.ports) > maxPorts {
			return Allowlist{}, fmt.Errorf("network entry %q: a sandbox may have %d different ports in all; list those that it uses", entry, maxPorts)
		}
		a.rules = append(a.rules, rules...)
	}
	return a, nil
}

func parseEntry(entry string) ([]rule, error) {
	if entry == "public" {
		return []rule{{public: true, low: 80, high: 80}, {public: true, low: 443, high: 443}}, nil
	}
	host, ports, err := net.SplitHostPort(entry)
	switch {
	case strings.Contains(entry, "://"):
		return nil, errors.New(`write a host and a port, not a URL, as in "example.com:443"`)
	case host == "*" || entry == "*":
		return nil, errors.New(`write "public" or "public:PORT" for any public host`)
	case err != nil && strings.Count(entry, ":") > 1:
		return nil, errors.New(`put an IPv6 address or CIDR in brackets before its port, as in "[2001:db8::1]:443"`)
	case err != nil:
		return nil, fmt.Errorf("add a port, as in %q", entry+":443")
	}
	var r rule
	if r.low, r.high, err = parsePorts(ports); err != nil {
		return nil, err
	}
	name, isName := canonicalPattern(host)
	switch {
	case name == localhost:
		v6 := r
		r.prefix, v6.prefix = netip.PrefixFrom(loopbacks[0], 32), netip.PrefixFrom(loopbacks[1], 128)
		return []rule{r, v6}, nil
	case name == "public":
		r.public = true
	case isName:
		r.name = name
	default:
		r.prefix, err = parsePrefix(host)
	}
	return []rule{r}, err
}

func parsePorts(text string) (low, high uint16, err error) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	l, errLow := strconv.ParseUint(first, 10, 16)
	h, errHigh := strconv.ParseUint(last, 10, 16)
	if errLow != nil || errHigh != nil || l == 0 || l > h {
		return 0, 0, errors.New("write a port from 1 to 65535, or a range such as 8000-8010")
	}
	return uint16(l), uint16(h), nil
}

func parsePrefix(host string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		if addr = addr.Unmap(); addr.IsUnspecified() {
			return netip.Prefix{}, errors.New(`write "localhost:PORT" for this machine, or "public:PORT" for any public host`)
		}
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(host)
	switch {
	case err != nil || prefix.Addr().Is4In6():
		return prefix, errors.New("write the host as example.com (xn-- form if not ASCII), *.example.com, 192.0.2.1 or 10.0.0.0/8")
	case prefix != prefix.Masked():
		return prefix, fmt.Errorf("write %s for the network, or %s for the one address", prefix.Masked(), prefix.Addr())
	}
	return prefix, nil
}

// AllowsHost reports whether some port of host may be reached. Host is a name,
// an address, or a wildcard, which is allowed only if every name under it is.
func (a Allowlist) AllowsHost(host string) bool {
	name, isName := canonicalPattern(host)
	addr, _ := netip.ParseAddr(host)
	return slices.ContainsFunc(a.rules, func(r rule) bool {
		switch {
		case name == localhost:
			return slices.ContainsFunc(loopbacks, r.admitsLiteral)
		case isName:
			return r.admitsName(name)
		}
		return addr.IsValid() && r.admitsLiteral(addr.Unmap())
	})
}

// on reports whether any rule for the port passes the test.
func (a Allowlist) on(port uint16, test func(rule) bool) bool {
	return slices.ContainsFunc(a.rules, func(r rule) bool { return r.low <= port && port <= r.high && test(r) })
}

func (a Allowlist) allows(t target) bool {
	return a.on(t.port, func(r rule) bool {
		switch t.name {
		case "":
			return r.admitsLiteral(t.addr)
		case localhost:
			return slices.ContainsFunc(loopbacks, r.admitsLiteral)
		}
		return r.admitsName(t.name)
	})
}

func (r rule) admitsName(name string) bool { return r.public || matches(r.name, name) }

// admitsLiteral lets a prefix open a special address only if it is no wider
// than that address's own block, so 0.0.0.0/0 does not open loopback, nor
// 169.254.0.0/16 the metadata service.
func (r rule) admitsLiteral(addr netip.Addr) bool {
	class, bits := classify(addr)
	return r.public && class == Public || r.prefix.Contains(addr) && r.prefix.Bits() >= bits
}
