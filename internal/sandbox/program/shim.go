package program

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"gatehouse/internal/sandbox/layout"
)

// unshimmed remembers what each shim stood for, as asking takes up to 100 ms.
var unshimmed sync.Map

// unshim returns the program that a version manager's shim stands for, and any
// other path as it is. A shim itself would need the manager, a shell and the
// user's settings inside the sandbox.
func unshim(ctx context.Context, path string) (string, error) {
	manager := managerOf(path)
	if manager == "" {
		return path, nil
	}
	if known, ok := unshimmed.Load(path); ok && exists(known.(string)) {
		return known.(string), nil
	}
	// The manager runs unconfined, so it is kept away from any project's own
	// version file, which a server could have written.
	cmd := exec.CommandContext(ctx, manager, "which", filepath.Base(path))
	cmd.Dir = "/"
	if name := filepath.Base(manager); strings.HasSuffix(name, "env") {
		cmd.Env = append(os.Environ(), strings.ToUpper(name)+"_ROOT="+filepath.Dir(filepath.Dir(path)))
	}
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("ask %s what %s stands for (name the program itself to avoid this): %w", manager, path, err)
	}
	target := strings.TrimSpace(string(out))
	if !filepath.IsAbs(target) || !exists(target) {
		return "", fmt.Errorf("%s says that %s stands for %q, which is no program", manager, path, target)
	}
	unshimmed.Store(path, target)
	return target, nil
}

// managerOf returns the program that can say what a shim stands for.
func managerOf(path string) string {
	if resolved := layout.Real(path); filepath.Base(resolved) == "mise" && filepath.Base(path) != "mise" {
		return resolved
	} else if filepath.Base(resolved) == "volta-shim" {
		return filepath.Join(filepath.Dir(resolved), "volta")
	}
	if filepath.Base(filepath.Dir(path)) != "shims" {
		return ""
	}
	root := filepath.Dir(filepath.Dir(path))
	text, _ := readStart(path, 2048)
	for _, name := range []string{"pyenv", "nodenv", "rbenv", "asdf", "mise"} {
		if !strings.Contains(text, name) {
			continue
		}
		for _, candidate := range []string{filepath.Join(root, "bin", name), filepath.Join(root, "libexec", name), name} {
			if manager, err := exec.LookPath(candidate); err == nil {
				return manager
			}
		}
	}
	return ""
}
