package program

import (
	"debug/elf"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"gatehouse/internal/sandbox/layout"
)

// libraryDirs are where the loader looks by default.
var libraryDirs = sync.OnceValue(func() (dirs []string) {
	files, _ := filepath.Glob("/etc/ld.so.conf.d/*.conf")
	for _, file := range append(files, "/etc/ld.so.conf") {
		text, _ := readStart(file, 4096)
		for line := range strings.Lines(text) {
			if strings.HasPrefix(line, "/") {
				dirs = append(dirs, strings.TrimSpace(line))
			}
		}
	}
	return append(dirs, "/lib64", "/usr/lib64", "/lib", "/usr/lib")
})

// Libraries returns the loader and the shared libraries that an ELF program
// needs, the loader first. It returns nothing for a static program, or any other file.
func Libraries(program string) []string {
	var c closure
	c.add(program, nil)
	return c.paths
}

// closure collects shared libraries without running anything, as ldd would.
type closure struct {
	paths   []string
	machine elf.Machine
}

// add collects what a file needs, and returns the folders that it has searched first.
func (c *closure) add(path string, inherited []string) (search []string) {
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	c.machine = file.Machine
	for _, p := range file.Progs {
		if p.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(io.LimitReader(p.Open(), 4096))
			if loader := strings.TrimRight(string(name), "\x00"); filepath.IsAbs(loader) && !slices.Contains(c.paths, loader) && c.loadable(loader) {
				c.paths = append(c.paths, loader)
			}
		}
	}
	origin := filepath.Dir(layout.Real(path))
	for _, tag := range []elf.DynTag{elf.DT_RPATH, elf.DT_RUNPATH} {
		lists, _ := file.DynString(tag)
		for _, dir := range filepath.SplitList(strings.Join(lists, ":")) {
			if dir = strings.NewReplacer("$ORIGIN", origin, "${ORIGIN}", origin).Replace(dir); filepath.IsAbs(dir) {
				search = append(search, filepath.Clean(dir))
			}
		}
	}
	search = append(search, inherited...)
	needed, _ := file.ImportedLibraries()
	for _, name := range needed {
		c.need(name, search)
	}
	return search
}

func (c *closure) need(name string, search []string) {
	dirs := slices.Concat(search, libraryDirs())
	if strings.Contains(name, "/") { // as in a relocatable Python's "$ORIGIN/../lib/libpython3.so"
		name = filepath.Base(name)
	}
	for _, dir := range dirs {
		path := filepath.Join(dir, name)
		if slices.Contains(c.paths, path) {
			return
		}
		if c.loadable(path) {
			c.paths = append(c.paths, path)
			c.add(path, search)
			return
		}
	}
}

func (c *closure) loadable(path string) bool {
	header, _ := readStart(path, 20)
	return len(header) == 20 && strings.HasPrefix(header, elf.ELFMAG) && elf.Machine(header[18])|elf.Machine(header[19])<<8 == c.machine
}
