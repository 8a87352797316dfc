package egress

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Serve takes over the files from Plumb, whether or not it succeeds, and serves
// them in the background until Close.
func (g *Gate) Serve(files []*os.File) error {
	var errs []error
	var witnesses []*witness
	for _, parcel := range files {
		sockets, err := unpack(parcel)
		errs = append(errs, err, parcel.Close())
		for _, fd := range sockets {
			kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
			if kind == unix.SOCK_RAW {
				witnesses = append(witnesses, g.watch(fd))
			} else {
				errs = append(errs, g.adopt(os.NewFile(uintptr(fd), "egress"), kind))
			}
		}
	}
	g.witnesses.Store(&witnesses)
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("take over the sandbox's network: %w", err)
	}
	return nil
}

func unpack(parcel *os.File) ([]int, error) {
	var all []int
	control := make([]byte, unix.CmsgSpace(4*perMessage))
	for {
		n, size, flags, _, err := unix.Recvmsg(int(parcel.Fd()), []byte{0}, control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
		if errors.Is(err, unix.EAGAIN) || err == nil && n == 0 {
			return all, nil
		}
		if err != nil {
			return all, err
		}
		messages, _ := unix.ParseSocketControlMessage(control[:size])
		for _, m := range messages {
			fds, _ := unix.ParseUnixRights(&m)
			all = append(all, fds...)
		}
		if flags&unix.MSG_CTRUNC != 0 {
			return all, unix.EMFILE
		}
	}
}

func (g *Gate) adopt(socket *os.File, kind int) error {
	defer socket.Close()
	if kind == unix.SOCK_DGRAM {
		conn, err := net.FilePacketConn(socket)
		if err == nil {
			g.own(conn)
			go (&resolver{Gate: g}).serve(conn)
		}
		return err
	}
	l, err := net.FileListener(socket)
	if err == nil {
		g.own(l)
		go g.accept(l)
	}
	return err
}

func (g *Gate) accept(l net.Listener) {
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, most likely
			time.Sleep(50 * time.Millisecond)
			continue
		}
		t, ok := g.names.target(conn.LocalAddr().(*net.TCPAddr).AddrPort())
		if !ok {
			g.denied(t.denial(reasonStale))
		}
		if !ok || !g.admit(t) {
			reset(conn)
			continue
		}
		go func() {
			defer g.open.Add(-1)
			g.relay(conn, nil, t)
		}()
	}
}

const reasonStale = "the sandbox's DNS has given that address to no name"
