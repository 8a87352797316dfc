//go:build unix

package process

import (
	"fmt"
	"io"
	"syscall"
	"time"
)

// grace is how long a server gets after its input closes, and again after SIGTERM.
const grace = 750 * time.Millisecond

// Exit is how a server ended. Its text reads after "the process ".
type Exit struct {
	Code    int // -1 unless it exited by itself
	Signal  syscall.Signal
	Stopped bool   // it was told to end
	Trouble string // it did not start, or how it ended is not known
}

func (e *Exit) Error() string {
	switch {
	case e.Trouble != "":
		return e.Trouble
	case e.Stopped:
		return "was stopped"
	case e.Signal != 0:
		return "was ended by signal: " + e.Signal.String()
	}
	return fmt.Sprintf("exited with status %d", e.Code)
}

// Order is a way of ending a server's tree.
type Order int

const (
	// Stop gives the server time to end by itself, and then after SIGTERM.
	Stop Order = iota
	// Kill gives it none.
	Kill
)

// KillOrder is what the gateway writes on a lifeline to order Kill.
const KillOrder = 'k'

// ReadOrder waits on a lifeline. One that closes, as it does however the
// gateway ends, means Stop.
func ReadOrder(lifeline io.Reader) Order {
	if n, _ := lifeline.Read(make([]byte, 1)); n > 0 {
		return Kill
	}
	return Stop
}

// Tend waits until the server ends or an order comes, and then ends its whole
// tree. The server must lead a process group, and be this process's only child.
func Tend(server int, orders <-chan Order) *Exit {
	ended, empty := make(chan *Exit, 1), make(chan struct{})
	go reap(server, ended, empty)
	select {
	case exit := <-ended:
		endTree(server, syscall.SIGTERM, empty, orders)
		return exit
	case order := <-orders:
		if order == Stop {
			select {
			case <-ended:
			case order = <-orders:
			case <-time.After(grace):
			}
		}
		if order == Kill {
			endTree(server, syscall.SIGKILL, empty, nil)
			return &Exit{Code: -1, Signal: syscall.SIGKILL, Stopped: true}
		}
		endTree(server, syscall.SIGTERM, empty, orders)
		return &Exit{Code: -1, Stopped: true}
	}
}

// reap collects children, adopted ones too, until there are none.
func reap(server int, ended chan<- *Exit, empty chan<- struct{}) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case err == syscall.EINTR:
		case err != nil:
			close(empty)
			return
		case pid == server:
			exit := &Exit{Code: status.ExitStatus()}
			if status.Signaled() {
				exit.Signal = status.Signal()
			}
			ended <- exit
			server = 0 // the number may be used again
		}
	}
}

// endTree signals the server's group and whatever has left it, first with sig,
// and then, after the grace or any further order, with SIGKILL.
func endTree(group int, sig syscall.Signal, empty <-chan struct{}, orders <-chan Order) {
	defer func() { _ = syscall.Kill(-group, syscall.SIGKILL) }()
	for range 500 { // a process in an uninterruptible wait must not hold up the gateway for ever
		_ = syscall.Kill(-group, sig)
		for _, pid := range children() {
			_ = syscall.Kill(pid, sig)
		}
		wait := grace
		if sig == syscall.SIGKILL {
			wait = 10 * time.Millisecond
		}
		select {
		case <-empty:
			return
		case <-orders:
		case <-time.After(wait):
		}
		sig = syscall.SIGKILL
	}
}
