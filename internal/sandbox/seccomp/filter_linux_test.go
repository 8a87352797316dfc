package seccomp

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const allow, ask = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_USER_NOTIF

// decide runs a filter in an interpreter, which lets each architecture's be
// tested on any machine. That loads words in big-endian order.
func decide(t *testing.T, p Policy, table *arch.Info, id arch.AuditArch, number int, args ...uint32) uint32 {
	t.Helper()
	var program []bpf.Instruction
	for _, i := range p.compile(table, ask) {
		program = append(program, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	vm, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	data := make([]byte, 64)
	binary.BigEndian.PutUint32(data[offsetNumber:], uint32(number))
	binary.BigEndian.PutUint32(data[offsetArch:], uint32(id))
	for i, arg := range args {
		binary.BigEndian.PutUint32(data[offsetArgs+8*i:], arg)
	}
	action, err := vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(action)
}

func TestRules(t *testing.T) {
	type args = []uint32
	plain, code, keyed := Policy{}, Policy{Code: true}, Policy{Code: true, ExecKey: [3]uint32{1, 2, 3}}
	for name, table := range tables {
		for _, c := range []struct {
			policy Policy
			call   string
			args   args
			want   uint32
		}{
			{plain, "read", nil, allow},
			{plain, "ptrace", nil, ask},
			{plain, "mount", nil, ask},
			{plain, "setns", nil, ask},
			{plain, "bpf", nil, ask},
			{plain, "keyctl", nil, ask},
			{plain, "pidfd_getfd", nil, ask},
			{plain, "clone3", nil, errno(unix.ENOSYS)},
			{plain, "io_uring_setup", nil, errno(unix.ENOSYS)},
			{plain, "clone", args{uint32(unix.SIGCHLD)}, allow},
			{plain, "clone", args{unix.CLONE_NEWUSER | uint32(unix.SIGCHLD)}, ask},
			{plain, "ioctl", args{0, unix.TIOCSTI}, ask},
			{plain, "ioctl", args{0, unix.TCGETS}, allow},
			{plain, "seccomp", args{unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER}, ask},
			{plain, "socket", args{unix.AF_INET6, unix.SOCK_STREAM, unix.IPPROTO_TCP}, allow},
			{plain, "socket", args{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE}, allow},
			{plain, "socket", args{unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER}, errno(unix.EPROTONOSUPPORT)},
			{plain, "socket", args{unix.AF_VSOCK, unix.SOCK_STREAM}, ask},
			{plain, "connect", nil, allow},
			{code, "clone", args{unix.CLONE_THREAD | unix.CLONE_VM}, allow},
			{code, "clone", args{unix.CLONE_VFORK | unix.CLONE_VM}, ask},
			{code, "execve", nil, ask},
			{keyed, "execve", args{0, 0, 0, 1, 2, 3}, allow},
			{keyed, "execve", args{0, 0, 0, 1, 0, 3}, ask},
			{Policy{NoSetID: true}, "openat", args{0, 0, unix.O_CREAT, 0o4755}, ask},
			{Policy{NoSetID: true}, "openat", args{0, 0, unix.O_RDONLY, 0o4755}, allow},
			{Policy{NoSetID: true}, "fchmod", args{0, 0o755}, allow},
			{Policy{AskConnect: true}, "socket", args{unix.AF_UNIX, unix.SOCK_STREAM | unix.SOCK_CLOEXEC}, allow},
			{Policy{AskConnect: true}, "socket", args{unix.AF_UNIX, unix.SOCK_RAW}, errno(unix.EACCES)},
			{Policy{AskConnect: true}, "socketpair", args{unix.AF_UNIX, unix.SOCK_DGRAM}, errno(unix.EACCES)},
			{Policy{Shared: true}, "socket", args{unix.AF_INET, unix.SOCK_DGRAM}, ask},
			{Policy{Shared: true}, "shmget", nil, ask},
			{Policy{Shared: true, Launcher: 7}, "tgkill", args{5, 7, 9}, ask},
			{Policy{Shared: true, Launcher: 7}, "tgkill", args{8, 8, 9}, allow},
			{plain, "prlimit64", args{1}, errno(unix.EPERM)},
			{plain, "prlimit64", args{0}, allow},
		} {
			number, ok := table.SyscallNames[c.call]
			if got := decide(t, c.policy, table, table.ID, number, c.args...); !ok || got != c.want {
				t.Errorf("%s: %+v: %s%v: got %#x, want %#x", name, c.policy, c.call, c.args, got, c.want)
			}
		}
	}
}

func TestOnlyListedCallsPass(t *testing.T) {
	listed := map[string]bool{}
	for name := range strings.FieldsSeq(allowed) {
		listed[name] = true
	}
	for name, table := range tables {
		for number := range 600 {
			call := table.SyscallNumbers[number]
			first := map[string]uint32{"socket": unix.AF_UNIX, "socketpair": unix.AF_UNIX}[call]
			if got := decide(t, Policy{}, table, table.ID, number, first); (got == allow) != listed[call] {
				t.Errorf("%s: %d %s: got %#x", name, number, call, got)
			}
		}
	}
}

func TestOtherABIsDoNotPass(t *testing.T) {
	if got := decide(t, Policy{}, arch.X86_64, arch.I386.ID, 3); got != unix.SECCOMP_RET_KILL_PROCESS {
		t.Errorf("i386: got %#x", got)
	}
	if got := decide(t, Policy{}, arch.X86_64, arch.X86_64.ID, 0x40000000); got != errno(unix.ENOSYS) {
		t.Errorf("x32: got %#x", got)
	}
}

// A misspelt name would be skipped in silence, as one that an architecture lacks.
func TestEveryNameIsKnown(t *testing.T) {
	names := strings.Fields(allowed)
	all := Policy{Code: true, NoSetID: true, FixedCPUs: true, Shared: true, AskConnect: true, AskSignal: true}
	for _, r := range all.rules(ask) {
		names = append(names, r.call)
	}
	for _, name := range names {
		_, amd64 := arch.X86_64.SyscallNames[name]
		if _, arm64 := arch.AARCH64.SyscallNames[name]; !amd64 && !arm64 {
			t.Errorf("unknown call %s", name)
		}
	}
}
