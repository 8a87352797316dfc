// Package seccomp builds the system call filter of a sandbox, for amd64 and arm64.
package seccomp

import (
	"strings"

	"golang.org/x/sys/unix"
)

// Policy says what a filter holds besides the allowlist.
type Policy struct {
	// Code denies new processes, new programs and anonymous files.
	Code bool
	// ExecKey, if it is not zero, lets through an execve that carries it in its
	// three unused arguments. That is how a process that installs a Code filter
	// on itself becomes the interpreter, which cannot learn the key.
	ExecKey [3]uint32
	// NoSetID denies setting a file's setuid and setgid bits, for where the
	// sandbox's files belong to someone with more rights than the user.
	NoSetID bool
	// FixedCPUs denies changing the set of cores to run on.
	FixedCPUs bool
	// Shared is for a sandbox in the host's namespaces. It denies sockets, IPC,
	// and changing other processes' priorities.
	Shared bool
	// Launcher is the init's thread that forks a Shared program. It is in the
	// program's Landlock domain, so only the filter keeps signals from it.
	Launcher uint32
	// AskConnect and AskSignal refer those calls to the supervisor, on kernels
	// whose Landlock cannot keep them inside the sandbox.
	AskConnect, AskSignal bool
}

// A test looks at the low 32 bits of an argument, which is all that the kernel
// reads of those that are tested here.
type test struct {
	arg        int
	mask, want uint32
	negate     bool
}

func is(arg int, value uint32) test    { return test{arg, ^uint32(0), value, false} }
func isNot(arg int, value uint32) test { return test{arg, ^uint32(0), value, true} }
func hasAny(arg int, bits uint32) test { return test{arg, bits, 0, true} }
func lacks(arg int, bits uint32) test  { return test{arg, bits, 0, false} }

// A rule decides a call if all of its tests hold. The first that does wins.
type rule struct {
	call   string
	action uint32
	tests  []test
}

func errno(e unix.Errno) uint32 { return unix.SECCOMP_RET_ERRNO | uint32(e) }

const newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// rules lists the exceptions to the allowlist. Deny is the action that gets a
// call reported as well as refused, where there is a supervisor to do so.
func (p Policy) rules(deny uint32) (rules []rule) {
	const allow = unix.SECCOMP_RET_ALLOW
	add := func(calls string, action uint32, tests ...test) {
		for call := range strings.FieldsSeq(calls) {
			rules = append(rules, rule{call, action, tests})
		}
	}
	add(absent, errno(unix.ENOSYS))
	add("clone", deny, hasAny(0, newNamespaces))
	add("ioctl", deny, is(1, unix.TIOCSTI))
	add("ioctl", deny, is(1, unix.TIOCLINUX))
	// A listener of the program's own could answer for the supervisor.
	add("seccomp", deny, hasAny(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER))
	// With no descriptors left to it, the init could watch over nothing.
	add("prlimit64", errno(unix.EPERM), isNot(0, 0))

	if p.Code {
		if p.ExecKey != [3]uint32{} {
			add("execve", allow, is(3, p.ExecKey[0]), is(4, p.ExecKey[1]), is(5, p.ExecKey[2]))
		}
		add("clone", deny, lacks(0, unix.CLONE_THREAD))
		add("fork vfork execve execveat memfd_create "+ipc, deny)
	}
	if p.NoSetID {
		const setID, create = unix.S_ISUID | unix.S_ISGID, unix.O_CREAT | 0o20000000 // O_TMPFILE without its O_DIRECTORY
		add("chmod fchmod creat mknod", deny, hasAny(1, setID))
		add("fchmodat fchmodat2 mknodat", deny, hasAny(2, setID))
		add("open", deny, hasAny(1, create), hasAny(2, setID))
		add("openat", deny, hasAny(2, create), hasAny(3, setID))
		add("openat2", errno(unix.ENOSYS))
	}
	if p.FixedCPUs {
		add("sched_setaffinity", errno(unix.EPERM))
	}
	if p.Shared {
		add("socket", errno(unix.EACCES), is(0, unix.AF_UNIX)) // libc tries nscd at each look-up
		add("socket "+ipc, deny)
		add("sched_setaffinity sched_setparam sched_setattr sched_setscheduler", errno(unix.EPERM), isNot(0, 0))
		add("setpriority ioprio_set", errno(unix.EPERM))
		add("kill tkill rt_sigqueueinfo pidfd_open", deny, is(0, p.Launcher))
		add("tgkill rt_tgsigqueueinfo", deny, is(1, p.Launcher))
		// These have the kernel send a signal later.
		add("fcntl", deny, is(1, unix.F_SETOWN))
		add("fcntl", deny, is(1, unix.F_SETOWN_EX))
		add("ioctl", deny, is(1, 0x8901)) // FIOSETOWN
		add("ioctl", deny, is(1, unix.SIOCSPGRP))
	}
	if p.AskSignal {
		add("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", deny)
		add("pidfd_send_signal", errno(unix.ENOSYS))
	}
	if p.AskConnect {
		add("connect", deny)
	}
	if p.AskConnect || p.Shared {
		// A datagram names its peer in each message, out of the supervisor's sight.
		const kind = 0xf
		add("socket socketpair", errno(unix.EACCES), is(0, unix.AF_UNIX),
			test{1, kind, unix.SOCK_STREAM, true}, test{1, kind, unix.SOCK_SEQPACKET, true})
	}

	// Other families are attack surface, and AF_VSOCK knows no namespaces.
	add("socket", errno(unix.EPROTONOSUPPORT), is(0, unix.AF_NETLINK), isNot(2, unix.NETLINK_ROUTE))
	add("socket", deny, isNot(0, unix.AF_UNIX), isNot(0, unix.AF_INET), isNot(0, unix.AF_INET6), isNot(0, unix.AF_NETLINK))
	add("socket", errno(unix.EPROTONOSUPPORT), isNot(0, unix.AF_UNIX), isNot(2, 0), isNot(2, unix.IPPROTO_TCP), isNot(2, unix.IPPROTO_UDP))
	add("socketpair", deny, isNot(0, unix.AF_UNIX))
	return rules
}
