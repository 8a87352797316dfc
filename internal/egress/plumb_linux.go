package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

// Plumb prepares the fresh network namespace that the calling thread is in,
// where it needs CAP_NET_ADMIN, CAP_NET_RAW and CAP_NET_BIND_SERVICE. The files
// are for Gate.Serve, and the sandbox must keep no copy of them.
func Plumb(plan Plan) ([]*os.File, error) {
	hasIPv6, err := claimEveryAddress()
	if err != nil {
		return nil, err
	}
	var sockets []int
	defer func() {
		for _, fd := range sockets {
			_ = unix.Close(fd)
		}
	}()
	open := func(family, kind, protocol int, prepare func(fd int) error) error {
		fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
		if err != nil {
			return err
		}
		sockets = append(sockets, fd)
		return prepare(fd)
	}
	err = open(unix.AF_INET, unix.SOCK_DGRAM, 0, func(fd int) error {
		return unix.Bind(fd, &unix.SockaddrInet4{Addr: netip.MustParseAddr(resolverAddr).As4(), Port: 53})
	})
	if err != nil {
		return nil, fmt.Errorf("listen for DNS: %w", err)
	}
	family := unix.AF_INET
	if hasIPv6 {
		family = unix.AF_INET6
	}
	for _, port := range plan.Ports {
		if err := open(family, unix.SOCK_STREAM, 0, func(fd int) error { return listen(fd, hasIPv6, int(port)) }); err != nil {
			return nil, fmt.Errorf("listen on port %d: %w", port, err)
		}
	}
	for _, w := range watches {
		if w.family == unix.AF_INET || hasIPv6 {
			if err := open(w.family, unix.SOCK_RAW, w.protocol, w.attach); err != nil {
				return nil, fmt.Errorf("watch for refused connections: %w", err)
			}
		}
	}
	parcel, err := pack(sockets)
	if err != nil {
		return nil, fmt.Errorf("pack sockets: %w", err)
	}
	return []*os.File{parcel}, nil
}

// claimEveryAddress routes all of IPv4, and of IPv6 if the kernel has it, to
// the namespace's own sockets.
func claimEveryAddress() (hasIPv6 bool, err error) {
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
	if err := netlink.LinkSetUp(lo); err != nil {
		return false, fmt.Errorf("bring up lo: %w", err)
	}
	// AI_ADDRCONFIG look-ups fail while 127.0.0.1 is the only address. This one
	// is set aside as a dummy by RFC 7600.
	dummy := &netlink.Addr{IPNet: &net.IPNet{IP: net.IPv4(192, 0, 0, 8), Mask: net.CIDRMask(32, 32)}}
	if err := netlink.AddrAdd(lo, dummy); err != nil {
		return false, fmt.Errorf("add address: %w", err)
	}
	claim := func(ip net.IP, bits int) error {
		return netlink.RouteReplace(&netlink.Route{
			LinkIndex: loopbackIndex, Dst: &net.IPNet{IP: ip, Mask: net.CIDRMask(bits, len(ip)*8)},
			Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Congctl: unpaced,
		})
	}
	if err := errors.Join(claim(net.IPv4zero.To4(), 0), claim(loopbacks[0].AsSlice(), 32)); err != nil {
		return false, fmt.Errorf("add route: %w", err)
	}
	return claim(net.IPv6zero, 0) == nil, nil
}

// unpaced is the congestion control for traffic that never meets a wire. Where
// BBR is the default, its pacing would cost half of the throughput.
const unpaced = "reno"

// tune prepares a socket that is about to be dialled.
func tune(_, address string, conn syscall.RawConn) error {
	if to, _ := netip.ParseAddrPort(address); !to.Addr().IsLoopback() {
		return nil
	}
	return conn.Control(func(fd uintptr) { _ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, unpaced) })
}

func listen(fd int, dualStack bool, port int) error {
	var everywhere unix.Sockaddr = &unix.SockaddrInet4{Port: port}
	if dualStack { // which IPV6_V6ONLY, off in a fresh namespace, leaves it
		everywhere = &unix.SockaddrInet6{Port: port}
	}
	if err := unix.Bind(fd, everywhere); err != nil {
		return err
	}
	return unix.Listen(fd, maxConnections)
}

// perMessage is under the kernel's limit of 253 descriptors in one message.
const perMessage = 250

// pack queues the descriptors in a Unix socket, so that however many there are,
// the sandbox's init has one to pass on.
func pack(fds []int) (*os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(pair[0]) }()
	for batch := range slices.Chunk(fds, perMessage) {
		if err := unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(batch...), nil, unix.MSG_DONTWAIT); err != nil {
			_ = unix.Close(pair[1])
			return nil, err
		}
	}
	return os.NewFile(uintptr(pair[1]), "egress"), nil
}
