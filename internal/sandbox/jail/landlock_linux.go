package jail

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"gatehouse/internal/sandbox/layout"
)

// The versions of Landlock that brought what the sandbox relies on.
const (
	// ABITruncate is the first that keeps a file from being emptied, and so the
	// first that can stand alone.
	ABITruncate    = 3
	abiScopes      = 6
	abiUnixSockets = 9
)

const (
	accessRead = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	// accessFile is all that a rule for something other than a folder may hold.
	accessFile = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	// Sockets that were made inside the sandbox need no right.
	accessWrite = ^uint64(unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX | unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK)
)

// LandlockABI returns the version of Landlock to use, or 0 for none. See Plan.MaxABI.
func LandlockABI(most int) int {
	abi, _, e := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	switch {
	case e != 0 || most < 0:
		return 0
	case most > 0:
		return min(int(abi), most)
	}
	return int(abi)
}

// landlock restricts the calling thread to the layout. In namespaces it is a
// second layer over the mounts, left out where the kernel lacks it; so is
// version 1, which forbids moving a file between folders.
func (j *jail) landlock() error {
	if j.abi < 2 {
		return nil
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1}
	for abi, access := range map[int]uint64{
		ABITruncate: unix.LANDLOCK_ACCESS_FS_TRUNCATE, 5: unix.LANDLOCK_ACCESS_FS_IOCTL_DEV, abiUnixSockets: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX,
	} {
		if j.abi >= abi {
			attr.Handled_access_fs |= access
		}
	}
	if j.abi >= abiScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	ruleset, _, e := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if e != 0 {
		return e
	}
	defer func() { _ = unix.Close(int(ruleset)) }()
	for path, access := range j.rules() {
		if err := allow(ruleset, path, access&attr.Handled_access_fs); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if _, _, e := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); e != 0 {
		return e
	}
	return nil
}

func (j *jail) rules() map[string]uint64 {
	rules := map[string]uint64{}
	if j.Mode != Shared {
		rules["/"] = accessRead // there is nothing in the tree but what may be read
	}
	if j.Mode == Container {
		rules["/dev"] = accessWrite
	}
	for _, m := range j.Mounts {
		switch {
		case m.Kind == layout.Tmp || m.Kind == layout.Pty || m.Writable && !m.Pin:
			rules[m.Path] = accessWrite
		case m.Kind == layout.Bind && j.Mode == Shared:
			rules[m.Path] = accessRead
		}
		if namedSocket(m) {
			rules[m.Path] |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
		}
	}
	return rules
}

// namedSocket reports whether the config names a Unix socket itself, which is
// the only way to reach one of the host's.
func namedSocket(m layout.Mount) bool {
	var stat unix.Stat_t
	return m.Kind == layout.Bind && m.Role == layout.Granted && unix.Lstat(m.Path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFSOCK
}

func allow(ruleset uintptr, path string, access uint64) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == unix.ENOENT || err == unix.EACCES || err == unix.ELOOP {
		return nil // without its rule it stays closed
	} else if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		access &= accessFile
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, e := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if e != 0 && access != 0 {
		return e
	}
	return nil
}
