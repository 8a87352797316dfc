package program

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gatehouse/internal/sandbox/layout"
)

// tooWide reports whether a folder holds much besides one program: the root, a
// folder in it, a home folder or one above it, and a home's catch-all folders.
func tooWide(dir string) bool {
	if filepath.Dir(dir) == "/" && dir != "/app" {
		return true
	}
	if slices.Contains([]string{"/home", "/Users", "/var/home"}, filepath.Dir(dir)) ||
		slices.Contains([]string{"/var/tmp", "/var/lib", "/private/tmp", "/private/var", layout.Real(os.TempDir())}, dir) {
		return true
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return false
	}
	home = layout.Real(home)
	rest, _ := filepath.Rel(home, dir)
	return layout.Within(home, dir) || slices.Contains([]string{
		".local", ".local/share", ".local/state", ".config", ".cache", ".cargo", "Library", "Desktop", "Documents", "Downloads",
	}, rest)
}

// installation returns the prefix that a program in PREFIX/bin was installed
// under, if that is recognizably a language's or a package manager's.
func installation(program string) string {
	bin := filepath.Dir(program)
	prefix := filepath.Dir(bin)
	if filepath.Base(bin) != "bin" || tooWide(prefix) {
		return ""
	}
	for _, marker := range []string{"pyvenv.cfg", "conda-meta", "include/node", "lib/node_modules", "lib/ruby", "lib/modules", "pkg/tool"} {
		if exists(filepath.Join(prefix, marker)) {
			return prefix
		}
	}
	if stdlib(prefix, filepath.Base(program)) != "" {
		return prefix
	}
	return ""
}

// parts returns the code of an installation. Its etc and var may hold a
// registry's token or a database, and a virtual environment may share its folder
// with a project.
func parts(prefix string) (paths []string) {
	for _, name := range []string{
		"bin", "lib", "lib64", "libexec", "share", "include", "ssl", "conf", "pkg", "src", "Frameworks", "Resources", "Python", "pyvenv.cfg",
	} {
		paths = append(paths, filepath.Join(prefix, name))
	}
	return paths
}

// stdlib returns the standard library of the Python called name under a prefix.
func stdlib(prefix, name string) string {
	for _, pattern := range []string{name, "python3*", "pypy3*"} {
		if found, _ := filepath.Glob(filepath.Join(prefix, "lib*", pattern, "os.py")); len(found) > 0 {
			return filepath.Dir(found[len(found)-1])
		}
	}
	return ""
}

// modulesTree returns the outermost node_modules that a file lies in, which
// holds its dependencies under npm, pnpm and yarn alike.
func modulesTree(path string) string {
	if before, _, ok := strings.Cut(path, "/node_modules/"); ok {
		return before + "/node_modules"
	}
	return ""
}

// project returns the folder that a script belongs to: the nearest with a
// manifest. A script that has none is taken to stand alone.
func project(script string) string {
	if tree := modulesTree(script); tree != "" {
		return tree
	}
	for dir := script; !tooWide(dir); dir = filepath.Dir(dir) {
		for _, manifest := range []string{"package.json", "node_modules", "pyproject.toml", "setup.py", "requirements.txt", "deno.json", "Gemfile"} {
			if exists(filepath.Join(dir, manifest)) {
				return dir
			}
		}
		if exists(filepath.Join(dir, ".git")) {
			break
		}
	}
	return script
}

// editable returns the source folders that a virtual environment's .pth files point to.
func editable(venv string) (dirs []string) {
	files, _ := filepath.Glob(filepath.Join(venv, "lib", "*", "site-packages", "*.pth"))
	for _, file := range files {
		text, _ := readStart(file, 4096)
		for line := range strings.Lines(text) {
			if dir := strings.TrimSpace(line); filepath.IsAbs(dir) && !tooWide(layout.Real(dir)) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

func isInterpreter(path string) bool {
	return slices.Contains(
		[]string{"node", "nodejs", "bun", "deno", "tsx", "python", "pypy", "ruby", "perl", "php", "java", "sh", "bash", "dash"},
		strings.TrimRight(filepath.Base(path), "0123456789.t"))
}

// scriptOf returns the script that an interpreter is asked to run, if any. No
// later argument counts: those are the server's, and name its data.
func scriptOf(args []string) string {
	if !isInterpreter(args[0]) {
		return ""
	}
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case slices.Contains([]string{"-c", "-m", "-e", "-p", "--eval", "--print", "-"}, arg):
			return ""
		case slices.Contains([]string{"-W", "-X", "-r", "--require", "--import", "--loader", "--env-file", "-cp"}, arg):
			i++
		case arg != "run" && !strings.HasPrefix(arg, "-"):
			return arg
		}
	}
	return ""
}
