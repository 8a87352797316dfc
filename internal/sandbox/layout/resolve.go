package layout

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Resolve follows an absolute path to the real one, and returns each link that
// it passed. If part of the path does not exist, it returns where the path
// would be, with the error.
func Resolve(path string) (resolved string, links []Mount, err error) {
	resolved = "/"
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		if next == resolved {
			continue
		}
		info, err := os.Lstat(next)
		if err != nil {
			return filepath.Join(next, rest), links, err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			return next, links, err
		}
		if links = append(links, Mount{Kind: Link, Path: next, Source: target}); len(links) > 40 {
			return next, links, &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = target + "/" + rest
	}
	return resolved, links, nil
}

// Real returns the real path, or where it would be if it existed.
func Real(path string) string {
	resolved, _, _ := Resolve(path)
	return resolved
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
