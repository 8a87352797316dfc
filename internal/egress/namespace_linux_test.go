package egress

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"
)

const plumberName = "egress-test-plumber"

func TestMain(m *testing.M) {
	if os.Args[0] == plumberName {
		plumber()
	}
	m.Run()
}

// plumber plays a sandbox's init. It then makes sockets to order, which stay in
// its namespace wherever they are used, so that a test can act from inside.
func plumber() {
	var plan Plan
	if err := json.Unmarshal([]byte(os.Args[1]), &plan); err != nil {
		panic(err)
	}
	parcel := must(Plumb(plan))[0]
	fd := must(unix.Dup(int(parcel.Fd())))
	for order := make([]byte, 2); ; fd = must(unix.Socket(int(order[0]), int(order[1])|unix.SOCK_NONBLOCK, 0)) {
		_ = unix.Sendmsg(3, order, unix.UnixRights(fd), nil, 0)
		_ = unix.Close(fd)
		if n, _ := unix.Read(3, order); n <= 0 {
			syscall.Exit(0)
		}
	}
}

type namespace struct {
	*rig
	net.Dialer
	mu   sync.Mutex
	link int
}

func newNamespace(t testing.TB, p Policy) *namespace {
	pair := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
	n := &namespace{rig: newRig(t, p), link: pair[0]}
	theirs := os.NewFile(uintptr(pair[1]), "link")
	child := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{plumberName, string(must(json.Marshal(n.Plan())))},
		ExtraFiles: []*os.File{theirs}, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		},
	}
	if err := errors.Join(child.Start(), theirs.Close()); err != nil {
		t.Fatalf("this test needs user namespaces: %v", err)
	}
	t.Cleanup(func() {
		_ = unix.Close(n.link)
		_ = child.Wait()
	})
	if err := n.Serve([]*os.File{os.NewFile(uintptr(n.receive()), "parcel")}); err != nil {
		t.Fatal(err)
	}
	n.Control = n.moveInside
	n.Resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return n.DialContext(ctx, "udp", resolverAddr+":53")
	}}
	return n
}

func (n *namespace) receive() int {
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, _ := unix.Recvmsg(n.link, make([]byte, 2), control, unix.MSG_CMSG_CLOEXEC)
	return must(unix.ParseUnixRights(&must(unix.ParseSocketControlMessage(control[:size]))[0]))[0]
}

// moveInside swaps a socket that is not yet in use for one from the namespace.
func (n *namespace) moveInside(_, _ string, conn syscall.RawConn) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return conn.Control(func(fd uintptr) {
		family := must(unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DOMAIN))
		kind := must(unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TYPE))
		must(unix.Write(n.link, []byte{byte(family), byte(kind)}))
		inside := n.receive()
		if err := errors.Join(unix.Dup3(inside, int(fd), unix.O_CLOEXEC), unix.Close(inside)); err != nil {
			panic(err)
		}
	})
}

// exchange sends text, half-closes, and returns all that comes back.
func (n *namespace) exchange(address, text string) (string, error) {
	conn, err := n.Dial("tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := conn.Write([]byte(text)); err != nil {
		return "", err
	}
	closeWrite(conn)
	return readAll(conn)
}
