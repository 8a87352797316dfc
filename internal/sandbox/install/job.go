package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"gatehouse/internal/egress"
	"gatehouse/internal/sandbox"
	"gatehouse/internal/sandbox/program"
)

const (
	installTimeout = 15 * time.Minute
	installMemory  = 4 << 30
	// maxReport is how much of the end of an installer's output an error quotes.
	maxReport = 2000
)

// job fills one generation, whose folder is the installer's home.
type job struct {
	*generation
	request request
	Options
	server string
	hidden []string
	tools  []string // read-only paths that the installer needs
	path   []string
}

// step is one run of a program in the installer's sandbox.
type step struct {
	command []string
	env     map[string]string
	network egress.Policy
	secrets []string // to keep out of the error
}

func (j *job) do(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, installTimeout, fmt.Errorf("it took more than %v", installTimeout))
	defer cancel()
	j.Package = j.request.nameOf(j.request.Packages[0])
	install := j.npm
	if j.request.Manager == uv {
		install = j.uv
	}
	if err := install(ctx); err != nil {
		return err
	}
	// An install script could have left a link here, to be mounted for the server.
	if info, err := os.Lstat(j.files()); err != nil || !info.IsDir() {
		return errors.New("the installer left no folder")
	}
	if j.request.Manager == uv && !j.request.Library {
		if err := j.furnish(); err != nil {
			return err
		}
	}
	return errors.Join(j.sweep(), openUp(j.files()))
}

// sweep removes all but the installed files: caches, logs and settings.
func (j *job) sweep() error {
	entries, err := os.ReadDir(j.dir)
	for _, entry := range entries {
		if entry.Name() != filesName {
			err = errors.Join(err, os.RemoveAll(filepath.Join(j.dir, entry.Name())))
		}
	}
	return err
}

// openUp lets a sandbox's own uid read the files, whatever the umask was, and
// takes off any setuid bit. The store around them stays private.
func openUp(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		mode := fs.FileMode(0o644)
		if entry.IsDir() || info.Mode()&0o100 != 0 {
			mode = 0o755
		}
		if info.Mode()&^fs.ModeDir == mode {
			return nil
		}
		return os.Chmod(path, mode)
	})
}

// need finds a program, beside the launcher if that was given as a path, and
// has it shown to the installer.
func (j *job) need(ctx context.Context, name string) (path string, err error) {
	search := j.Env["PATH"]
	if filepath.IsAbs(j.request.launcher) {
		search = filepath.Dir(j.request.launcher) + string(filepath.ListSeparator) + search
	}
	found, err := program.Find(ctx, program.Query{Command: []string{name}, Path: search})
	if err != nil {
		return "", fmt.Errorf("%s must be installed: %w", name, err)
	}
	for _, path := range found.Paths {
		if _, err := os.Stat(path); err == nil {
			j.tools = append(j.tools, path)
		}
	}
	j.path = append(j.path, found.Bin...)
	return found.Args[len(found.Args)-1], nil
}

func searchPath(first ...string) string {
	return strings.Join(slices.Concat(first, []string{"/usr/local/bin", "/usr/bin", "/bin"}), string(filepath.ListSeparator))
}

func (j *job) run(ctx context.Context, s step) error {
	var report report
	env := map[string]string{"PATH": searchPath(j.path...), "NO_COLOR": "1"}
	maps.Copy(env, s.env)
	p, err := sandbox.Start(ctx, sandbox.Spec{
		Name: j.server, Command: s.command, Env: env, Stderr: &report, Memory: installMemory,
		Home: j.dir, Read: j.tools, Hidden: j.hidden, Network: s.network,
		Denied: func(d sandbox.Denial) {
			d.Fix = "" // the server's own sandbox block has no say here
			report.deny(d.What)
			if j.Denied != nil {
				j.Denied(d)
			}
		},
	})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, p.Kill)()
	_ = p.Stdin.Close()
	_, _ = io.Copy(&report, p.Stdout)
	_ = p.Stdout.Close()
	err = p.Wait()
	if exit, ok := errors.AsType[*sandbox.Exit](err); ok && exit.Code == 0 && exit.Signal == 0 && exit.Limit == "" {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%s %w%s", filepath.Base(s.command[0]), err, report.text(s.secrets))
}

// report keeps the end of an installer's output, and what it was denied.
type report struct {
	mu     sync.Mutex
	output []byte
	denied []string
}

func (r *report) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.output = append(r.output, p...)
	if extra := len(r.output) - maxReport; extra > 0 {
		_, r.output, _ = bytes.Cut(r.output[extra:], []byte("\n")) // whole lines, so that no secret is cut in two
	}
	return len(p), nil
}

func (r *report) deny(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.denied) < 5 && !slices.Contains(r.denied, what) {
		r.denied = append(r.denied, what)
	}
}

func (r *report) text(secrets []string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	text := ":\n" + strings.TrimSpace(string(r.output))
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	if len(r.denied) > 0 {
		text += "\nAn installer reaches only the package registry, and was denied " + strings.Join(r.denied, ", ")
	}
	return text
}
