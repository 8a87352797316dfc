package jail

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gatehouse/internal/process"
	"gatehouse/internal/sandbox/seccomp"
)

// maxReports bounds what one sandbox can make its init remember and send.
const maxReports = 256

// supervisor answers the calls that the filter does not allow by itself.
// Allowed calls never come here, so reporting costs them nothing.
type supervisor struct {
	*jail
	listener seccomp.Listener
	executed bool // the program has been started
}

func (s *supervisor) serve(listeners <-chan seccomp.Listener) {
	s.listener = <-listeners
	defer func() { _ = unix.Close(int(s.listener)) }() // waiting calls then fail
	connects := make(chan seccomp.Call, 1024)
	if s.Filter.AskConnect {
		for range 3 { // a connect can block, and each takes a thread while it does
			go s.serveConnects(connects)
		}
	}
	for {
		call, err := s.listener.Next()
		if err != nil {
			return
		}
		switch name := seccomp.Name(call.Number); {
		case call.Thread == s.Filter.Launcher:
			s.listener.Allow(call)
		case name == "execve" && !s.executed:
			s.executed = s.listener.Allow(call)
		case name == "connect":
			select {
			case connects <- call:
			default:
				s.listener.Answer(call, unix.EAGAIN)
			}
		case s.Filter.AskSignal && isSignal(name) && staysInside(name, int(int32(call.Args[0]))):
			s.listener.Allow(call)
		case isSignal(name) && errors.Is(unix.Kill(int(int32(call.Args[0])), 0), unix.ESRCH):
			s.listener.Answer(call, unix.ESRCH)
		default:
			s.report(Event{Syscall: name})
			s.listener.Answer(call, unix.EPERM)
		}
	}
}

// report tells the gateway of a refusal before the program learns of it, and of the same one at most once a second.
func (j *jail) report(e Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if last, known := j.reported[e]; known && time.Since(last) > time.Second || !known && len(j.reported) < maxReports {
		j.reported[e] = time.Now()
		_ = j.link.Send(e)
	}
}

func isSignal(name string) bool {
	return name == "kill" || name == "tkill" || name == "tgkill" || name == "rt_sigqueueinfo" || name == "rt_tgsigqueueinfo"
}

// staysInside reports whether a signal's target descends from this init. A
// group counts as its leader. The init has a session of its own, so no process
// inside can have joined a group outside.
func staysInside(name string, target int) bool {
	switch {
	case target == -1:
		return false
	case target == 0:
		return name == "kill"
	case target < 0:
		target = -target
	}
	for range 1024 {
		if target = process.Parent(target); target == os.Getpid() || target <= 1 {
			break
		}
	}
	return target == os.Getpid()
}
