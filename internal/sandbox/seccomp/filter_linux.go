package seccomp

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

var tables = map[string]*arch.Info{"amd64": arch.X86_64, "arm64": arch.AARCH64}

// Name returns the name of one of this machine's system calls.
func Name(number int32) string {
	if name, ok := tables[runtime.GOARCH].SyscallNumbers[int(number)]; ok {
		return name
	}
	return fmt.Sprintf("syscall %d", number)
}

// Install puts the filter on the calling thread and all that it starts. With
// supervised, it returns the descriptor from which denied calls are to be read
// and answered; otherwise they fail with EPERM.
func (p Policy) Install(supervised bool) (listener int, err error) {
	table, ok := tables[runtime.GOARCH]
	if !ok {
		return 0, fmt.Errorf("no seccomp filter for %s", runtime.GOARCH)
	}
	deny, flags := errno(unix.EPERM), uintptr(0)
	if supervised {
		deny, flags = unix.SECCOMP_RET_USER_NOTIF, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	}
	code := p.compile(table, deny)
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	fd, _, e := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if e != 0 {
		return 0, fmt.Errorf("install seccomp filter: %w", e)
	}
	return int(fd), nil
}

// Offsets in struct seccomp_data. Both architectures are little-endian.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

func load(offset int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(offset)}
}

func jump(op uint16, k uint32, yes, no int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | op | unix.BPF_K, K: k, Jt: uint8(yes), Jf: uint8(no)}
}

func ret(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

// compile writes the filter. A call that no rule names is decided by its number
// alone, which lets the kernel cache the answer and never run the filter for it.
func (p Policy) compile(table *arch.Info, deny uint32) []unix.SockFilter {
	code := []unix.SockFilter{
		load(offsetArch), jump(unix.BPF_JEQ, uint32(table.ID), 1, 0), ret(unix.SECCOMP_RET_KILL_PROCESS),
		load(offsetNumber),
	}
	for _, r := range p.rules(deny) {
		if number, ok := table.SyscallNames[r.call]; ok {
			body := r.compile()
			code = append(append(code, jump(unix.BPF_JEQ, uint32(number), 0, len(body))), body...)
		}
	}
	var numbers []int
	for name := range strings.FieldsSeq(allowed) {
		if number, ok := table.SyscallNames[name]; ok {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	for i := 0; i < len(numbers); i++ {
		first := numbers[i]
		for i+1 < len(numbers) && numbers[i+1] <= numbers[i]+1 {
			i++
		}
		code = append(code,
			jump(unix.BPF_JGT, uint32(numbers[i]), 2, 0), jump(unix.BPF_JGE, uint32(first), 0, 1), ret(unix.SECCOMP_RET_ALLOW))
	}
	// Calls newer than the table, and amd64's x32 calls, look as they would on an older kernel.
	newest := slices.Max(slices.Collect(maps.Keys(table.SyscallNumbers)))
	return append(code, jump(unix.BPF_JGT, uint32(newest), 0, 1), ret(errno(unix.ENOSYS)), ret(deny))
}

// compile returns code that takes the rule's action, or goes on with the call's
// number loaded again.
func (r rule) compile() []unix.SockFilter {
	var code []unix.SockFilter
	for i, t := range r.tests {
		out := 3*(len(r.tests)-1-i) + 1
		check := jump(unix.BPF_JEQ, t.want, 0, out)
		if t.negate {
			check = jump(unix.BPF_JEQ, t.want, out, 0)
		}
		code = append(code, load(offsetArgs+8*t.arg), unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: t.mask}, check)
	}
	return append(code, ret(r.action), load(offsetNumber))
}
