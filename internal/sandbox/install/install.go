// Package install turns an npx or uvx command into a program that runs offline.
//
// The package is installed once, by npm or uv in a sandbox that reaches only
// the registry, and is held at that version until it is upgraded. All that an
// installation holds is untrusted, since the package's author wrote it.
package install

import (
	"context"
	"fmt"
	"slices"

	"gatehouse/internal/sandbox"
	"gatehouse/internal/sandbox/program"
)

// Store is a folder of installations. Several processes may share one.
type Store struct {
	Dir    string   // inside the data folder
	Hidden []string // as in sandbox.Spec
}

// Options are a server's settings for its installation.
type Options struct {
	// Scripts allows npm's install scripts and Python source builds. They run in
	// the installer's sandbox, and never see a registry's token.
	Scripts bool
	// Env is the server's environment, read only for registry settings and PATH.
	Env map[string]string
	// Network lists more places that the installer may reach, for a registry
	// that keeps its files on another host. The syntax is egress.ParseAllowlist's.
	Network []string
	Log     func(string)
	Denied  func(sandbox.Denial)
}

func (o Options) logf(format string, args ...any) {
	if o.Log != nil {
		o.Log(fmt.Sprintf(format, args...))
	}
}

// Installed is how to run an installed package.
type Installed struct {
	Command          []string
	Program          []string          // for sandbox.Spec.Program
	Interpreter      string            // for sandbox.Spec.Interpreter
	Env              map[string]string // to set over the server's own
	Package, Version string
}

// Command returns how to run an npx or uvx command, installing it if this
// server has not asked for these packages before. The files stay in place for
// as long as the calling process lives.
func (s *Store) Command(ctx context.Context, server string, command []string, o Options) (Installed, error) {
	r, err := parse(command)
	if err != nil {
		return Installed{}, err
	}
	g, err := s.ensure(ctx, server, r, o)
	if err != nil {
		return Installed{}, err
	}
	return g.installed(r, o)
}

// Upgrade installs the newest version that the command allows. Before is zero
// if nothing was installed. A failure leaves the old version in use, and in any
// case a running server keeps its files until it is restarted.
func (s *Store) Upgrade(ctx context.Context, server string, command []string, o Options) (before, after Installed, err error) {
	r, err := parse(command)
	if err != nil {
		return before, after, err
	}
	shelf := s.shelf(server, r, o)
	unlock, err := shelf.lock(ctx)
	if err != nil {
		return before, after, err
	}
	defer unlock()
	if old, ok := shelf.current(); ok {
		before, _ = old.installed(r, o) // one that no longer runs has the more need of an upgrade
	}
	g, err := s.install(ctx, shelf, server, r, o)
	if err == nil {
		after, err = g.installed(r, o)
	}
	return before, after, err
}

// Packages installs libraries for run_code, once for each list and interpreter.
// It returns a folder for Python's path, or one that holds node_modules, or ""
// for an empty list.
func (s *Store) Packages(ctx context.Context, language string, packages []string, o Options) (dir string, err error) {
	if len(packages) == 0 {
		return "", nil
	}
	r := request{Packages: slices.Compact(slices.Sorted(slices.Values(packages))), Library: true}
	var interpreter string
	switch language {
	case "python":
		r.Manager, r.launcher, interpreter = uv, "uv", "python3"
	case "javascript":
		r.Manager, r.launcher, interpreter = npm, "npm", "node"
	default:
		return "", fmt.Errorf("install packages for %q: the languages are python and javascript", language)
	}
	if err := r.check(); err != nil {
		return "", err
	}
	found, err := program.Interpreter(ctx, program.Query{Command: []string{interpreter}})
	if err != nil {
		return "", fmt.Errorf("install packages for %s: %w", language, err)
	}
	r.Interpreter = found.Args[0]
	g, err := s.ensure(ctx, "run_code", r, o)
	if err != nil {
		return "", err
	}
	return g.files(), nil
}

func (s *Store) ensure(ctx context.Context, server string, r request, o Options) (generation, error) {
	shelf := s.shelf(server, r, o)
	if g, ok := shelf.current(); ok {
		return g, nil
	}
	unlock, err := shelf.lock(ctx)
	if err != nil {
		return generation{}, err
	}
	defer unlock()
	if g, ok := shelf.current(); ok {
		return g, nil
	}
	return s.install(ctx, shelf, server, r, o)
}

// install makes a new generation the current one. The caller has the lock.
func (s *Store) install(ctx context.Context, shelf shelf, server string, r request, o Options) (generation, error) {
	defer shelf.prune()
	g, err := shelf.begin()
	if err == nil {
		o.logf("installing %s", r.Packages[0])
		j := job{generation: &g, request: r, Options: o, server: server, hidden: s.Hidden}
		err = j.do(ctx)
	}
	if err == nil && !r.Library {
		_, err = g.installed(r, o)
	}
	if err == nil {
		err = shelf.commit(g)
	}
	if err != nil {
		return generation{}, fmt.Errorf("install %s: %w", r.Packages[0], err)
	}
	o.logf("installed %s %s", g.Package, g.Version)
	return g, nil
}
