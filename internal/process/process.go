//go:build unix

// Package process runs a local server so that neither it nor anything that it
// starts can outlive the gateway.
//
// The gateway does not start the server itself. It starts a keeper, which is
// this same binary, and holds one end of a pipe to it. However the gateway
// ends, the kernel closes that pipe, and the keeper ends the server's tree.
package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

// Spec says what to run.
type Spec struct {
	Command []string
	Env     map[string]string
	Dir     string
	Stderr  io.Writer
	// ExtraFiles become descriptors 3 and up.
	ExtraFiles []*os.File
}

// Process is a running server.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.ReadCloser

	keeper   int
	lifeline *os.File
	done     chan struct{}
	err      error
}

// launch is what the keeper is told over the lifeline. It stays out of the
// keeper's own arguments and environment, where LD_PRELOAD or GODEBUG would
// act on the keeper.
type launch struct {
	Path  string
	Args  []string
	Env   []string
	Dir   string
	Extra int
}

// Start runs the command. The binary's main must call Keep first.
func Start(spec Spec) (*Process, error) {
	l, err := prepare(spec)
	if err != nil {
		return nil, err
	}
	self, err := executable()
	if err != nil {
		return nil, fmt.Errorf("find own executable: %w", err)
	}
	var ours, theirs [4]*os.File // stdin, stdout, lifeline, report
	defer closeAll(theirs[:])
	for i := range ours {
		if i%2 == 0 {
			theirs[i], ours[i], err = os.Pipe()
		} else {
			ours[i], theirs[i], err = os.Pipe()
		}
		if err != nil {
			closeAll(ours[:])
			return nil, fmt.Errorf("make pipe: %w", err)
		}
	}
	Widen(ours[0])
	Widen(ours[1])
	keeper := &exec.Cmd{
		Path: self, Args: []string{keeperName}, Env: []string{"GOMAXPROCS=1"},
		Stdin: theirs[0], Stdout: theirs[1], Stderr: spec.Stderr, ExtraFiles: slices.Concat(theirs[2:], spec.ExtraFiles),
		// In a session of its own, a Ctrl-C meant for the gateway does not
		// reach the server before its calls have drained.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		WaitDelay:   time.Second,
	}
	if err := keeper.Start(); err != nil {
		closeAll(ours[:])
		return nil, fmt.Errorf("start keeper: %w", err)
	}
	p := &Process{Stdin: ours[0], Stdout: ours[1], keeper: keeper.Process.Pid, lifeline: ours[2], done: make(chan struct{})}
	go p.wait(keeper, ours[3])
	if err := json.MarshalWrite(p.lifeline, l); err != nil {
		p.Stop()
		_ = p.Stdout.Close()
		return nil, fmt.Errorf("instruct keeper: %w", err)
	}
	return p, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// wait reads the keeper's report: the server's pid, then how it ended.
func (p *Process) wait(keeper *exec.Cmd, report *os.File) {
	text, _ := io.ReadAll(report)
	var pid int
	first, ending, _ := strings.Cut(string(text), "\n")
	if _, err := fmt.Sscan(first, &pid); ending == "" && err == nil && pid > 0 {
		_ = syscall.Kill(-pid, syscall.SIGKILL) // someone killed the keeper
	}
	exit := &Exit{}
	if err := keeper.Wait(); json.Unmarshal([]byte(ending), exit) != nil {
		exit = &Exit{Code: -1, Trouble: fmt.Sprintf("lost its keeper (%v)", err)}
	}
	closeAll([]*os.File{report, p.lifeline})
	p.err = exit
	close(p.done)
}

// Wait blocks until the whole tree has ended, and says how the server did. The
// error is always an *Exit.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop closes the server's input, and ends its tree by force if that is not
// enough. It returns when the tree is gone.
func (p *Process) Stop() {
	_ = p.Stdin.Close()
	_ = p.lifeline.Close()
	<-p.done
}

// Kill ends the tree at once. It returns when the tree is gone.
func (p *Process) Kill() {
	_, _ = p.lifeline.Write([]byte{KillOrder})
	p.Stop()
}

// Keeper is the pid of the process that the server's tree descends from.
func (p *Process) Keeper() int { return p.keeper }
