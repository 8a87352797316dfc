package jail

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"gatehouse/internal/sandbox/layout"
	"gatehouse/internal/sandbox/seccomp"
)

// serveConnects makes the program's connections for it, on kernels whose
// Landlock does not cover Unix sockets: there, even a read-only mount lets a
// program reach the host's sockets under it.
//
// To check the address and let the call go on would not do, as another thread
// could change the address or the descriptor in between. So the supervisor
// connects the program's socket itself, to its own copy of the address.
func (s *supervisor) serveConnects(calls <-chan seccomp.Call) {
	for call := range calls {
		var e unix.Errno
		if err := s.connect(call); err != nil && !errors.As(err, &e) {
			e = unix.EACCES
		}
		s.listener.Answer(call, e)
	}
}

func (s *supervisor) connect(call seccomp.Call) error {
	size := int(int32(call.Args[2]))
	if size < 2 || size > unix.SizeofSockaddrAny+16 {
		return unix.EINVAL
	}
	address := make([]byte, size)
	local, remote := unix.Iovec{Base: &address[0], Len: uint64(size)}, unix.RemoteIovec{Base: uintptr(call.Args[1]), Len: size}
	if n, err := unix.ProcessVMReadv(int(call.Thread), []unix.Iovec{local}, []unix.RemoteIovec{remote}, 0); err != nil || n < size {
		return unix.EFAULT
	}
	socket, err := descriptorOf(int(call.Thread), int(int32(call.Args[0])))
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	if !s.listener.Waiting(call) {
		return unix.EINTR
	}
	if binary.NativeEndian.Uint16(address) == unix.AF_UNIX && size > 2 && address[2] != 0 {
		path, _, _ := bytes.Cut(address[2:], []byte{0})
		return s.connectPath(socket, int(call.Thread), string(path))
	}
	// Any other address means something only within the sandbox's network namespace.
	if _, _, e := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&address[0])), uintptr(size)); e != 0 {
		return e
	}
	return nil
}

// descriptorOf returns a copy of one of a thread's descriptors.
func descriptorOf(thread, fd int) (int, error) {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(thread) + "/status")
	if err != nil {
		return 0, err
	}
	var pid int
	_, rest, _ := strings.Cut(string(status), "\nTgid:")
	if _, err := fmt.Sscan(rest, &pid); err != nil {
		return 0, err
	}
	owner, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(owner) }()
	return unix.PidfdGetfd(owner, fd, 0)
}

func (s *supervisor) connectPath(socket, thread int, path string) error {
	name := path
	if rest, ok := strings.CutPrefix(path, "/proc/self/"); ok {
		name = fmt.Sprintf("/proc/%d/%s", thread, rest)
	} else if path[0] != '/' {
		name = fmt.Sprintf("/proc/%d/cwd/%s", thread, path)
	}
	target, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(target) }()
	if !s.reachable(target) {
		s.report(Event{Socket: path})
		return unix.EACCES
	}
	return unix.Connect(socket, &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(target)})
}

// reachable reports whether an open socket file is on a mount that only the
// sandbox writes to, or is one that the config names.
func (s *supervisor) reachable(target int) bool {
	id, ok := mountID(target, "")
	for _, m := range s.Mounts {
		if m.Kind == layout.Tmp || m.Kind == layout.Bind && m.Role == layout.Private || namedSocket(m) {
			if own, known := mountID(unix.AT_FDCWD, m.Path); ok && known && own == id {
				return true
			}
		}
	}
	return false
}

func mountID(dir int, path string) (id uint64, ok bool) {
	var stat unix.Statx_t
	err := unix.Statx(dir, path, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MNT_ID, &stat)
	return stat.Mnt_id, err == nil && stat.Mask&unix.STATX_MNT_ID != 0
}
