package jail

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sys/unix"
)

const (
	filesPerFrame = 250 // the kernel's limit is 253
	maxMessage    = 16 << 20
)

// Link joins the gateway to an init. A message is a length and JSON, and empty
// frames before it carry its files. After the plan, the link is the init's
// lifeline, as process.ReadOrder reads it.
type Link struct {
	net.Conn
	sending sync.Mutex
}

// Send sends a message, and files if the link is a Unix socket.
func (l *Link) Send(message any, files ...*os.File) error {
	body, err := json.Marshal(message, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	l.sending.Lock()
	defer l.sending.Unlock()
	for batch := range slices.Chunk(files, filesPerFrame) {
		fds := make([]int, len(batch))
		for i, file := range batch {
			fds[i] = int(file.Fd())
		}
		if _, _, err := l.Conn.(*net.UnixConn).WriteMsgUnix(make([]byte, 4), unix.UnixRights(fds...), nil); err != nil {
			return err
		}
	}
	runtime.KeepAlive(files)
	_, err = l.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// Receive reads a message, and returns the files that came with it.
func (l *Link) Receive(message any) (files []*os.File, err error) {
	defer func() {
		if err != nil {
			CloseAll(files)
			files = nil
		}
	}()
	size := uint32(0)
	for size == 0 {
		header, n := make([]byte, 4), 0
		if conn, ok := l.Conn.(*net.UnixConn); ok {
			var batch []*os.File
			n, batch, err = readWithFiles(conn, header)
			if files = append(files, batch...); err != nil {
				return files, err
			}
		}
		if _, err := io.ReadFull(l, header[n:]); err != nil {
			return files, err
		}
		size = binary.BigEndian.Uint32(header)
	}
	if size > maxMessage {
		return files, fmt.Errorf("a message of %d bytes", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(l, body); err != nil {
		return files, err
	}
	return files, json.Unmarshal(body, message)
}

// Await blocks until Receive has something to return. The link must be a Unix socket.
func (l *Link) Await() {
	if conn, err := l.Conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = conn.Read(func(fd uintptr) bool { // Receive reports any failure
			_, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
			return !errors.Is(err, unix.EAGAIN)
		})
	}
}

// Unread reports whether a message waits. The link must be a Unix socket.
func (l *Link) Unread() bool {
	waiting := 0
	if conn, err := l.Conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) })
	}
	return waiting > 0
}

func readWithFiles(conn *net.UnixConn, into []byte) (n int, files []*os.File, err error) {
	control := make([]byte, unix.CmsgSpace(4*filesPerFrame))
	n, size, flags, _, err := conn.ReadMsgUnix(into, control)
	if err != nil {
		return 0, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "passed"))
		}
	}
	if flags&unix.MSG_CTRUNC != 0 {
		err = errors.New("too many open files")
	}
	return n, files, err
}

// CloseAll closes files, some of which may be nil.
func CloseAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
