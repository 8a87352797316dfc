//go:build unix

package process

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The name leaves out "gatehouse", so that `pkill -9 -f gatehouse` leaves the
// keepers alive to clean up.
const keeperName = "mcp-server-keeper"

// grace is how long a server gets after its input closes, and again after SIGTERM.
const grace = 750 * time.Millisecond

// Keep does nothing unless this process was started as a keeper. Then it runs
// the server, and exits once the server's tree has ended.
func Keep() {
	if os.Args[0] != keeperName {
		return
	}
	syscall.CloseOnExec(3)
	syscall.CloseOnExec(4)
	report := os.NewFile(4, "report")
	_, _ = io.WriteString(report, keep(os.NewFile(3, "lifeline"), report))
	syscall.Exit(0)
}

func keep(lifeline io.Reader, report io.Writer) (ending string) {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	pid, err := start(lifeline)
	_, _ = fmt.Fprintln(report, pid)
	if err != nil {
		return "could not start: " + err.Error()
	}
	// The gateway must see the pipes close when the server closes them.
	_ = os.Stdin.Close()
	_ = os.Stdout.Close()
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		stop <- syscall.SIGHUP
	}()
	ended, empty := make(chan string, 1), make(chan struct{})
	go reap(pid, ended, empty)

	select {
	case ending = <-ended:
	case <-stop:
		ending = "was stopped"
		select {
		case <-ended:
		case <-time.After(grace):
		}
	}
	endTree(pid, empty)
	return ending
}

func start(lifeline io.Reader) (int, error) {
	var l launch
	if err := json.UnmarshalDecode(jsontext.NewDecoder(lifeline), &l); err != nil {
		return 0, err
	}
	attr, err := adoptOrphans()
	if err != nil {
		return 0, err
	}
	attr.Setpgid = true
	p, err := os.StartProcess(l.Path, l.Args, &os.ProcAttr{
		Dir: l.Dir, Env: l.Env, Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}, Sys: attr,
	})
	if err != nil {
		return 0, err
	}
	return p.Pid, nil
}

// reap collects children, adopted ones too, until there are none.
func reap(server int, ended chan<- string, empty chan<- struct{}) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case err == syscall.EINTR:
		case err != nil:
			close(empty)
			return
		case pid == server && status.Signaled():
			ended <- "was ended by signal: " + status.Signal().String()
		case pid == server:
			ended <- fmt.Sprintf("exited with status %d", status.ExitStatus())
		}
	}
}

// endTree signals the server's group and whatever has left it, politely at first.
func endTree(group int, empty <-chan struct{}) {
	defer func() { _ = syscall.Kill(-group, syscall.SIGKILL) }()
	sig, wait := syscall.SIGTERM, grace
	for range 500 { // a process in an uninterruptible wait must not hold up the gateway for ever
		_ = syscall.Kill(-group, sig)
		for _, pid := range children() {
			_ = syscall.Kill(pid, sig)
		}
		select {
		case <-empty:
			return
		case <-time.After(wait):
			sig, wait = syscall.SIGKILL, 10*time.Millisecond
		}
	}
}
