//go:build unix

package process

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var systemPath = []string{"/usr/local/bin", "/usr/bin", "/bin"}

// prepare finds the program and builds its environment, which holds what the
// spec lists and a PATH, and nothing of the gateway's.
func prepare(spec Spec) (launch, error) {
	path, err := Find(spec.Command[0], spec.Env["PATH"])
	if err != nil {
		return launch{}, err
	}
	if _, err := os.Stat(spec.Dir); spec.Dir != "" && err != nil {
		return launch{}, fmt.Errorf("enter its dir: %w", err)
	}
	l := launch{Path: path, Args: append([]string{path}, spec.Command[1:]...), Dir: spec.Dir, Extra: len(spec.ExtraFiles)}
	for name, value := range spec.Env {
		l.Env = append(l.Env, name+"="+value)
	}
	if _, set := spec.Env["PATH"]; !set {
		l.Env = append(l.Env, "PATH="+searchPath(path))
	}
	slices.Sort(l.Env)
	return l, nil
}

// Find returns the absolute path of a program. It looks on the PATH that the
// server sets for itself, then on the gateway's.
func Find(program, ownPath string) (string, error) {
	for _, dir := range filepath.SplitList(ownPath) {
		if filepath.IsAbs(dir) && !strings.Contains(program, "/") {
			if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
				return path, nil
			}
		}
	}
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("find program: %w", err)
	}
	return filepath.Abs(path)
}

// searchPath lets a script such as npx find its interpreter, which version
// managers keep outside the system's folders.
func searchPath(program string) string {
	var dirs []string
	for _, dir := range slices.Concat([]string{filepath.Dir(program)}, interpreterDir(program), systemPath) {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, string(filepath.ListSeparator))
}

// interpreterDir returns the folder of NAME if the program starts with
// "#!/usr/bin/env NAME".
func interpreterDir(program string) []string {
	f, err := os.Open(program)
	if err != nil {
		return nil
	}
	defer f.Close()
	line, _ := bufio.NewReader(io.LimitReader(f, 256)).ReadString('\n')
	rest, ok := strings.CutPrefix(line, "#!/usr/bin/env ")
	if words := strings.Fields(strings.TrimPrefix(rest, "-S")); ok && len(words) > 0 {
		if path, err := exec.LookPath(words[0]); err == nil {
			return []string{filepath.Dir(path)}
		}
	}
	return nil
}
