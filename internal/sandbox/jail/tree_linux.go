package jail

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"gatehouse/internal/sandbox/layout"
)

// exact opens a path without following any link. A layout's paths have none, so
// one that appears has been put there since, to lead somewhere else.
func exact(dir int, path string) (int, error) {
	return unix.Openat2(dir, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// OpenTree returns a detached copy of the mounts that a Bind shows, with its
// access already set. It needs CAP_SYS_ADMIN over the caller's mount namespace.
func OpenTree(m layout.Mount) (tree *os.File, stat unix.Stat_t, err error) {
	defer func() {
		if err != nil {
			_ = tree.Close()
			tree, err = nil, &fs.PathError{Op: "mount", Path: m.Source, Err: err}
		}
	}()
	source, err := exact(unix.AT_FDCWD, m.Source)
	if err != nil {
		return nil, stat, err
	}
	defer func() { _ = unix.Close(source) }()
	if err := unix.Fstat(source, &stat); err != nil {
		return nil, stat, err
	}
	fd, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return nil, stat, err
	}
	// Private, or what is mounted on the copy would appear on the host, and the reverse.
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID, Propagation: unix.MS_PRIVATE}
	device := stat.Mode&unix.S_IFMT == unix.S_IFCHR
	if !device || !m.Writable {
		attr.Attr_set |= unix.MOUNT_ATTR_NODEV
	}
	if device || !m.Writable { // a device is written to all the same, but its mode stays
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	return os.NewFile(uintptr(fd), m.Source), stat, unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr)
}

// attach mounts a detached tree on a path.
func attach(tree, dir int, path string) error {
	target, err := exact(dir, path)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(target) }()
	return unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// newMount returns a detached mount of a new file system. Options are keys and values in turn.
func newMount(kind string, attrs int, options ...string) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(context) }()
	for i := 0; i < len(options); i += 2 {
		if err := unix.FsconfigSetString(context, options[i], options[i+1]); err != nil {
			return 0, err
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return 0, err
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attrs|unix.MOUNT_ATTR_NOSUID)
}

func makeReadOnly(mount int) error {
	return unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}
