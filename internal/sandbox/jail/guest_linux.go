package jail

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// reserveExtra occupies the numbers that become gives to the extra files, before
// the runtime's poller or the link can take them.
func reserveExtra() {
	for range 8 {
		_, _ = unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, 3)
	}
}

// enterGuest fetches the extra files. For generated code it does not return:
// gVisor has no seccomp supervisor to allow one fork, so the init itself
// becomes the interpreter.
func (j *jail) enterGuest(args []string) error {
	for range j.Extra {
		conn, err := net.Dial(args[0], args[1])
		if err != nil {
			return err
		}
		file, err := conn.(*net.TCPConn).File()
		if _ = conn.Close(); err != nil {
			return err
		}
		j.extra = append(j.extra, file)
	}
	if _, err := io.ReadFull(j.link, make([]byte, 1)); err != nil { // the listener has closed
		return err
	}
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	if j.Filter.Code {
		return j.become()
	}
	return nil
}

func (j *jail) become() error {
	runtime.LockOSThread()
	if err := errors.Join(os.Chdir(j.Dir), binary.Read(rand.Reader, binary.NativeEndian, &j.Filter.ExecKey)); err != nil {
		return err
	}
	args, err := syscall.SlicePtrFromStrings(j.Args)
	if err != nil {
		return err
	}
	env, err := syscall.SlicePtrFromStrings(j.Env)
	if err != nil {
		return err
	}
	var copies []int // copies out of the way of the numbers that they are to take
	for _, file := range j.extra {
		fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 100+len(j.extra))
		if err != nil {
			return err
		}
		copies = append(copies, fd)
	}
	// Should the poller have started even before reserveExtra, the other threads keep it.
	if err := errors.Join(unix.Unshare(unix.CLONE_FILES), j.confine(), j.link.Send(Event{Started: true})); err != nil {
		return err
	}
	for i, fd := range copies {
		_, _, _ = unix.RawSyscall(unix.SYS_DUP3, uintptr(fd), uintptr(3+i), 0)
	}
	key := j.Filter.ExecKey
	_, _, e := unix.RawSyscall6(unix.SYS_EXECVE, uintptr(unsafe.Pointer(args[0])), uintptr(unsafe.Pointer(&args[0])), uintptr(unsafe.Pointer(&env[0])),
		uintptr(key[0]), uintptr(key[1]), uintptr(key[2]))
	return fmt.Errorf("run %s: %w", j.Args[0], e)
}
