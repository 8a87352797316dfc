package jail

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gatehouse/internal/sandbox/layout"
)

// guard looks after what mounts alone cannot keep safe, in the background.
//
// It mounts a protected path again whenever the host replaces it. Git does that
// to .git/config each time it changes a setting, by renaming a new file over it,
// and the kernel then detaches the mount on the old one. And it removes
// forbidden files, which cannot be mounted on before they exist.
func (j *jail) guard() {
	var protected []layout.Mount
	paths := slices.Clone(j.Forbidden)
	for _, m := range j.Mounts {
		// In the other modes, the mounts that the program sees are not the init's to change.
		if m.Kind == layout.Bind && m.Role == layout.Protected && j.Mode == Namespaces {
			protected, paths = append(protected, m), append(paths, m.Path)
		}
	}
	if len(paths) == 0 {
		return
	}
	var events *os.File
	if fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
		for _, path := range paths {
			_, _ = unix.InotifyAddWatch(fd, filepath.Dir(path), unix.IN_MOVED_TO|unix.IN_CREATE)
		}
		events = os.NewFile(uintptr(fd), "inotify")
	}
	go func() {
		for buffer := make([]byte, 4096); ; {
			// It looks now and then regardless, as the user's inotify allowance may be spent.
			if events.SetReadDeadline(time.Now().Add(5*time.Second)) == nil {
				_, _ = events.Read(buffer)
			} else {
				time.Sleep(250 * time.Millisecond)
			}
			for _, m := range protected {
				protectAgain(m)
			}
			j.removeForbidden()
		}
	}()
}

func (j *jail) removeForbidden() {
	for _, path := range j.Forbidden {
		dir, err := exact(unix.AT_FDCWD, filepath.Dir(path))
		if err != nil {
			continue
		}
		if unix.Unlinkat(dir, filepath.Base(path), 0) == nil {
			j.report(Event{Removed: path})
		}
		_ = unix.Close(dir)
	}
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
