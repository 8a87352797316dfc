package egress

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// watch describes a raw socket that sees the kernel turn a program away from a
// port where nothing listens. Its filter finds the transport header at X.
type watch struct {
	family, protocol int
	filter           []bpf.Instruction
}

var watches = []watch{
	{unix.AF_INET, unix.IPPROTO_TCP, refusedSYN},
	{unix.AF_INET6, unix.IPPROTO_TCP, refusedSYN},
	{unix.AF_INET, unix.IPPROTO_ICMP, portUnreachable(3<<8 | 3)},
	{unix.AF_INET6, unix.IPPROTO_ICMPV6, portUnreachable(1<<8 | 4)},
}

// snapshot is enough for the headers of an ICMP error and of the datagram in it.
const snapshot = 160

// refusedSYN passes RST+ACK with sequence number zero, which is the answer to a
// SYN at a closed port and not the end of a connection (RFC 9293, 3.10.7.1).
var refusedSYN = []bpf.Instruction{
	bpf.LoadIndirect{Off: 13, Size: 1},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: 0x14, SkipFalse: 3},
	bpf.LoadIndirect{Off: 4, Size: 4},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: 0, SkipFalse: 1},
	bpf.RetConstant{Val: snapshot},
	bpf.RetConstant{Val: 0},
}

func portUnreachable(typeAndCode uint32) []bpf.Instruction {
	return []bpf.Instruction{
		bpf.LoadIndirect{Off: 0, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: typeAndCode, SkipFalse: 1},
		bpf.RetConstant{Val: snapshot},
		bpf.RetConstant{Val: 0},
	}
}

func (w watch) attach(fd int) error {
	// A raw socket is given the IP header in IPv4, but not in IPv6.
	var skip bpf.Instruction = bpf.LoadConstant{Dst: bpf.RegX}
	if w.family == unix.AF_INET {
		skip = bpf.LoadMemShift{}
	}
	raw, err := bpf.Assemble(append([]bpf.Instruction{skip}, w.filter...))
	if err != nil {
		return err
	}
	program := make([]unix.SockFilter, len(raw))
	for i, in := range raw {
		program[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
}

// witness turns what one watch sees into denials.
type witness struct {
	gate *Gate
	conn syscall.RawConn
	tcp  bool
	mu   sync.Mutex // held from reading a packet until it is reported
}

func (g *Gate) watch(fd int) *witness {
	protocol, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PROTOCOL)
	socket := os.NewFile(uintptr(fd), "egress")
	g.own(socket)
	conn, _ := socket.SyscallConn() // fails only for a nil file
	w := &witness{gate: g, conn: conn, tcp: protocol == unix.IPPROTO_TCP}
	go func() {
		for conn.Read(w.report) == nil {
			continue
		}
	}()
	return w
}

// Sync returns once every refusal that the sandbox has seen has been reported.
// The kernel itself refuses a port where nothing listens, and the Gate learns
// of it a moment later; call Sync before asking why a call failed. It must not
// be called from the denied function, nor under a lock which that takes.
func (g *Gate) Sync() {
	// More than a socket's default buffer holds, so a flood cannot hold it up.
	const backlog = 1024
	if witnesses := g.witnesses.Load(); witnesses != nil {
		for _, w := range *witnesses {
			_ = w.conn.Control(func(fd uintptr) {
				for i := 0; i < backlog && w.report(fd); i++ {
					continue
				}
			})
		}
	}
}

// report handles one packet, and returns false if none was waiting.
func (w *witness) report(fd uintptr) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	var buffer [snapshot]byte
	_, from, err := unix.Recvfrom(int(fd), buffer[:], unix.MSG_DONTWAIT)
	if err != nil {
		return errors.Is(err, unix.EINTR)
	}
	t, known := w.gate.names.target(w.dialled(buffer[:], from))
	allowed := w.gate.dialer.Allow.allows(t)
	switch {
	case !known:
		w.gate.denied(t.denial(reasonStale))
	case w.tcp && !allowed:
		w.gate.denied(t.undeclared())
	case w.tcp, t.name == localhost, t.addr.IsLoopback():
	case t.port != 443 || !allowed: // a browser that tries QUIC falls back to TCP
		w.gate.denied(t.denial("only TCP can leave a sandbox, and this was UDP"))
	}
	return true
}

// dialled finds where the program meant to go. A reset comes from there, and an
// ICMP error quotes the datagram's headers after its own eight bytes.
func (w *witness) dialled(packet []byte, from unix.Sockaddr) netip.AddrPort {
	afterIPv4 := func(p []byte) []byte { return p[4*(p[0]&15):] }
	var addr netip.Addr
	var port []byte
	switch from := from.(type) {
	case *unix.SockaddrInet4:
		addr, port = netip.AddrFrom4(from.Addr), afterIPv4(packet)
		if quoted := port[8:]; !w.tcp {
			addr, port = netip.AddrFrom4([4]byte(quoted[16:])), afterIPv4(quoted)[2:]
		}
	case *unix.SockaddrInet6:
		addr, port = netip.AddrFrom16(from.Addr), packet
		if quoted := packet[8:]; !w.tcp {
			addr, port = netip.AddrFrom16([16]byte(quoted[24:])), quoted[40+2:]
		}
	default:
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(port))
}
