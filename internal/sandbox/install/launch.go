package install

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// installed works out the command line for the program that r names.
func (g generation) installed(r request, o Options) (Installed, error) {
	if _, err := os.Stat(g.Interpreter); err != nil {
		return Installed{}, fmt.Errorf("%s was installed for %s, which is gone: upgrade the server to install it again", g.Package, g.Interpreter)
	}
	bins, interpreter := "node_modules/.bin", g.Interpreter
	if r.Manager == uv {
		bins, interpreter = "bin", filepath.Join(g.files(), "bin", "python")
	}
	name := r.bin
	if name == "" {
		name = g.Bin
	}
	command := []string{interpreter}
	if !slices.Contains([]string{"node", "python", "python3"}, name) {
		start, err := readInside(g.files(), path.Join(bins, name), 256)
		if err != nil {
			return Installed{}, g.noSuchProgram(r, bins, name)
		}
		script := filepath.Join(g.files(), bins, name)
		if command = append(command, script); !isScriptFor(r.Manager, start) {
			command = command[1:]
		}
	}
	first := []string{filepath.Join(g.files(), bins), filepath.Dir(g.Interpreter)}
	if r.Manager == uv {
		first = slices.Insert(first, 1, filepath.Join(g.files(), stubsName))
	}
	search := searchPath(append(first, filepath.SplitList(o.Env["PATH"])...)...)
	return Installed{
		Command: append(command, r.args...), Program: []string{g.files()}, Interpreter: g.Interpreter,
		Env:     map[string]string{"PATH": search},
		Package: g.Package, Version: g.Version,
	}, nil
}

// isScriptFor reports whether a program can be given straight to the interpreter
// that it was installed for, which saves a shell or env at each start.
func isScriptFor(m manager, start []byte) bool {
	first, rest, _ := bytes.Cut(start, []byte("\n"))
	if m == uv {
		return bytes.HasPrefix(rest, []byte("'''exec' "))
	}
	first = bytes.TrimSpace(first)
	return bytes.HasPrefix(first, []byte("#!")) && path.Base(string(bytes.ReplaceAll(first, []byte(" "), []byte("/")))) == "node"
}

func (g generation) noSuchProgram(r request, bins, name string) error {
	var others []string
	for _, other := range globInside(g.files(), bins+"/*") {
		other = printable(path.Base(other))
		if !slices.ContainsFunc([]string{"python", "pydoc", "activate", "deactivate"}, func(own string) bool { return strings.HasPrefix(other, own) }) {
			others = append(others, other)
		}
	}
	if len(others) == 0 {
		return fmt.Errorf("%s has no program to run", g.Package)
	}
	flag := map[manager]string{npm: "npx --package", uv: "uvx --from"}[r.Manager]
	return fmt.Errorf("%s has no program %q: write `%s %s PROGRAM`, with one of %s", g.Package, name, flag, r.Packages[0], strings.Join(others[:min(len(others), 20)], ", "))
}

// readInside reads the start of a regular file, following no link out of dir.
func readInside(dir, name string, limit int64) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", name)
	}
	return io.ReadAll(io.LimitReader(f, limit))
}

func globInside(dir, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(dir), pattern)
	return matches
}

// printable makes a package's own words fit for a log line.
func printable(text string) string {
	return strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' {
			return '?'
		}
		return c
	}, text[:min(len(text), 64)])
}
