package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gatehouse/internal/sandbox/layout"
	"gatehouse/internal/sandbox/program"
)

// world is a command with all that it will find around it.
type world struct {
	args []string
	env  map[string]string
	dir  string
}

// setting is what a backend gives a sandbox of its own.
type setting struct {
	style     layout.Style
	own       []layout.Mount
	home, tmp string // as the program sees them
}

// prepare finds the program, and works out p.view.
func (p *Process) prepare(ctx context.Context, s setting) (world, error) {
	spec := p.spec
	w := world{dir: s.home}
	query := program.Query{Command: spec.Command, Path: spec.Env["PATH"]}
	if spec.Dir != "" {
		dir, err := filepath.Abs(spec.Dir)
		if err == nil {
			_, err = os.Stat(dir)
		}
		if err != nil {
			return w, fmt.Errorf("enter its dir: %w", err)
		}
		w.dir = layout.Real(dir)
		query.Dir = w.dir
		s.own = append(s.own, layout.Mount{Kind: layout.Folder, Path: w.dir})
	}
	for _, path := range slices.Concat(spec.Write, spec.Program) { // what either holds could have been planted
		query.Writable = append(query.Writable, layout.Real(path))
	}
	find, system := program.Find, layout.SystemPaths
	if spec.Code {
		find, system = program.Interpreter, layout.RuntimePaths
	} else if spec.Interpreter != "" {
		find = spec.findProvided
	}
	found, err := find(ctx, query)
	if err != nil {
		return w, err
	}
	p.view, err = layout.Build(layout.Request{
		Style: s.style, Own: s.own, System: system(), Program: found.Paths, Masked: found.Masked,
		Provided: spec.Program, Read: spec.Read, Write: spec.Write, Hidden: spec.Hidden,
	})
	if err != nil {
		return w, err
	}
	for _, path := range found.Runs {
		if _, shown := p.view.Shown(path); !shown && p.view.Hides(path) {
			return w, fmt.Errorf("%s lies in Gatehouse's own data or config, which no server may see: move it", path)
		}
	}
	path := found.Bin
	for _, dir := range []string{"/usr/local/bin", "/usr/bin", "/bin"} {
		if !slices.Contains(path, dir) {
			path = append(slices.Clip(path), dir)
		}
	}
	w.args, w.env = found.Args, p.environment(map[string]string{"PATH": strings.Join(path, ":")}, s)
	return w, nil
}

// findProvided looks into the interpreter alone, so that an installed package has no say in what it is shown.
func (s Spec) findProvided(ctx context.Context, _ program.Query) (program.Found, error) {
	found, err := program.Find(ctx, program.Query{Command: []string{s.Interpreter}})
	found.Args = s.Command
	return found, err
}

// environment holds nothing of the gateway's own.
func (p *Process) environment(base map[string]string, s setting) map[string]string {
	env := map[string]string{"LANG": "C.UTF-8"}
	maps.Copy(env, base)
	env["HOME"], env["TMPDIR"] = s.home, s.tmp
	if s.style != layout.Mounted {
		env["GIT_CONFIG_NOSYSTEM"] = "1" // git gives up on an /etc/gitconfig that it can see but not read
	}
	maps.Copy(env, p.spec.Env)
	maps.Copy(env, p.gate.Env())
	return env
}

func (w world) environ() (list []string) {
	for _, name := range slices.Sorted(maps.Keys(w.env)) {
		list = append(list, name+"="+w.env[name])
	}
	return list
}

// keptHome makes the host folder that is kept as HOME, and returns its real path, or "".
func (s Spec) keptHome() (string, error) {
	if s.Home == "" || s.Code {
		return "", nil
	}
	if err := os.MkdirAll(s.Home, 0o700); err != nil {
		return "", fmt.Errorf("make private home: %w", err)
	}
	return layout.Real(s.Home), nil
}

// inPlace is the setting of a sandbox that has no mounts of its own. Its tmp is
// a new host folder in scratch, which the caller removes.
func (s Spec) inPlace(style layout.Style) (set setting, scratch string, err error) {
	home, err := s.keptHome()
	if err != nil {
		return set, "", err
	}
	if scratch, err = os.MkdirTemp("", "sandbox-"); err != nil {
		return set, "", err
	}
	scratch = layout.Real(scratch)
	tmp := filepath.Join(scratch, "tmp")
	set = setting{style: style, home: cmp.Or(home, tmp), tmp: tmp}
	for _, dir := range []string{set.tmp, set.home} {
		set.own = append(set.own, layout.Mount{Path: dir, Source: dir, Role: layout.Private, Writable: true})
	}
	set.own = append(set.own, devices()...)
	return set, scratch, os.Mkdir(tmp, 0o700)
}

func devices() (mounts []layout.Mount) {
	for _, path := range []string{"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"} {
		mounts = append(mounts, layout.Mount{Path: path, Source: path, Writable: true})
	}
	return mounts
}
