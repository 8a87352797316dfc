package layout

import (
	"os"
	"syscall"
)

// makeFolderLike makes a folder in dir that belongs to dir's owner, so that a
// gateway that runs as root leaves nothing of root's in a user's repository.
func makeFolderLike(dir, name string) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer func() { _ = root.Close() }()
	if info, err := root.Stat("."); err == nil && root.Mkdir(name, 0o755) == nil {
		owner := info.Sys().(*syscall.Stat_t)
		_ = root.Lchown(name, int(owner.Uid), int(owner.Gid))
	}
}
