package jail

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"gatehouse/internal/egress"
	"gatehouse/internal/process"
)

// Where things are in the tree of a Runsc init.
const (
	// GuestRoot is the tree that the program sees.
	GuestRoot = "/guest"
	// Bundle is a writable folder for runsc's config and state.
	Bundle = "/bundle"
)

// runGVisor runs runsc with a second init inside, and stands between that one
// and the gateway.
//
// Older versions of runsc pass on no descriptors but the first three. So the
// guest dials its link, and one connection for each extra file, on the loopback
// that the two share. The listener is gone before the program starts.
func (j *jail) runGVisor() (Event, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return Event{}, err
	}
	if err := j.writeBundle(listener.Addr().String()); err != nil {
		return Event{}, fmt.Errorf("write runsc's config: %w", err)
	}
	extra := j.extra
	j.extra = nil
	pid, err := j.launch()
	if err != nil {
		return Event{}, err
	}
	reports, started, stopping := make(chan Event, 1), make(chan struct{}), make(chan struct{})
	go func() { reports <- j.directGuest(listener, extra, started, stopping) }()
	last := j.tend(pid, func() process.Order {
		// Signals to runsc do not reach the program, so a stop is left to the guest.
		order := process.ReadOrder(j.link)
		if order == process.Stop && !j.Guest.Filter.Code {
			close(stopping)
			time.Sleep(2 * time.Second)
		}
		return order
	})
	_ = listener.Close()
	var report Event
	select {
	case report = <-reports:
	case <-time.After(time.Second):
	}
	select {
	case <-started:
	default:
		if last.Limit == "" {
			return Event{}, errors.New(cmp.Or(report.Failed, "runsc "+last.Exit.Error()))
		}
	}
	switch {
	case last.Limit != "" || last.Exit.Stopped:
	case report.Exit != nil:
		last = report
	case report.Failed != "":
		last.Exit = &process.Exit{Code: -1, Trouble: "could not start: " + report.Failed}
	case last.Exit.Code > 128 && last.Exit.Code < 128+32: // runsc's way of naming a signal
		last.Exit = &process.Exit{Code: -1, Signal: syscall.Signal(last.Exit.Code - 128)}
	}
	return last, nil
}

// directGuest gives the guest its plan and files, and returns its last event.
func (j *jail) directGuest(listener net.Listener, extra []*os.File, started chan<- struct{}, stopping <-chan struct{}) (last Event) {
	conn, err := listener.Accept()
	if err != nil {
		return last
	}
	guest := &Link{Conn: conn}
	if err := guest.Send(j.Guest); err != nil {
		return last
	}
	for _, file := range extra {
		conn, err := listener.Accept()
		if err != nil {
			return last
		}
		go relay(conn.(*net.TCPConn), file)
	}
	_ = listener.Close()
	if _, err := guest.Write([]byte{0}); err != nil {
		return last
	}
	if _, err := guest.Receive(&last); err != nil || !last.Started {
		return last
	}
	close(started)
	_ = j.link.Send(Event{Started: true})
	go func() {
		<-stopping
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	last = Event{}
	_, _ = guest.Receive(&last)
	return last
}

// relay makes a connection stand for a socket, or for either end of a pipe.
func relay(conn *net.TCPConn, file *os.File) {
	flags, _ := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	if flags&unix.O_ACCMODE != unix.O_WRONLY {
		go func() {
			_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{file})
			_ = conn.CloseWrite()
		}()
	}
	if flags&unix.O_ACCMODE != unix.O_RDONLY {
		_, _ = io.Copy(struct{ io.Writer }{file}, struct{ io.Reader }{conn})
		if unix.Shutdown(int(file.Fd()), unix.SHUT_WR) != nil {
			_ = file.Close()
		}
	}
}

func (j *jail) writeBundle(address string) error {
	type object = map[string]any
	mounts := []object{{"destination": "/proc", "type": "proc", "source": "proc"}}
	// Unless they are named, runsc covers these with a tmpfs of no fixed size.
	for _, path := range []string{"/tmp", "/dev/shm"} {
		if _, err := os.Stat(GuestRoot + path); err == nil {
			mounts = append(mounts, object{"destination": path, "type": "bind", "source": GuestRoot + path, "options": []string{"rbind", "rw"}})
		}
	}
	config, err := json.Marshal(object{
		"ociVersion": "1.0.2", "hostname": egress.Hostname, "root": object{"path": GuestRoot}, "mounts": mounts,
		"process": object{
			"args": append(j.GuestInit, Name, "tcp4", address), "env": []string{"GOMAXPROCS=1"}, "cwd": "/",
			"user": object{"uid": 0, "gid": 0}, "capabilities": object{}, "noNewPrivileges": true,
		},
		"linux": object{"namespaces": []object{{"type": "pid"}, {"type": "mount"}, {"type": "ipc"}, {"type": "uts"}}},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(Bundle+"/config.json", config, 0o600)
}
