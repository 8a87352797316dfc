// Package program finds the files that a command needs in order to run: the
// program, its interpreter, and the installations that they belong to.
package program

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gatehouse/internal/process"
	"gatehouse/internal/sandbox/layout"
)

// Query is a command to look into.
type Query struct {
	Command []string
	Path    string // the PATH that the server sets for itself, if any
	Dir     string
	// Writable folders are the server's own to change. What it finds there
	// could have been planted, so it leads to nothing outside them but the
	// installation of an interpreter.
	Writable []string
}

// Found is a command with all that it needs.
type Found struct {
	Args []string // Args[0] is the absolute path to execute
	// Paths are to be shown read-only. They may be missing, or pass through links.
	Paths []string
	// Runs holds the real paths of the program and its script.
	Runs []string
	// Masked folders among them are to be shown empty.
	Masked []string
	// Bin lists the folders that PATH must start with.
	Bin []string
}

type finder struct {
	Query
	Found
}

// Find works out what a server's command needs.
func Find(ctx context.Context, q Query) (Found, error) {
	f := &finder{Query: q}
	path, err := f.locate(ctx, q.Command[0])
	if err != nil {
		return Found{}, err
	}
	f.Args = append([]string{path}, q.Command[1:]...)
	f.Runs = []string{layout.Real(path)}
	if err := f.executable(ctx, path, true, 0); err != nil {
		return Found{}, err
	}
	if script := scriptOf(f.Args); script != "" && (filepath.IsAbs(script) || q.Dir != "") {
		if !filepath.IsAbs(script) {
			script = filepath.Join(q.Dir, script)
		}
		if resolved, planted := f.follow(script); !planted && exists(resolved) && !tooWide(resolved) {
			f.Paths = append(f.Paths, project(resolved), script)
			f.Runs = append(f.Runs, resolved)
		}
	}
	slices.SortStableFunc(f.Paths, func(a, b string) int { return len(a) - len(b) }) // folders before what lies in them
	return f.Found, nil
}

func (f *finder) locate(ctx context.Context, name string) (string, error) {
	if strings.Contains(name, "/") && !filepath.IsAbs(name) && f.Dir != "" && exists(filepath.Join(f.Dir, name)) {
		name = filepath.Join(f.Dir, name)
	}
	path, err := process.Find(name, f.Path)
	if err != nil {
		return "", err
	}
	if f.writable(layout.Real(filepath.Dir(path))) {
		return path, nil
	}
	return unshim(ctx, path)
}

// executable adds a program, and the chain of interpreters behind it. It is
// trusted unless its name came from a file that the server can change.
func (f *finder) executable(ctx context.Context, path string, trusted bool, depth int) error {
	if depth > 4 {
		return fmt.Errorf("find the interpreter of %s: too many scripts in a row", f.Args[0])
	}
	resolved, planted := f.follow(path)
	trusted = trusted && !planted
	if dir := filepath.Dir(path); !slices.Contains(f.Bin, dir) {
		f.Bin = append(f.Bin, dir)
	}
	root := installation(resolved)
	if !trusted && !f.writable(resolved) && (root == "" || !isInterpreter(resolved)) {
		return nil
	}
	// A virtual environment's python is a link, so the environment is found from the name.
	if venv := filepath.Dir(filepath.Dir(path)); exists(filepath.Join(venv, "pyvenv.cfg")) {
		f.virtualEnv(ctx, venv, trusted, depth)
	}
	if root != "" {
		if !f.writable(root) { // it is shown already, and its parts could be links to anywhere
			f.Paths = append(f.Paths, parts(root)...)
		}
	} else if tree := modulesTree(resolved); tree != "" {
		f.Paths = append(f.Paths, tree)
		// pnpm's bin scripts are shell scripts that go on to run node.
		if node, err := f.locate(ctx, "node"); err == nil && filepath.Base(shebang(resolved)) == "sh" {
			_ = f.executable(ctx, node, true, depth+1)
		}
	}
	f.Paths = append(f.Paths, path)

	name := shebang(resolved)
	if name == "" {
		if root == "" && !f.writable(resolved) && !layout.WithinAny(resolved, layout.SystemPaths()) {
			f.Paths = append(f.Paths, Libraries(resolved)...)
		}
		return nil
	}
	if root == "" && trusted {
		f.Paths = append(f.Paths, project(resolved))
	}
	interpreter := filepath.Join(filepath.Dir(path), name)
	if filepath.IsAbs(name) || !exists(interpreter) {
		var err error
		if interpreter, err = f.locate(ctx, name); err != nil {
			return fmt.Errorf("run %s: %w", path, err)
		}
	}
	if filepath.IsAbs(name) && interpreter != name && depth == 0 {
		f.Args = slices.Insert(f.Args, 0, interpreter) // the kernel would run the shim
	}
	return f.executable(ctx, interpreter, trusted && !f.writable(resolved), depth+1)
}

// virtualEnv adds a Python environment, the Python that it was made from, and
// the sources of what is installed in it as editable.
func (f *finder) virtualEnv(ctx context.Context, venv string, trusted bool, depth int) {
	resolved, planted := f.follow(venv)
	if trusted = trusted && !planted && !f.writable(resolved); trusted {
		f.Paths = slices.Concat(f.Paths, parts(venv), editable(venv))
	}
	config, _ := readStart(filepath.Join(venv, "pyvenv.cfg"), 4096)
	for line := range strings.Lines(config) {
		key, value, _ := strings.Cut(line, "=")
		if base := filepath.Join(strings.TrimSpace(value), "python3"); strings.TrimSpace(key) == "home" && filepath.IsAbs(base) && exists(base) {
			_ = f.executable(ctx, base, false, depth+1)
		}
	}
}

// follow resolves a path, and reports whether a link that the server can change led there.
func (f *finder) follow(path string) (resolved string, planted bool) {
	resolved, links, _ := layout.Resolve(path)
	return resolved, slices.ContainsFunc(links, func(link layout.Mount) bool { return f.writable(link.Path) })
}

func (f *finder) writable(path string) bool { return layout.WithinAny(path, f.Writable) }

// shebang returns the interpreter that a script names, looking through env,
// and through the sh preamble that pip and uv write for a long path.
func shebang(path string) string {
	text, _ := readStart(path, 1024)
	first, rest, _ := strings.Cut(text, "\n")
	line, ok := strings.CutPrefix(first, "#!")
	words := strings.Fields(line)
	if !ok || len(words) == 0 {
		return ""
	}
	if rest, ok := strings.CutPrefix(rest, "'''exec' "); ok {
		name, _, _ := strings.Cut(rest, ` "$0"`)
		if name = strings.Trim(name, `"'`); filepath.IsAbs(name) {
			return name
		}
		return "python"
	}
	if filepath.Base(words[0]) != "env" {
		return words[0]
	}
	for _, word := range words[1:] {
		if word = strings.TrimPrefix(word, "-S"); word != "" && word[0] != '-' && !strings.Contains(word, "=") {
			return word
		}
	}
	return ""
}

// readStart reads up to n bytes of a regular file. Anything else might block.
func readStart(path string, n int64) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", os.ErrInvalid
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, n))
	return string(text), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
