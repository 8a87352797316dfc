package jail

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"gatehouse/internal/sandbox/layout"
)

// keepProtected mounts a protected path again whenever the host replaces it.
// Git does that to .git/config each time it changes a setting, by renaming a
// new file over it, and the kernel then detaches the mount on the old one.
func keepProtected(mounts []layout.Mount) {
	var protected []layout.Mount
	for _, m := range mounts {
		if m.Kind == layout.Bind && m.Role == layout.Protected {
			protected = append(protected, m)
		}
	}
	if len(protected) == 0 {
		return
	}
	// Where the user's inotify allowance is spent, the deadline below remains.
	var events *os.File
	if fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
		for _, m := range protected {
			_, _ = unix.InotifyAddWatch(fd, filepath.Dir(m.Path), unix.IN_MOVED_TO|unix.IN_CREATE)
		}
		events = os.NewFile(uintptr(fd), "inotify")
	}
	go func() {
		for buffer := make([]byte, 4096); ; {
			if events.SetReadDeadline(time.Now().Add(5*time.Second)) == nil {
				_, _ = events.Read(buffer)
			} else {
				time.Sleep(250 * time.Millisecond)
			}
			for _, m := range protected {
				protectAgain(m)
			}
		}
	}()
}

func protectAgain(m layout.Mount) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, m.Path, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	if err != nil || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return
	}
	if tree, _, err := OpenTree(m); err == nil {
		_ = attach(int(tree.Fd()), unix.AT_FDCWD, m.Path)
		_ = tree.Close()
	}
}
