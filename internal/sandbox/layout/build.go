package layout

import (
	"fmt"
	"path/filepath"
	"slices"
)

// Style is how a backend can take access away from part of a granted folder.
type Style int

const (
	// Mounted backends put another mount on top.
	Mounted Style = iota
	// Additive backends cannot, so a folder that holds something hidden is
	// granted entry by entry. Their layouts have no protected paths.
	Additive
	// Subtractive backends have deny rules, which they write for Layout.Hidden
	// and ProtectedNames themselves.
	Subtractive
)

// Request is all that goes into a Layout.
type Request struct {
	Style Style
	// System and Program paths are read-only, and left out if they are missing.
	System, Program []string
	// Provided folders are read-only, and may lie in Hidden.
	Provided    []string
	Read, Write []string
	Hidden      []string
	// Masked folders of a Program are shown empty.
	Masked []string
	// Own is what the sandbox has of its own, such as /tmp.
	Own []Mount
}

// Build works out the layout.
func Build(r Request) (*Layout, error) {
	l := &Layout{mounts: map[string]Mount{}}
	for _, path := range r.Hidden {
		resolved, links, _ := Resolve(path)
		l.Hidden = append(l.Hidden, resolved)
		for _, link := range links {
			// A link in the root, such as /var on macOS, is out of any server's reach.
			if filepath.Dir(link.Path) != "/" {
				l.Hidden = append(l.Hidden, link.Path)
			}
		}
	}
	extras, own := []Mount(nil), []Mount(nil)
	for _, m := range r.Own {
		if m.Kind == Link || m.Kind == Folder {
			extras = append(extras, m)
		} else {
			l.mounts[m.Path], own = m, append(own, m)
		}
	}
	links, err := l.grant(r)
	if err != nil {
		return nil, err
	}
	if err := l.splitRoot(r.Style); err != nil {
		return nil, err
	}
	extras = slices.Concat(extras, links, l.offer(r.System, System), l.offer(r.Program, Program))
	if r.Style == Mounted {
		l.protect(r)
	}
	if r.Style != Subtractive {
		if err := l.hide(r.Style); err != nil {
			return nil, err
		}
	}
	for _, path := range r.Masked {
		if m, ok := l.Shown(path); ok && m.Role == Program && isDir(path) {
			l.mounts[path] = Mount{Kind: Mask, Path: path}
		}
	}
	for _, path := range r.Provided {
		resolved, links, err := Resolve(path)
		if err != nil {
			return nil, fmt.Errorf("find installed program: %w", err)
		}
		l.mounts[resolved] = Mount{Path: resolved, Source: resolved, Role: Program}
		extras = append(extras, links...)
	}
	if r.Style == Mounted {
		if err := l.makeRoom(own); err != nil {
			return nil, err
		}
		l.pin()
	}
	l.furnish(extras)
	return l, nil
}

// furnish adds links and empty folders where the host's own do not show, and
// where nothing else is or leads through.
func (l *Layout) furnish(extras []Mount) {
	slices.SortStableFunc(extras, func(a, b Mount) int { return len(b.Path) - len(a.Path) })
	for _, m := range extras {
		if over, ok := l.At(m.Path); (!ok || over.Kind == Mask || over.Kind == Tmp) && !l.Leads(m.Path) {
			l.mounts[m.Path] = m
		}
	}
}

// grant adds what the config names, and returns the links that lead there.
func (l *Layout) grant(r Request) (links []Mount, err error) {
	var writable []string
	for _, path := range r.Write {
		writable = append(writable, Real(path))
	}
	for i, path := range slices.Concat(r.Read, r.Write) {
		resolved, passed, err := Resolve(path)
		switch {
		case err != nil:
			return nil, fmt.Errorf("find sandbox path %s: %w", path, err)
		case l.Hides(resolved):
			return nil, fmt.Errorf("%s is part of Gatehouse's own data or config, which no server may see", path)
		case Within(resolved, "/proc") || resolved == "/dev":
			return nil, fmt.Errorf("%s cannot be granted: a sandbox has its own", path)
		}
		for _, link := range passed {
			// The server may have made the link itself, to widen its next sandbox.
			if WithinAny(link.Path, writable) && !WithinAny(filepath.Dir(resolved), writable) {
				return nil, fmt.Errorf("%s passes through the link %s, which the server can change: name %s instead", path, link.Path, resolved)
			}
		}
		l.mounts[resolved] = Mount{Path: resolved, Source: resolved, Role: Granted, Writable: i >= len(r.Read)}
		links = append(links, passed...)
	}
	if r.Style == Additive {
		for _, path := range r.Read {
			if m := l.mounts[Real(path)]; !m.Writable && WithinAny(m.Path, writable) {
				return nil, fmt.Errorf("this isolation cannot keep %s read-only inside a write folder", path)
			}
		}
	}
	return links, nil
}

// offer adds read-only paths that nothing shows yet, and returns the links that lead there.
func (l *Layout) offer(paths []string, role Role) (links []Mount) {
	for _, path := range paths {
		resolved, passed, err := Resolve(path)
		if err != nil || l.Hides(resolved) {
			continue
		}
		links = append(links, passed...)
		_, taken := l.mounts[resolved]
		if _, shown := l.Shown(resolved); !shown && !taken {
			l.mounts[resolved] = Mount{Path: resolved, Source: resolved, Role: role}
		}
	}
	return links
}
