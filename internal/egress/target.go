package egress

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// target is where a program asked to go: a canonical name or else an address.
type target struct {
	name string
	addr netip.Addr
	port uint16
}

func literalTarget(addr netip.Addr, port uint16) target {
	addr = addr.Unmap().WithZone("")
	if addr == loopbacks[0] || addr == loopbacks[1] {
		return target{name: localhost, port: port}
	}
	return target{addr: addr, port: port}
}

func parseTarget(hostPort string) (target, bool) {
	host, digits, err := net.SplitHostPort(hostPort)
	port, errPort := strconv.ParseUint(digits, 10, 16)
	if err != nil || errPort != nil {
		return target{}, false
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return literalTarget(addr, uint16(port)), true
	}
	name, ok := canonical(host)
	return target{name: name, port: uint16(port)}, ok
}

func (t target) host() string {
	if t.name != "" {
		return t.name
	}
	return t.addr.String()
}

func (t target) String() string { return net.JoinHostPort(t.host(), strconv.Itoa(int(t.port))) }

// isNamedBy reports whether an SNI or a Host header, with or without a port,
// names the target.
func (t target) isNamedBy(authority string) bool {
	if host, _, err := net.SplitHostPort(authority); err == nil {
		authority = host
	}
	other, ok := parseTarget(net.JoinHostPort(strings.Trim(authority, "[]"), "0"))
	return ok && other.host() == t.host()
}

// canonical returns a DNS name in lower case with no final dot. It refuses
// what a resolver might read as an address, such as 127.1 or 0x7f000001.
func canonical(host string) (string, bool) {
	host = strings.TrimSuffix(host, ".")
	if len(host) > 253 || strings.ContainsFunc(host, func(c rune) bool { return !isAlphanumeric(c) && !strings.ContainsRune("-_.", c) }) {
		return "", false
	}
	host = strings.ToLower(host)
	var label string
	for label = range strings.SplitSeq(host, ".") {
		if label == "" || len(label) > 63 {
			return "", false
		}
	}
	if strings.Trim(label, "0123456789") == "" || strings.HasPrefix(label, "0x") {
		return "", false
	}
	return host, true
}

func isAlphanumeric(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// canonicalPattern is canonical for a name that may start with "*.".
func canonicalPattern(pattern string) (string, bool) {
	rest, wild := strings.CutPrefix(pattern, "*.")
	name, ok := canonical(rest)
	if ok && wild {
		name = "*." + name
	}
	return name, ok
}

// matches lets *.example.com stand for names at any depth under example.com,
// but not for example.com itself.
func matches(pattern, name string) bool {
	if suffix, wild := strings.CutPrefix(pattern, "*"); wild {
		return strings.HasSuffix(name, suffix)
	}
	return pattern == name
}
