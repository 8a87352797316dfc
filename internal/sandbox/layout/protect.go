package layout

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ProtectedNames are files and folders that git, an editor, an agent or a shell
// runs code from, outside any sandbox, without the user asking for it.
var ProtectedNames = []string{
	".mcp.json", ".claude", ".codex", ".cursor", ".gemini", ".vscode", ".idea", ".zed",
	".envrc", ".husky", ".githooks", ".pre-commit-config.yaml", ".gitconfig", ".ssh",
	".profile", ".bashrc", ".bash_profile", ".bash_login", ".zshenv", ".zshrc", ".zprofile",
}

// ProtectedInGit are their like inside a .git folder.
var ProtectedInGit = []string{"hooks", "config", "config.worktree", "commondir"}

// maxSearched bounds the subfolders of a write folder that are searched, so
// that a wide grant does not slow the start.
const maxSearched = 256

// protect keeps the protected names read-only in each write folder and in the
// folders directly under it. A path that the config names itself is left alone.
func (l *Layout) protect(r Request) {
	for _, path := range r.Write {
		root := Real(path)
		if filepath.Base(root) == ".git" {
			l.protectGit(root, 0)
		}
		folders := l.protectIn(root)
		for _, dir := range folders[:min(len(folders), maxSearched)] {
			l.protectIn(dir)
		}
	}
}

// protectIn protects what lies in one folder, and returns its other subfolders.
func (l *Layout) protectIn(dir string) (folders []string) {
	if l.Hides(dir) {
		return nil
	}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		switch {
		case e.Name() == ".git" && e.IsDir():
			l.protectGit(path, 0)
		case e.Name() == ".git", slices.Contains(ProtectedNames, e.Name()):
			l.keepReadOnly(path)
		case e.IsDir() && e.Name() != "node_modules" && !strings.HasPrefix(e.Name(), "."):
			folders = append(folders, path)
		}
	}
	return folders
}

func (l *Layout) protectGit(dir string, depth int) {
	if m, ok := l.Shown(dir); ok && m.Writable && exists(filepath.Join(dir, "objects")) {
		// Only what exists can be mounted on, and git takes an empty hooks folder for granted.
		makeFolderLike(dir, "hooks")
		// This file would send git elsewhere for its config and hooks. Git itself
		// makes one only for a linked worktree, which has no objects.
		if path := filepath.Join(dir, "commondir"); !exists(path) {
			l.Forbidden = append(l.Forbidden, path)
		}
	}
	for _, name := range ProtectedInGit {
		l.keepReadOnly(filepath.Join(dir, name))
	}
	if depth > 2 {
		return
	}
	for _, group := range []string{"modules", "worktrees"} {
		entries, _ := os.ReadDir(filepath.Join(dir, group))
		for _, e := range entries[:min(len(entries), maxSearched)] {
			if e.IsDir() && isDir(filepath.Join(dir, group)) {
				l.protectGit(filepath.Join(dir, group, e.Name()), depth+1)
			}
		}
	}
}

// keepReadOnly protects a path and, if it is a link, all that it leads through.
func (l *Layout) keepReadOnly(path string) {
	if _, named := l.mounts[path]; named {
		return
	}
	resolved, links, err := Resolve(path)
	if err == nil {
		links = append(links, Mount{Path: resolved})
	}
	for _, step := range links {
		if m, ok := l.Shown(step.Path); ok && m.Writable && m.Path != step.Path && !l.Hides(step.Path) {
			l.mounts[step.Path] = Mount{Path: step.Path, Source: step.Path, Role: Protected}
		}
	}
}
