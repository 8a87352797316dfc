// Package seatbelt writes a layout as a profile for macOS's sandbox-exec.
package seatbelt

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gatehouse/internal/sandbox/layout"
)

// Policy is all that goes into a profile.
type Policy struct {
	// View must be layout.Subtractive. Seatbelt matches real paths, such as
	// /private/tmp, and a layout has no others.
	View *layout.Layout
	// Dir is the working folder.
	Dir string
	// ProxyPort is the one loopback port that may be dialled, or 0.
	ProxyPort int
	// Only, if set, lists the programs that may be executed, and none may fork.
	Only []string
}

// base is what any program needs. The Mach services that are left out include
// the keychain, the pasteboard, Launch Services and DNS.
const base = `(version 1)
(deny default)
(deny process-info* nvram* iokit-get-properties) ; which the default leaves allowed
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.version" "kern.hostname" "kern.argmax" "kern.boottime" "kern.maxfilesperproc" "kern.usrstack64"
    "kern.secure_kernel" "kern.ipc.somaxconn" "sysctl.proc_translated" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.notification_center"))
(allow ipc-posix-sem)
(allow file-read* (literal "/"))
(allow file-read-data file-write-data (subpath "/dev/fd"))
`

// Profile writes the profile. In it, the last rule that matches decides.
func Profile(p Policy) (string, error) {
	w := &writer{}
	w.WriteString(base)
	if p.Only == nil {
		w.WriteString("(allow process-fork process-exec)\n")
	}
	for _, program := range p.Only {
		w.rule("allow process-exec", "literal", program)
	}
	if p.ProxyPort != 0 {
		fmt.Fprintf(&w.Builder, "(allow network-outbound (remote tcp \"localhost:%d\"))\n", p.ProxyPort)
	}
	mounts := p.View.Mounts()
	// Finding a file takes looking at each folder and link on the way to it.
	ways := map[string]bool{p.Dir: true}
	for _, m := range mounts {
		for path := m.Path; path != "/"; path = filepath.Dir(path) {
			ways[path] = true
		}
	}
	var inHidden []layout.Mount
	for _, m := range mounts {
		if p.View.Hides(m.Path) {
			inHidden = append(inHidden, m)
		} else {
			w.grant(m)
		}
	}
	for _, path := range p.View.Hidden {
		w.rule("deny file-read* file-write* file-map-executable network-outbound", "subpath", path)
		w.pin(path)
	}
	for _, m := range inHidden {
		w.grant(m)
	}
	for _, path := range slices.Sorted(maps.Keys(ways)) {
		w.rule("allow file-read-metadata", "literal", path)
	}
	return w.String(), w.err
}

type writer struct {
	strings.Builder
	err error
}

func (w *writer) rule(action, filter, path string) {
	if strings.ContainsFunc(path, func(r rune) bool { return r < ' ' }) {
		w.err = fmt.Errorf("a Seatbelt profile cannot name %q", path)
	}
	fmt.Fprintf(&w.Builder, "(%s (%s \"%s\"))\n", action, filter, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(path))
}

func (w *writer) grant(m layout.Mount) {
	switch {
	case m.Kind == layout.Mask:
		w.rule("deny file-read-data", "subpath", m.Path)
	case m.Kind != layout.Bind:
	case !m.Writable:
		w.rule("allow file-read* file-map-executable", "subpath", m.Path)
		w.rule("deny file-write*", "subpath", m.Path)
		if m.Role == layout.Granted {
			w.pin(m.Path)
		}
	default:
		w.rule("allow file-read* file-write* file-map-executable", "subpath", m.Path)
		if m.Role == layout.Private {
			w.rule("allow network-bind network-inbound network-outbound", "subpath", m.Path)
			w.WriteString("(allow system-socket (socket-domain AF_UNIX))\n")
		}
		if m.Role == layout.Granted {
			w.protect(m.Path)
		}
	}
}

// protect denies writing the protected names at any depth under a folder,
// whether or not they exist. A path that the config names is deeper than the
// folder, so its own rule comes later and wins.
func (w *writer) protect(dir string) {
	under := "^" + regexp.QuoteMeta(strings.TrimSuffix(dir, "/")) + "/(.*/)?"
	w.rule("deny file-write*", "regex", under+anyOf(layout.ProtectedNames)+"(/.*)?$")
	w.rule("deny file-write*", "regex", under+anyOf([]string{".git"})+"(/(modules/.*/|worktrees/[^/]*/)?"+anyOf(layout.ProtectedInGit)+"(/.*)?)?$")
}

// anyOf matches the names in either case, as the usual file system does.
func anyOf(names []string) string {
	var patterns []string
	for _, name := range names {
		var pattern strings.Builder
		for c := range strings.SplitSeq(name, "") {
			if upper := strings.ToUpper(c); upper != c {
				pattern.WriteString("[" + c + upper + "]")
			} else {
				pattern.WriteString(regexp.QuoteMeta(c))
			}
		}
		patterns = append(patterns, pattern.String())
	}
	return "(" + strings.Join(patterns, "|") + ")"
}

// pin keeps the folders above a path from being renamed, which would move it
// out from under its rule.
func (w *writer) pin(path string) {
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		w.rule("deny file-write-unlink", "literal", dir)
	}
}
