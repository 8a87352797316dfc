package jail

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gatehouse/internal/egress"
	"gatehouse/internal/process"
	"gatehouse/internal/sandbox/layout"
	"gatehouse/internal/sandbox/limit"
)

// jail is one init's state.
type jail struct {
	Plan
	link           *Link
	extra, cgroups []*os.File
	abi            int
	// user is whom the program runs as, if not the init's own user.
	user *syscall.Credential

	mu       sync.Mutex
	reported map[Event]time.Time
}

// initArgs returns what follows Name on the command line, if this process is an init.
func initArgs() (args []string, ok bool) {
	for i, arg := range os.Args[:min(2, len(os.Args))] {
		if arg == Name {
			return os.Args[i+1:], true
		}
	}
	return nil, false
}

// The first thread stands for the whole process in /proc and in a memory
// cgroup, so it must not be the one that is confined. A lock taken during
// package initialization keeps it for the main goroutine.
func init() {
	if args, ok := initArgs(); ok {
		runtime.LockOSThread()
		if len(args) == 2 {
			reserveExtra()
		}
	}
}

// Main does nothing unless this process was started as an init. Then it runs
// the sandbox, and exits when that has ended.
func Main() {
	args, ok := initArgs()
	if !ok {
		return
	}
	process.SealDescriptors()
	j := &jail{reported: map[Event]time.Time{}}
	if err := j.connect(args); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox init: reach the gateway:", err)
		syscall.Exit(1)
	}
	last, err := j.run(args)
	if err != nil {
		last = Event{Failed: err.Error()}
	}
	if j.Scratch != "" {
		_ = os.RemoveAll(j.Scratch)
	}
	_ = j.link.Send(last)
	syscall.Exit(0)
}

// connect finds the link: at the network and address in args, or else at descriptor 3.
func (j *jail) connect(args []string) (err error) {
	j.link = &Link{}
	if len(args) == 2 {
		j.link.Conn, err = net.Dial(args[0], args[1])
		return err
	}
	file := os.NewFile(3, "link")
	defer file.Close()
	j.link.Conn, err = net.FileConn(file)
	return err
}

func (j *jail) run(args []string) (Event, error) {
	files, err := j.link.Receive(&j.Plan)
	if err != nil {
		return Event{}, fmt.Errorf("read plan: %w", err)
	}
	j.abi = LandlockABI(j.MaxABI)
	if j.Mode == Guest {
		err = j.enterGuest(args)
	} else {
		j.extra, j.cgroups = files[:j.Extra], files[j.Extra:j.Extra+j.Cgroups]
		err = j.enter(args, files[j.Extra+j.Cgroups:])
	}
	if err != nil {
		return Event{}, err
	}
	j.guard()
	defer j.removeForbidden()
	if j.Mode == Runsc {
		return j.runGVisor()
	}
	pid, err := j.launch()
	if err != nil {
		return Event{}, err
	}
	CloseAll(j.extra)
	_ = j.link.Send(Event{Started: true})
	return j.tend(pid, func() process.Order { return process.ReadOrder(j.link) }), nil
}

// enter builds what the mode leaves to the init.
func (j *jail) enter(args []string, trees []*os.File) error {
	// The program has the same user, and must not read or trace its init.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("shield init: %w", err)
	}
	switch j.Mode {
	case Shared:
		return nil
	case Container:
		// The engine may or may not map users. The link's owner is the gateway's user either way.
		var owner unix.Stat_t
		err := unix.Stat(args[1], &owner)
		j.user = &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}
		return errors.Join(err, j.plumb())
	}
	plumbed := make(chan error, 1)
	go func() { plumbed <- j.plumb() }()
	if err := errors.Join(buildRoot(j.Mounts, trees, j.Opened), <-plumbed); err != nil {
		return err
	}
	return unix.Sethostname([]byte(egress.Hostname))
}

func (j *jail) plumb() error {
	files, err := egress.Plumb(j.Network)
	if err != nil {
		return fmt.Errorf("set up network: %w", err)
	}
	defer CloseAll(files)
	return j.link.Send(Event{Network: true}, files...)
}

// tend watches over the program until its tree has ended. Await blocks
// until the gateway wants it ended.
func (j *jail) tend(pid int, await func() process.Order) Event {
	// The gateway must see the pipes close when the program closes them.
	CloseAll([]*os.File{os.Stdin, os.Stdout})
	orders := make(chan process.Order, 3)
	go func() { orders <- await() }()
	if j.Mode == Shared {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
		go func() {
			<-signals
			orders <- process.Stop
		}()
	}
	var passed atomic.Value
	if watched := j.watched(); watched.Memory > 0 || watched.Processes > 0 {
		var tmp []string
		for _, m := range j.Mounts {
			if m.Kind == layout.Tmp {
				tmp = append(tmp, m.Path)
			}
		}
		go func() {
			passed.Store(limit.Watch(watched, func() limit.Usage { return limit.Measure(watched, tmp) }, nil))
			orders <- process.Kill
		}()
	}
	last := Event{Exit: process.Tend(pid, orders)}
	last.Limit, _ = passed.Load().(string)
	return last
}

// watched returns the limits that nothing but a watchdog holds.
func (j *jail) watched() limit.Limits {
	watched := j.Limits
	if j.Mode == Namespaces || j.Mode == Runsc {
		watched.Processes = 0 // RLIMIT_NPROC counts within the user namespace
	}
	return watched
}

// path returns the program to execute. Only an image's is not absolute already.
func (j *jail) path() (string, error) {
	if strings.Contains(j.Args[0], "/") {
		return j.Args[0], nil
	}
	for _, variable := range j.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			return process.Find(j.Args[0], path)
		}
	}
	return process.Find(j.Args[0], "")
}
