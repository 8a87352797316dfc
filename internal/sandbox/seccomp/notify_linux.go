package seccomp

import (
	"errors"
	"io"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Listener is the supervisor's end of a filter, as Policy.Install returns it.
type Listener int

// Call is a system call that waits for the supervisor: struct seccomp_notif.
type Call struct {
	ID     uint64
	Thread uint32
	_      uint32
	Number int32
	_      uint32
	_      uint64
	Args   [6]uint64
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

func (l Listener) ioctl(request uintptr, arg unsafe.Pointer) error {
	if _, _, e := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(arg)); e != 0 {
		return e
	}
	return nil
}

// Next waits for a call. It returns io.EOF once no process has the filter.
func (l Listener) Next() (Call, error) {
	for {
		var call Call
		switch err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call)); {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.ENOENT): // the caller was interrupted
			fds := []unix.PollFd{{Fd: int32(l)}}
			if _, _ = unix.Poll(fds, 0); fds[0].Revents&unix.POLLHUP != 0 {
				return call, io.EOF
			}
		default:
			return call, err
		}
	}
}

// Waiting reports whether the call still waits, and so whether what was read
// through its thread's number came from the right process.
func (l Listener) Waiting(call Call) bool {
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&call.ID)) == nil
}

// Answer makes the call return without running: with 0, or with the error.
func (l Listener) Answer(call Call, e unix.Errno) {
	_ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response{id: call.ID, errno: -int32(e)}))
}

// Allow lets the call run, and reports whether it was still there to. The
// decision must not rest on memory that the arguments point to, which another
// thread can change.
func (l Listener) Allow(call Call) bool {
	r := response{id: call.ID, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) == nil
}
