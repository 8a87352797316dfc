package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gatehouse/internal/sandbox/layout"
	"gatehouse/internal/sandbox/limit"
)

const reasonSocket = "it is a Unix socket of the host's, which a sandbox reaches only if its config names the socket itself"

// Bounds on what one diagnosis reads and returns.
const (
	maxText    = 32 << 10
	maxPaths   = 64
	maxDenials = 8
)

type patterns struct{ missing, refused, readOnly, noFork, path *regexp.Regexp }

// They are compiled on first use, since every init runs this package's initialization.
var errorText = sync.OnceValue(func() patterns {
	return patterns{
		missing:  regexp.MustCompile(`(?i)ENOENT|no such file|not found|NotFound|NoSuch|does ?n[o']t exist|cannot find|not accessible|not a git repo`),
		refused:  regexp.MustCompile(`(?i)EACCES|EPERM|permission denied|PermissionError|not permitted`),
		readOnly: regexp.MustCompile(`(?i)EROFS|EBUSY|read-only file ?system|resource busy`),
		noFork: regexp.MustCompile(`(?i)can(not|'t) (fork|start new thread)|BlockingIOError: \[Errno 11\]|` +
			`(fork|spawn|clone|pthread_create).*(EAGAIN|temporarily unavailable)`),
		// A quoted path, which may hold spaces if it is absolute, or a bare absolute one.
		path: regexp.MustCompile(`['"‘\x60](/[^'"’\x60]*|[^'"’\x60\s:,]+)['"’\x60]|(?:^|[\s=(\[])(/[^\s'"\x60:,;)\]]+)`),
	}
})

// Diagnose looks for the sandbox behind a failure, given the text of a failed
// call or the program's stderr. It returns the paths in that text that exist on
// the host but that the sandbox hides or keeps read-only, and the process limit
// if that has just been hit. It does not pass them to Denied; but every blocked
// connection and system call so far has been passed to Denied when it returns.
func (p *Process) Diagnose(text string) (denials []Denial) {
	if p.view == nil {
		return nil
	}
	if p.gate.Sync(); p.drain != nil {
		p.drain()
	}
	text = text[max(0, len(text)-maxText):]
	if p.hitProcessLimit(text) {
		denials = append(denials, p.spec.limitDenial(limit.Processes))
	}
	re, looked := errorText(), 0
	for line := range strings.Lines(text) {
		// An error may arrive as a JSON string.
		line = strings.NewReplacer(`\"`, `"`, `\n`, " ").Replace(line)
		refused, readOnly := re.refused.MatchString(line), re.readOnly.MatchString(line)
		if !refused && !readOnly && !re.missing.MatchString(line) {
			continue
		}
		for _, path := range p.pathsIn(line) {
			if looked++; looked > maxPaths || len(denials) == maxDenials {
				return denials
			}
			if d, ok := p.explain(path, refused || readOnly, readOnly); ok && !slices.Contains(denials, d) {
				denials = append(denials, d)
			}
		}
	}
	return denials
}

// SaysRefused reports whether a failure's text could come of a blocked system call.
func SaysRefused(text string) bool { return errorText().refused.MatchString(text) }

func (p *Process) hitProcessLimit(text string) bool {
	if p.refusals != nil {
		if n := p.refusals(); n > 0 { // it is 0 again once the cgroup is gone
			return p.refusalsSeen.Swap(n) < n
		}
	}
	return errorText().noFork.MatchString(text)
}

// pathsIn returns the absolute paths in a line, and the quoted relative ones.
func (p *Process) pathsIn(line string) (paths []string) {
	for _, match := range errorText().path.FindAllStringSubmatch(line, maxPaths) {
		switch path := strings.Join(match[1:], ""); {
		case match[2] != "":
			paths = append(paths, filepath.Clean(strings.TrimRight(path, ".")))
		case filepath.IsAbs(path):
			paths = append(paths, filepath.Clean(path))
		case p.spec.Dir != "" && strings.ContainsAny(path, "./"):
			paths = append(paths, filepath.Join(p.spec.Dir, path))
		}
	}
	return paths
}

// explain says why the sandbox keeps a path from the program, if it does.
// Refused means that the error was not "no such file", and readOnly that it can
// only have come of writing.
func (p *Process) explain(path string, refused, readOnly bool) (Denial, bool) {
	resolved := layout.Real(path)
	target := resolved // what a grant would name
	info, err := os.Lstat(target)
	if err != nil && refused { // it was to be created
		target, readOnly = filepath.Dir(target), true
		info, err = os.Lstat(target)
	}
	if err != nil || target == "/" || layout.WithinAny(target, []string{"/proc", "/dev", "/sys"}) {
		return Denial{}, false
	}
	if p.spec.Image != "" && layout.WithinAny(target, []string{"/usr", "/bin", "/lib", "/etc"}) {
		return Denial{}, false // the image's own are meant
	}
	d := Denial{Kind: "file", What: path}
	m, shown := p.view.Shown(resolved)
	switch {
	case !shown && p.view.Hides(resolved):
		d.Reason = "it is part of Gatehouse's own data or config, which no server may see"
	case m.Kind == layout.File || m.Kind == layout.Tmp && m.Path == target || m.Role == layout.Private:
		return d, false
	case info.Mode()&fs.ModeSocket != 0 && m.Path != resolved:
		d.Reason, d.Fix = reasonSocket, grantLine("write", resolved)
	case m.Kind == layout.Mask && m.Role == layout.Granted && (refused || target != m.Path):
		d.Reason = "its folder holds Gatehouse's own config, so the sandbox has only the files that were there at its start: move the config"
	case !shown && readOnly:
		d.Reason, d.Fix = "it is outside the sandbox's write paths", grantLine("write", target)
	case !shown && !p.leadsToMount(resolved):
		d.Reason, d.Fix = "it is outside the sandbox's read and write paths", grantLine("read", target)
	case !shown || m.Writable || !refused:
		return d, false
	case m.Role == layout.Protected:
		d.Reason, d.Fix = "it stays read-only in a write folder, since what is written there later runs outside the sandbox", grantLine("write", m.Path)
	case m.Role == layout.Granted:
		d.Reason, d.Fix = "it is read-only in the sandbox", grantLine("write", target)
	case readOnly:
		d.Reason = "the system's files and the server's own program are read-only"
	default:
		return d, false
	}
	if p.spec.Code {
		d.Fix = "" // generated code has no paths to be granted
	}
	return d, true
}

// leadsToMount reports whether a folder is there inside, on the way to something that is granted.
func (p *Process) leadsToMount(dir string) bool {
	return slices.ContainsFunc(p.view.Mounts(), func(m layout.Mount) bool { return m.Kind != layout.Folder && layout.Within(m.Path, dir) })
}
