package upstream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gatehouse/internal/config"
	"gatehouse/internal/egress"
	"gatehouse/internal/sandbox"
	"gatehouse/internal/sandbox/install"
	"gatehouse/internal/sandbox/layout"
)

// Host is where local servers keep their files, and what they must never see.
type Host struct {
	DataDir string
	Hidden  []string
}

// Installs returns the packages that npx and uvx commands were turned into.
func (h Host) Installs() *install.Store {
	return &install.Store{Dir: filepath.Join(h.DataDir, "packages"), Hidden: h.Hidden}
}

// home names a user's home by a hash, since a name may hold anything.
func (h Host) home(server, user string) string {
	return filepath.Join(h.DataDir, "homes", server, fmt.Sprintf("%.12x", sha256.Sum256([]byte(user))))
}

// isolationOf says how a server is confined, whether or not the config does.
func isolationOf(s config.Sandbox) sandbox.Isolation {
	if s.Isolation == "" && s.Image == "" && s.Executes && sandbox.HasGVisor() {
		return sandbox.GVisor
	}
	return cmp.Or(sandbox.Isolation(s.Isolation), sandbox.Native)
}

// launch is one start of a local server.
type launch struct {
	Host
	config.Connection
	server  string // with its version
	home    string // empty for one that vanishes
	log     func(string)
	denied  func(sandbox.Denial)
	started func(*sandbox.Process)
}

const installWithin = 10 * time.Minute

func (l *launch) installs() bool {
	return l.Sandbox.Isolation != config.IsolationNone && l.Sandbox.Image == "" && install.Recognize(l.Command)
}

func (l *launch) installOptions() install.Options {
	return install.Options{Scripts: l.Sandbox.Scripts, Network: l.Sandbox.InstallNetwork, Env: l.Env, Log: l.log}
}

// prepare installs the server's package if need be, and returns what starts it.
func (l *launch) prepare(ctx context.Context) (func(context.Context, io.Writer) (*sandbox.Process, error), error) {
	box := l.Sandbox
	allowed, err := egress.ParseAllowlist(box.Network)
	if err != nil {
		return nil, err
	}
	spec := sandbox.Spec{
		Name: l.server, Command: l.Command, Env: maps.Clone(l.Env), Dir: l.Dir, Isolation: isolationOf(box), Image: box.Image,
		Read: box.Read, Write: box.Write, Hidden: l.Hidden, Home: l.home, Network: egress.Policy{Allow: allowed, Credentials: box.Credentials},
		Memory: int64(box.Memory), CPUs: box.CPUs, Processes: box.Processes, Denied: l.denied,
	}
	if l.installs() {
		ctx, cancel := context.WithTimeoutCause(ctx, installWithin, fmt.Errorf("it took over %s", installWithin))
		defer cancel()
		installed, err := l.Installs().Command(ctx, l.server, l.Command, l.installOptions())
		if err != nil {
			return nil, err
		}
		if spec.Command, spec.Program, spec.Interpreter = installed.Command, installed.Program, installed.Interpreter; spec.Env == nil {
			spec.Env = map[string]string{}
		}
		maps.Copy(spec.Env, installed.Env)
	}
	return func(ctx context.Context, stderr io.Writer) (*sandbox.Process, error) {
		spec.Stderr = stderr
		p, err := sandbox.Start(ctx, spec)
		if err == nil {
			l.started(p)
		}
		return p, err
	}, nil
}

// ownRefusal is a reason of the gateway's own for not reaching a server, which the caller may be told.
type ownRefusal struct{ text string }

func (e *ownRefusal) Error() string { return e.text }

var errNoWorkspace = &ownRefusal{"it works in the client's folder, which must lie under one of the workspaces in the gateway's config; " +
	"start `gatehouse stdio` in such a folder"}

// checkWorkspace returns the real path of a client's folder.
func checkWorkspace(folder string, roots []string) (string, error) {
	resolved, err := filepath.EvalSymlinks(folder)
	if info, _ := os.Stat(resolved); err != nil || !filepath.IsAbs(resolved) || info == nil || !info.IsDir() {
		return "", errNoWorkspace
	}
	for _, root := range roots {
		if root, err := filepath.EvalSymlinks(root); err == nil && within(resolved, root) {
			return resolved, nil
		}
	}
	return "", errNoWorkspace
}

func within(path, folder string) bool {
	rest, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(rest)
}

// enter fills in the workspace. A folder may be a stranger's repository, so a
// link in it must not carry a grant elsewhere. A path that it lacks is left out.
func (l *launch) enter(folder string) (err error) {
	present := func(declared []string) []string {
		return slices.DeleteFunc(slices.Clone(declared), func(path string) bool {
			rest, inside := strings.CutPrefix(path, config.Workspace)
			if inside && !within(layout.Real(folder+rest), layout.Real(folder)) {
				err = &ownRefusal{folder + rest + " is a link to somewhere outside the workspace"}
			}
			_, missing := os.Lstat(folder + rest)
			return inside && missing != nil
		})
	}
	l.Sandbox.Read, l.Sandbox.Write = present(l.Sandbox.Read), present(l.Sandbox.Write)
	l.Connection = l.In(folder)
	return err
}

// Upgrade is a server's package before and after an upgrade.
type Upgrade struct {
	Server  string `json:"server"`
	Package string `json:"package"`
	From    string `json:"from,omitempty"`
	To      string `json:"to"`
}

// ErrNoPackage is a server that has nothing to upgrade.
var ErrNoPackage = errors.New("there is no such server with a confined npx or uvx command")

// Upgrade installs the newest package that a server's command allows. Its
// processes finish their calls and are replaced.
func (p *Pool) Upgrade(ctx context.Context, server string) (done []Upgrade, _ error) {
	set := p.current.Load()
	for s := range set.endpoints {
		l := &launch{Host: set.host, Connection: s.configured, server: s.label(), log: func(line string) { s.logs.add("", line, false) }}
		if s.name != server || s.service.Load().Lent || s.remote || !l.installs() {
			continue
		}
		before, after, err := l.Installs().Upgrade(ctx, l.server, l.Command, l.installOptions())
		if err != nil {
			return done, errors.New(p.masks.Cause(err.Error()))
		}
		done = append(done, Upgrade{s.key, after.Package, before.Version, after.Version})
		s.mu.Lock()
		for _, sl := range s.slots {
			sl.retire()
		}
		s.mu.Unlock()
		signal(s.relist)
	}
	if done == nil {
		return nil, ErrNoPackage
	}
	return done, nil
}
