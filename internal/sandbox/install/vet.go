package install

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"gatehouse/internal/sandbox/layout"
	"gatehouse/internal/sandbox/program"
)

// vetted holds the commands that have passed. An installation never changes.
var vetted sync.Map

// vet refuses a package that would widen its own sandbox. A sandbox is shown
// whatever its program leads to: through a link, a #! line, a .pth file or
// pyvenv.cfg. Here the package's author wrote those, so they may lead only to
// the installation, its interpreter and the system.
func (g generation) vet(ctx context.Context, command []string, search string) error {
	key := strings.Join(append([]string{g.dir, search}, command...), "\x00")
	if _, ok := vetted.Load(key); ok {
		return nil
	}
	interpreter, err := program.Find(ctx, program.Query{Command: []string{g.Interpreter}})
	if err != nil {
		return err
	}
	found, err := program.Find(ctx, program.Query{Command: command, Path: search})
	if err != nil {
		return err
	}
	var allowed []string
	for _, path := range slices.Concat([]string{g.files()}, interpreter.Paths, layout.SystemPaths()) {
		allowed = append(allowed, layout.Real(path))
	}
	for _, path := range found.Paths {
		// A path that is missing today may be there at the next start.
		if resolved := layout.Real(path); !layout.WithinAny(resolved, allowed) {
			return fmt.Errorf("%s leads out of its installation, to %q, and would be shown that: it is not safe to run", g.Package, resolved)
		}
	}
	vetted.Store(key, true)
	return nil
}
