package sandbox

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"gatehouse/internal/process"
	"gatehouse/internal/sandbox/jail"
	"gatehouse/internal/sandbox/limit"
)

// session is the gateway's side of a running init.
type session struct {
	*Process
	launch
	group  *limit.Group
	link   *jail.Link
	stderr *stderrCopy
	ended  chan struct{} // closes when cmd has
	acting sync.Mutex    // held from reading an event until it has been acted on
}

// next returns the init's next event, after acting on it if it is routine.
func (s *session) next() (event jail.Event, err error) {
	s.link.Await()
	s.acting.Lock()
	defer s.acting.Unlock()
	files, err := s.link.Receive(&event)
	if event.Network {
		return event, s.gate.Serve(files)
	}
	jail.CloseAll(files)
	if event.Syscall != "" {
		s.spec.Denied(s.syscallDenial(event.Syscall))
	}
	if event.Socket != "" {
		s.spec.Denied(Denial{Kind: "file", What: event.Socket, Reason: reasonSocket})
	}
	if path := event.Removed; path != "" {
		if s.plan.Mode == jail.Runsc {
			path = strings.TrimPrefix(path, jail.GuestRoot)
		}
		s.spec.Denied(Denial{Kind: "file", What: path, Reason: "it was removed, since it would have given git another config and other hooks"})
	}
	return event, err
}

// drain returns once the events sent so far have been acted on, or a flood has outlasted its patience.
func (s *session) drain() {
	for range 1000 {
		s.acting.Lock()
		unread := s.link.Unread()
		s.acting.Unlock()
		if !unread {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func (s *session) syscallDenial(name string) Denial {
	reason := "the sandbox does not allow this system call, or not with these arguments"
	if s.spec.Code {
		switch name {
		case "clone", "fork", "vfork", "execve", "execveat":
			reason = "code cannot start other processes or programs"
		}
	}
	if name == "socket" && s.spec.Isolation == Landlock {
		reason = `isolation "landlock" has no network`
	}
	return Denial{Kind: "syscall", What: name, Reason: reason}
}

// follow handles events until the sandbox has ended, and says how it did.
func (s *session) follow() *Exit {
	var last jail.Event
	for last.Exit == nil {
		var err error
		if last, err = s.next(); err != nil {
			break
		}
	}
	if last.Exit == nil {
		s.killInit()
	}
	<-s.ended
	if s.group.OutOfMemory() {
		last.Limit = limit.Memory
	} else if s.plan.Mode == jail.Runsc && s.group.Refusals() > 0 {
		last.Limit = limit.Processes
	}
	s.release()
	switch {
	case last.Limit != "":
		return s.spec.killedFor(last.Limit)
	case last.Exit == nil:
		return exitOf(&process.Exit{Code: -1, Trouble: fmt.Sprintf("lost its sandbox (%v)", s.cmd.ProcessState)})
	}
	return exitOf(last.Exit)
}

// hangUp tells the init to stop, in the way that the gateway's death would.
func (s *session) hangUp() {
	_ = s.link.Conn.(*net.UnixConn).CloseWrite()
	s.insist(5 * time.Second)
}

func (s *session) killInit() {
	if s.link == nil {
		_ = s.cmd.Process.Kill()
		return
	}
	_, _ = s.link.Write([]byte{process.KillOrder})
	_ = s.link.Conn.(*net.UnixConn).CloseWrite()
	s.insist(2 * time.Second)
}

// insist kills an init that has not ended in time, and with it its namespace.
func (s *session) insist(after time.Duration) {
	go func() {
		select {
		case <-s.ended:
		case <-time.After(after):
			_, _ = s.cmd.Process.Kill(), s.link.Close()
		}
	}()
}

func (s *session) release() {
	if s.link != nil {
		_ = s.link.Close()
	}
	if s.stderr != nil {
		s.stderr.wait()
	}
	s.group.Remove()
	if s.cleanup != nil {
		s.cleanup()
	}
}

func (s *session) describeLimits() map[string]string {
	held := map[string]string{limit.Memory: byCgroup, limit.Processes: byCgroup, "cpus": byCgroup}
	if s.plan.Limits.Memory > 0 {
		held[limit.Memory] = byWatchdog
	}
	if s.plan.Mode == jail.Runsc || s.plan.Limits.Processes > 0 && s.plan.Mode != jail.Namespaces {
		held[limit.Processes] = byWatchdog
	} else if s.plan.Limits.Processes > 0 {
		held[limit.Processes] = "held by RLIMIT_NPROC"
	}
	if s.plan.Limits.CPUs > 0 {
		held["cpus"] = "held by CPU affinity, so rounded up to whole cores"
	}
	return held
}
