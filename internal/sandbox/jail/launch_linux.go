package jail

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"gatehouse/internal/process"
	"gatehouse/internal/sandbox/limit"
	"gatehouse/internal/sandbox/seccomp"
)

// launch starts the program from a thread that is confined first.
func (j *jail) launch() (pid int, err error) {
	// A fork holds its thread until the child's exec, which may wait for the
	// supervisor: that needs a second processor, and no collection meanwhile.
	runtime.GOMAXPROCS(2)
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	if err := j.setRlimits(); err != nil {
		return 0, err
	}
	done := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		pid, err = j.fork()
		close(done)
		select {} // the program's Pdeathsig follows this thread
	}()
	<-done
	return pid, err
}

func (j *jail) fork() (int, error) {
	path, err := j.path()
	if err != nil {
		return 0, err
	}
	attr, err := process.AdoptOrphans()
	if err != nil {
		return 0, err
	}
	attr.Setpgid = true
	fds := []uintptr{0, 1, 2}
	for _, file := range j.extra {
		fds = append(fds, file.Fd())
	}
	if err := j.joinLimits(); err != nil {
		return 0, err
	}
	if j.Mode != Runsc { // which needs its capabilities, and filters itself
		if err := j.confine(); err != nil {
			return 0, err
		}
	}
	pid, err := syscall.ForkExec(path, j.Args, &syscall.ProcAttr{Dir: j.Dir, Env: j.Env, Files: fds, Sys: attr})
	if err != nil {
		return 0, fmt.Errorf("run %s in %s: %w", path, j.Dir, err)
	}
	return pid, nil
}

// confine takes from the calling thread all that the program must not have.
func (j *jail) confine() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	if j.Mode != Guest {
		if err := j.landlock(); err != nil {
			return fmt.Errorf("apply Landlock: %w", err)
		}
		j.Filter.AskConnect = j.Mode != Shared && j.abi < abiUnixSockets
		j.Filter.AskSignal = j.Mode == Shared && j.abi < abiScopes
	}
	if err := dropPrivileges(j.user); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	j.Filter.Shared, j.Filter.Launcher, j.Filter.FixedCPUs = j.Mode == Shared, uint32(unix.Gettid()), j.Limits.CPUs > 0
	if j.Mode == Guest {
		_, err := j.Filter.Install(false)
		return err
	}
	// The supervisor is under way before the filter can make this thread wait for it.
	listeners := make(chan seccomp.Listener)
	go (&supervisor{jail: j}).serve(listeners)
	listener, err := j.Filter.Install(true)
	if errors.Is(err, unix.EBUSY) { // whatever runs the gateway supervises it already, as WSL does
		if j.Filter.Code || j.Filter.AskConnect || j.Filter.AskSignal {
			return errors.New(`another seccomp supervisor is in the way, as under WSL's mirrored networking: turn that off, or set isolation = "gvisor"`)
		}
		_, err = j.Filter.Install(false)
	} else if err == nil {
		listeners <- seccomp.Listener(listener)
	}
	return err
}

// dropPrivileges acts on the calling thread only, unlike package syscall's Setuid.
func dropPrivileges(user *syscall.Credential) error {
	// An unprivileged thread cannot empty its bounding set, but with
	// no_new_privs it gains nothing from it either.
	for c := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0) == nil; {
		c++
	}
	if user != nil {
		_, _, _ = unix.RawSyscall(unix.SYS_SETGROUPS, 0, 0, 0) // a rootless engine may forbid it
		for _, call := range [][2]uintptr{{unix.SYS_SETRESGID, uintptr(user.Gid)}, {unix.SYS_SETRESUID, uintptr(user.Uid)}} {
			if _, _, e := unix.RawSyscall(call[0], call[1], call[1], call[1]); e != 0 {
				return e
			}
		}
	}
	var none [2]unix.CapUserData // the ambient set empties with them
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

// joinLimits puts the calling thread into its cgroups, and without one for CPU,
// onto as many whole cores as the limit rounds up to.
func (j *jail) joinLimits() error {
	defer CloseAll(j.cgroups)
	for _, tasks := range j.cgroups {
		if _, err := tasks.WriteString("0"); err != nil {
			return fmt.Errorf("join cgroup: %w", err)
		}
	}
	if j.Limits.CPUs == 0 {
		return nil
	}
	var cores unix.CPUSet
	if err := unix.SchedGetaffinity(0, &cores); err != nil {
		return os.NewSyscallError("sched_getaffinity", err)
	}
	for _, core := range rand.Perm(1024) { // at random, so that sandboxes do not crowd onto the first
		if cores.Count() > int(math.Ceil(j.Limits.CPUs)) {
			cores.Clear(core)
		}
	}
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(0, &cores))
}

func (j *jail) setRlimits() error {
	// A core dump would be written by the host's handler, outside the sandbox.
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return os.NewSyscallError("setrlimit", err)
	}
	byRlimit := j.Limits.Processes > 0 && j.watched().Processes == 0
	byCgroupV2 := j.Limits.Processes == 0 && j.Cgroups == 0
	if byRlimit || byCgroupV2 {
		spareThreads()
	}
	if !byRlimit {
		return nil
	}
	var most unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &most); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	n := min(most.Max, uint64(j.Limits.Processes+limit.InitThreads))
	return os.NewSyscallError("setrlimit", unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: n, Max: n}))
}

// spareThreads leaves the runtime with idle threads. Where the init shares the
// program's process limit, Go would crash if it needed one after the program
// had taken the last.
func spareThreads() {
	const n = 8
	var held sync.WaitGroup
	held.Add(n)
	for range n {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			held.Done()
			held.Wait()
		}()
	}
	held.Wait()
}
