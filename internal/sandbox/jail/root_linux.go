package jail

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"gatehouse/internal/sandbox/layout"
)

// root is a sandbox's file tree while it is being built.
type root struct {
	fd int
	// scaffolds are the mounts that hold only mount points, links and small
	// files. They become read-only at the end.
	scaffolds []int
	// ours says of each mount whether things may be created in it.
	ours map[string]bool
}

// buildRoot makes the mounts this namespace's whole tree. If opened, trees holds
// one for each Bind; otherwise it opens them itself.
func buildRoot(mounts []layout.Mount, trees []*os.File, opened bool) error {
	defer unix.Umask(unix.Umask(0o022))
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	for _, m := range mounts {
		if m.Kind == layout.Bind && !opened {
			tree, _, err := OpenTree(m)
			if err != nil {
				return err
			}
			trees = append(trees, tree)
		}
	}
	defer CloseAll(trees)
	fd, err := newMount("tmpfs", unix.MOUNT_ATTR_NODEV, "mode", "755")
	if err == nil {
		// Any folder will do to build on, as nothing of the host's is looked up from here on.
		err = attach(fd, unix.AT_FDCWD, "/dev")
	}
	if err != nil {
		return fmt.Errorf("mount root: %w", err)
	}
	r := &root{fd: fd, scaffolds: []int{fd}, ours: map[string]bool{"/": true}}
	for _, m := range mounts {
		var tree *os.File
		if m.Kind == layout.Bind {
			tree, trees = trees[0], trees[1:]
		}
		if err := r.add(m, tree); err != nil {
			return fmt.Errorf("mount %s: %w", m.Path, err)
		}
	}
	return r.pivot()
}

func (r *root) add(m layout.Mount, tree *os.File) error {
	path, ours := m.Path[1:], r.owns(m.Path)
	if ours {
		if err := r.mkdirAll(filepath.Dir(path)); err != nil {
			return err
		}
	}
	var mount int
	var err error
	switch m.Kind {
	case layout.Link:
		return unix.Symlinkat(m.Source, r.fd, path)
	case layout.Folder:
		return r.mkdirAll(path)
	case layout.File:
		if ours {
			return writeFile(r.fd, path, m.Data)
		}
		return r.cover(path, m.Data)
	case layout.Bind:
		mount = int(tree.Fd())
	case layout.Mask:
		mount, err = newMount("tmpfs", unix.MOUNT_ATTR_NODEV, "mode", "755")
	case layout.Tmp:
		mount, err = newMount("tmpfs", unix.MOUNT_ATTR_NODEV, "mode", "755",
			"size", strconv.FormatInt(m.Size, 10), "nr_inodes", strconv.FormatInt(max(1024, m.Size>>12), 10))
	case layout.Proc:
		attrs := unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOEXEC
		if !m.Writable {
			attrs |= unix.MOUNT_ATTR_RDONLY
		}
		mount, err = newMount("proc", attrs)
	case layout.Pty:
		mount, err = newMount("devpts", unix.MOUNT_ATTR_NOEXEC, "ptmxmode", "666", "max", "64")
	}
	if err != nil {
		return err
	}
	if m.Kind == layout.Mask {
		r.scaffolds = append(r.scaffolds, mount)
	} else if m.Kind != layout.Bind {
		defer func() { _ = unix.Close(mount) }()
	}
	if ours {
		if err := r.mountPoint(path, mount); err != nil {
			return err
		}
	}
	r.ours[m.Path] = m.Kind == layout.Mask || m.Kind == layout.Tmp
	return attach(mount, r.fd, path)
}

// owns reports whether the mount that a path lies in is the sandbox's own.
func (r *root) owns(path string) bool {
	for {
		path = filepath.Dir(path)
		if ours, ok := r.ours[path]; ok {
			return ours
		}
	}
}

// mkdirAll makes folders. None of the links that the layout makes is a parent
// of one of its paths, so it follows none.
func (r *root) mkdirAll(path string) error {
	err := unix.Mkdirat(r.fd, path, 0o755)
	if errors.Is(err, unix.ENOENT) {
		if err = r.mkdirAll(filepath.Dir(path)); err == nil {
			err = unix.Mkdirat(r.fd, path, 0o755)
		}
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

func (r *root) mountPoint(path string, mount int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(mount, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return r.mkdirAll(path)
	}
	return unix.Mknodat(r.fd, path, unix.S_IFREG|0o444, 0)
}

// cover puts a file of the sandbox's over one of the host's.
func (r *root) cover(path string, data []byte) error {
	name := ".covers/" + strconv.Itoa(len(r.ours))
	r.ours["/"+path] = false
	if err := errors.Join(r.mkdirAll(".covers"), writeFile(r.fd, name, data)); err != nil {
		return err
	}
	tree, err := unix.OpenTree(r.fd, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(tree) }()
	return errors.Join(makeReadOnly(tree), attach(tree, r.fd, path))
}

func writeFile(dir int, path string, data []byte) error {
	fd, err := unix.Openat(dir, path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o444)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), path)
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// pivot makes the tree the root, and lets go of the host's.
func (r *root) pivot() error {
	err := unix.Fchdir(r.fd)
	for _, mount := range r.scaffolds {
		err = errors.Join(err, makeReadOnly(mount), unix.Close(mount))
	}
	if err == nil {
		err = unix.PivotRoot(".", ".")
	}
	if err == nil {
		err = errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
	}
	if err != nil {
		return fmt.Errorf("switch root: %w", err)
	}
	return nil
}
