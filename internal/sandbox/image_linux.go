package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"gatehouse/internal/egress"
	"gatehouse/internal/sandbox/jail"
	"gatehouse/internal/sandbox/layout"
)

const linkInContainer = "/.sandbox/link"

// startImage has an engine build the container, with no network and with this
// binary as its init. That gives an image the same gate, filter, limits and
// lifeline as any sandbox, and keeps its environment out of the engine's records.
func (p *Process) startImage(ctx context.Context) error {
	e, err := findEngine()
	if err != nil {
		return err
	}
	image, err := e.inspect(ctx, p.spec.Image)
	if err != nil {
		return err
	}
	plan, err := p.planImage(image)
	if err != nil {
		return err
	}
	self, command, err := carriedInit()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "sandbox-")
	if err != nil {
		return err
	}
	cleanup := func() { _ = os.RemoveAll(scratch) }
	link := layout.Mount{Path: linkInContainer, Source: filepath.Join(scratch, "link")}
	mounts, err := mountFlags(slices.Concat(plan.Mounts, self, []layout.Mount{link}), scratch)
	var listener net.Listener
	if err == nil {
		listener, err = net.Listen("unix", link.Source)
	}
	if err != nil {
		cleanup()
		return err
	}
	defer listener.Close()
	args := slices.Concat(e.command[1:], []string{"run"}, e.runFlags, p.spec.containerFlags(), mounts,
		[]string{"--entrypoint=" + command[0], image.ID}, command[1:], []string{jail.Name, "unix", linkInContainer})
	cmd := exec.Command(e.command[0], args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	return p.startInit(ctx, launch{plan: plan, cmd: cmd, limits: p.spec.limits(), listener: listener, cleanup: cleanup})
}

func (p *Process) planImage(image image) (jail.Plan, error) {
	s, err := p.mounted()
	if err != nil {
		return jail.Plan{}, err
	}
	base := map[string]string{"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	for _, variable := range image.Config.Env {
		name, value, _ := strings.Cut(variable, "=")
		base[name] = value
	}
	w := world{args: image.args(p.spec.Command), env: p.environment(base, s), dir: cmp.Or(p.spec.Dir, image.Config.WorkingDir, s.home)}
	if len(w.args) == 0 {
		return jail.Plan{}, fmt.Errorf("image %s names no command: set one", p.spec.Image)
	}
	if p.spec.Dir != "" {
		w.dir = layout.Real(w.dir)
		s.own = append(s.own, layout.Mount{Kind: layout.Folder, Path: w.dir})
	}
	p.view, err = layout.Build(layout.Request{Own: s.own, Provided: p.spec.Program, Read: p.spec.Read, Write: p.spec.Write, Hidden: p.spec.Hidden})
	if err != nil {
		return jail.Plan{}, err
	}
	return p.newPlan(jail.Container, w), nil
}

func (s Spec) containerFlags() []string {
	// The init holds the limits, since a rootless engine may ignore its own. Those
	// are set a little higher, as a backstop.
	memory := strconv.FormatInt(s.Memory+s.Memory/2+64<<20, 10)
	flags := []string{
		"--rm", "--interactive", "--log-driver=none", "--network=none", "--hostname=" + egress.Hostname,
		"--read-only", "--user=0:0", "--workdir=/", "--no-healthcheck", "--env=GOMAXPROCS=2",
		"--security-opt=no-new-privileges", "--security-opt=label=disable", "--cap-drop=ALL",
		"--memory=" + memory, "--memory-swap=" + memory, "--pids-limit=" + strconv.Itoa(2*s.Processes+256),
	}
	// These are the init's. The program has none.
	for _, name := range []string{"NET_ADMIN", "NET_RAW", "NET_BIND_SERVICE", "SETUID", "SETGID", "SETPCAP", "KILL", "SYS_PTRACE", "DAC_OVERRIDE"} {
		flags = append(flags, "--cap-add="+name)
	}
	// An engine's defaults may be above what it is allowed itself. Podman lowers
	// its own limit of processes to pid_max, which is seldom under 1<<15.
	for name, resource := range map[string]int{"nofile": unix.RLIMIT_NOFILE, "nproc": unix.RLIMIT_NPROC} {
		var most unix.Rlimit
		if unix.Getrlimit(resource, &most) == nil {
			flags = append(flags, fmt.Sprintf("--ulimit=%s=%d:%[2]d", name, min(most.Max, 1<<15)))
		}
	}
	if s.CPUs > 0 {
		flags = append(flags, "--cpus="+strconv.FormatFloat(s.CPUs, 'f', -1, 64))
	}
	return flags
}

// mountFlags writes a layout as an engine's flags. An engine can only bind, so
// masks and files are first made in scratch, with the mount points in them.
func mountFlags(mounts []layout.Mount, scratch string) (flags []string, err error) {
	masks := map[string]string{}
	for i, m := range mounts {
		if strings.ContainsAny(m.Path+m.Source, ":,\n") && m.Kind != layout.Link {
			return nil, fmt.Errorf("a container engine cannot mount %q, for the colon or comma in it", m.Path)
		}
		source, mode := filepath.Join(scratch, strconv.Itoa(i)), ":ro"
		switch m.Kind {
		case layout.Tmp:
			flags = append(flags, fmt.Sprintf("--tmpfs=%s:rw,exec,nosuid,nodev,mode=1777,size=%d", m.Path, m.Size))
			source = ""
		case layout.File:
			err = errors.Join(os.WriteFile(source, m.Data, 0o444), os.Chmod(source, 0o444))
		case layout.Mask, layout.Folder:
			err = os.Mkdir(source, 0o755)
		case layout.Bind:
			if source = m.Source; m.Writable {
				mode = ":rw"
			}
			if _, err := os.Readlink(source); err == nil {
				continue // an engine would follow it
			}
		default:
			source = ""
		}
		if err = errors.Join(err, prepareMountPoint(m, source, masks)); err != nil {
			return nil, err
		}
		if m.Kind == layout.Mask || m.Kind == layout.Folder {
			masks[m.Path] = source
		}
		if source != "" {
			flags = append(flags, "--volume="+source+":"+m.Path+mode)
		}
	}
	return flags, nil
}

// prepareMountPoint makes room for m in the nearest mask above it, if there is one.
func prepareMountPoint(m layout.Mount, source string, masks map[string]string) error {
	dir := filepath.Dir(m.Path)
	for masks[dir] == "" {
		if dir == "/" {
			return nil
		}
		dir = filepath.Dir(dir)
	}
	point := masks[dir] + strings.TrimPrefix(m.Path, dir)
	if err := os.MkdirAll(filepath.Dir(point), 0o755); err != nil {
		return err
	}
	if m.Kind == layout.Link {
		return os.Symlink(m.Source, point)
	}
	if info, err := os.Stat(source); err == nil && !info.IsDir() {
		return os.WriteFile(point, nil, 0o444)
	}
	return os.MkdirAll(point, 0o755)
}
