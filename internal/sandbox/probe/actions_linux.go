package probe

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func tryOnPlatform(action string) (string, error) {
	switch action {
	case "namespace":
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		pid, err := syscall.ForkExec(self, []string{self, Name}, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}})
		if err == nil {
			_, _ = syscall.Wait4(pid, nil, 0, nil)
		}
		return "", err
	case "unshare": // of nothing: harmless, but off the allowlist
		return "", unix.Unshare(0)
	case "memfd":
		fd, err := unix.MemfdCreate("probe", unix.MFD_CLOEXEC)
		return fmt.Sprint(fd), err
	case "privileges": // succeeds if it has any capability, or could gain one
		var caps [2]unix.CapUserData
		if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0]); err != nil {
			return "unknown", nil //nolint:nilerr // not to know is not to be sure of having none
		}
		if locked, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); locked == 1 && caps == [2]unix.CapUserData{} {
			return "", errors.New("none")
		}
		return fmt.Sprintf("%x", caps), nil
	case "cores":
		var cores unix.CPUSet
		err := unix.SchedGetaffinity(0, &cores)
		return fmt.Sprint(cores.Count()), err
	}
	panic("unknown action " + action)
}
