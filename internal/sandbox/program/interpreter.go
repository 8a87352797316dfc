package program

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"gatehouse/internal/sandbox/layout"
)

// baseline is what a manylinux wheel or a Node addon may expect of the system.
var baseline = []string{
	"libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libutil.so.1", "libresolv.so.2",
	"libgcc_s.so.1", "libstdc++.so.6", "libz.so.1",
}

// interpreters saves reading a hundred ELF headers for each run.
var interpreters sync.Map

type version struct {
	path    string
	changed time.Time
}

// Interpreter finds only an interpreter and its libraries, without the shell,
// package manager and installed packages that its installation may also hold.
func Interpreter(ctx context.Context, q Query) (Found, error) {
	path, err := (&finder{Query: q}).locate(ctx, q.Command[0])
	if err != nil {
		return Found{}, err
	}
	path = layout.Real(path)
	info, err := os.Stat(path)
	if err != nil {
		return Found{}, err
	}
	if shebang(path) != "" {
		return Found{}, fmt.Errorf("%s is a script, and code runs without a shell: name the interpreter itself", path)
	}
	key := version{path, info.ModTime()}
	known, ok := interpreters.Load(key)
	if !ok {
		known, _ = interpreters.LoadOrStore(key, bare(path))
	}
	found := known.(Found)
	found.Args = append([]string{path}, q.Command[1:]...)
	return found, nil
}

func bare(path string) Found {
	found := Found{Paths: []string{path}, Bin: []string{filepath.Dir(path)}}
	prefix, name := filepath.Dir(filepath.Dir(path)), filepath.Base(path)
	var c closure
	search := c.add(path, []string{filepath.Join(prefix, "lib")})
	switch lib := stdlib(prefix, name); {
	case lib != "" && (strings.HasPrefix(name, "python") || strings.HasPrefix(name, "pypy")):
		found.Paths = append(found.Paths, lib, filepath.Join(prefix, "share", "zoneinfo"))
		for _, name := range []string{"site-packages", "ensurepip"} {
			found.Masked = append(found.Masked, layout.Real(filepath.Join(lib, name)))
		}
		modules, _ := filepath.Glob(filepath.Join(lib, "lib-dynload", "*.so"))
		for _, module := range modules {
			if !strings.HasPrefix(filepath.Base(module), "_tkinter") { // it brings in all of X11
				c.add(module, search)
			}
		}
	case strings.HasPrefix(name, "node") && prefix == "/usr":
		// Debian keeps some of Node's built-in modules outside the binary.
		for _, name := range []string{"acorn", "acorn-walk", "cjs-module-lexer", "undici", "minimatch"} {
			found.Paths = append(found.Paths, "/usr/share/nodejs/"+name)
		}
	}
	if len(c.paths) > 0 {
		for _, name := range baseline {
			c.need(name, search)
		}
	}
	if runtime.GOOS == "darwin" && installation(path) != "" {
		for _, name := range []string{"lib", "Python", "Resources"} {
			found.Paths = append(found.Paths, filepath.Join(prefix, name))
		}
	}
	found.Paths = slices.Clip(append(found.Paths, c.paths...))
	return found
}
