// Package layout decides what a sandbox sees of the host's files. It reads the
// host, but enforces nothing: each backend does that in its own way.
package layout

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Kind is what a Mount puts at its path.
type Kind int

// The kinds of Mount.
const (
	Bind   Kind = iota // the host's Source
	Link               // a symbolic link to Source
	Folder             // an empty folder, unless something is there already
	Mask               // an empty read-only folder over what was there
	Tmp                // a writable folder of Size bytes that vanishes
	File               // a read-only file that holds Data
	Proc               // the sandbox's own /proc
	Pty                // the sandbox's own /dev/pts
)

// Role is why a Bind is there.
type Role int

// The roles of a Bind.
const (
	System    Role = iota // the host's libraries and settings
	Program               // the server's own code
	Granted               // named by the config
	Private               // the server's home
	Protected             // would run unconfined later, so it stays read-only
)

// Mount is one entry of a Layout. No path in it passes through a symbolic
// link, though a Bind may be of a link itself.
type Mount struct {
	Kind     Kind
	Path     string
	Source   string `json:",omitzero"`
	Role     Role   `json:",omitzero"`
	Writable bool   `json:",omitzero"`
	Size     int64  `json:",omitzero"`
	Data     []byte `json:",omitzero"`
	// Pin marks a Bind that changes no access. It is there because a mount
	// point cannot be renamed.
	Pin bool `json:",omitzero"`
}

// Layout is the file tree of one sandbox.
type Layout struct {
	// Hidden holds the real path of each hidden file or folder, and each link
	// on the way to it.
	Hidden []string
	// Forbidden files do not exist, and are to be removed if they come to.
	Forbidden []string

	mounts map[string]Mount
}

// Mounts returns the entries, each after those that it lies under.
func (l *Layout) Mounts() []Mount {
	return slices.SortedFunc(maps.Values(l.mounts), func(a, b Mount) int { return strings.Compare(a.Path, b.Path) })
}

// At returns the entry that decides what is seen at a real path.
func (l *Layout) At(path string) (Mount, bool) {
	for {
		if m, ok := l.mounts[path]; ok && m.Kind != Folder && m.Kind != Link {
			return m, true
		}
		if path == "/" {
			return Mount{}, false
		}
		path = filepath.Dir(path)
	}
}

// Shown returns the Bind through which the host's own file is seen at a real path.
func (l *Layout) Shown(path string) (Mount, bool) {
	m, ok := l.At(path)
	return m, ok && m.Kind == Bind && m.Source == m.Path
}

// Leads reports whether an entry is at a path or under it.
func (l *Layout) Leads(dir string) bool {
	for path := range l.mounts {
		if Within(path, dir) {
			return true
		}
	}
	return false
}

// Hides reports whether a real path is, or lies in, a hidden one.
func (l *Layout) Hides(path string) bool { return WithinAny(path, l.Hidden) }

// Within reports whether path is dir or lies under it.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// WithinAny reports whether path is one of dirs or lies under one.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}
