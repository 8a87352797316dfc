package layout

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// maxSplit bounds the mounts that one folder is turned into.
const maxSplit = 1000

// hide takes the hidden paths out of whatever shows them.
//
// A folder is masked. A file cannot be: when the host renames a new file over
// it, as editors do, the kernel detaches the mask and the new file shows. So
// its folder is split instead, as is that of a link or of a path that does not
// exist yet.
func (l *Layout) hide(style Style) error {
	for _, path := range slices.Sorted(slices.Values(l.Hidden)) {
		for {
			m, ok := l.Shown(path)
			if !ok || m.Role == Private {
				break
			}
			dir := deepestFolder(path)
			switch {
			case m.Path == path || !Within(dir, m.Path):
				delete(l.mounts, m.Path)
				continue
			case style == Additive:
				dir = m.Path
			case isDir(path):
				l.mounts[path] = Mount{Kind: Mask, Path: path}
				continue
			case !m.Writable && isLink(path):
				dir = "" // it cannot be replaced, and what it leads to is hidden in its turn
			}
			if dir == "" {
				break
			}
			if err := l.split(dir, m); err != nil {
				return fmt.Errorf("hide %s: %w", path, err)
			}
		}
	}
	return nil
}

// split replaces a folder by a read-only one that has the same entries, each
// with the access that it had, but for those that are hidden.
func (l *Layout) split(dir string, from Mount) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if len(entries) > maxSplit {
		return fmt.Errorf("%s has over %d entries: grant a narrower folder", dir, maxSplit)
	}
	l.mounts[dir] = Mount{Kind: Mask, Path: dir, Role: from.Role}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if _, taken := l.mounts[path]; taken {
			continue
		}
		switch {
		case e.Type()&fs.ModeSymlink != 0:
			if target, err := os.Readlink(path); err == nil {
				l.mounts[path] = Mount{Kind: Link, Path: path, Source: target}
			}
		case (e.IsDir() || e.Type().IsRegular()) && !l.Hides(path):
			l.mounts[path] = Mount{Path: path, Source: path, Role: from.Role, Writable: from.Writable}
		}
	}
	return nil
}

// splitRoot turns a grant of "/" into one of each entry, without the host's
// processes and devices.
func (l *Layout) splitRoot(style Style) error {
	root, ok := l.mounts["/"]
	if !ok || style == Subtractive {
		return nil
	}
	err := l.split("/", root)
	delete(l.mounts, "/")
	for _, path := range []string{"/proc", "/dev", "/sys"} {
		if l.mounts[path].Role == Granted {
			delete(l.mounts, path)
		}
	}
	return err
}

// makeRoom splits a host folder in which the sandbox needs a mount point that
// the host lacks, so that none is made on the host.
func (l *Layout) makeRoom(own []Mount) error {
	for _, m := range own {
		dir := filepath.Dir(m.Path)
		if over, ok := l.Shown(dir); ok && !exists(m.Path) {
			if err := l.split(deepestFolder(m.Path), over); err != nil {
				return fmt.Errorf("make room for %s: %w", m.Path, err)
			}
		}
	}
	return nil
}

// pin makes a mount point of each folder between a writable mount and one that
// lies in it. Otherwise the server could rename that folder, and put a hook or
// a config of its own where the guarded one was.
func (l *Layout) pin() {
	for _, m := range l.Mounts() {
		if m.Kind == Link {
			continue
		}
		over, ok := l.Shown(filepath.Dir(m.Path))
		if !ok || !over.Writable {
			continue
		}
		for dir := filepath.Dir(m.Path); dir != over.Path; dir = filepath.Dir(dir) {
			l.mounts[dir] = Mount{Path: dir, Source: dir, Role: over.Role, Writable: true, Pin: true}
		}
	}
}

// deepestFolder returns the nearest folder above path that exists.
func deepestFolder(path string) string {
	dir := filepath.Dir(path)
	for !isDir(dir) && dir != "/" {
		dir = filepath.Dir(dir)
	}
	return dir
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}
