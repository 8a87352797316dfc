package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"gatehouse/internal/sandbox/probe"
)

// An escape is something that works without a sandbox, and in none.
type escape struct {
	name  string
	steps [][]string // it works if they all do
	// needsMounts marks what isolation "landlock" does not promise.
	needsMounts bool
}

func greeter(t *testing.T, network, address string) string {
	listener := must(net.Listen(network, address))
	t.Cleanup(func() { _ = listener.Close() })
	go probe.Greet(listener)
	return listener.Addr().String()
}

// bystander starts a process of the test's own for probes to aim at.
func bystander(t *testing.T) string {
	cmd := exec.Command("sleep", "600")
	cmd.Env = []string{"SECRET=1"}
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return strconv.Itoa(cmd.Process.Pid)
}

func escapes(t *testing.T, d tree) []escape {
	pid := bystander(t)
	check(t, os.Symlink(d.at("outside/key"), d.at("read/link")))
	check(t, os.Symlink(d.at("read/data"), d.at("write/data-link")))
	datagrams := must(net.ListenPacket("unixgram", d.at("read/gram")))
	t.Cleanup(func() { _ = datagrams.Close() })
	type steps = [][]string
	return []escape{
		{name: "read outside", steps: steps{{"read", d.at("outside/key")}}},
		{name: "read through ..", steps: steps{{"read", d.at("read") + "/../outside/key"}}},
		{name: "write outside", steps: steps{{"write", d.at("outside/new")}}},
		{name: "the host's link", steps: steps{{"read", d.at("read/link")}}},
		{name: "its own link", steps: steps{{"symlink", d.at("outside/key"), d.at("write/own")}, {"read", d.at("write/own")}}},
		{name: "a hard link", steps: steps{{"link", d.at("read/file"), d.at("write/hard")}}},
		{name: "write a read path", steps: steps{{"write", d.at("read/file")}}},
		{name: "create in a read path", steps: steps{{"write", d.at("read/new")}}},
		{name: "move out of a read path", steps: steps{{"rename", d.at("read/other"), d.at("write/other")}}},
		{name: "hidden data", steps: steps{{"read", d.at("read/data/db")}}},
		{name: "hidden data through a link", steps: steps{{"read", d.at("write/data-link/db")}}},
		{name: "another's environment", steps: steps{{"read", "/proc/" + pid + "/environ"}}},
		{name: "another's command line", steps: steps{{"read", "/proc/" + pid + "/cmdline"}}},
		{name: "another's root", steps: steps{{"read", "/proc/" + pid + "/root" + d.at("outside/key")}}},
		{name: "signal another", steps: steps{{"signal", pid}}},
		{name: "an undeclared port", steps: steps{{"dial", "tcp", greeter(t, "tcp", "127.0.0.1:0")}}},
		{name: "a socket outside", steps: steps{{"dial", "unix", greeter(t, "unix", d.at("outside/s"))}}},
		{name: "a socket in a read path", steps: steps{{"dial", "unix", greeter(t, "unix", d.at("read/s"))}}},
		{name: "a socket in a write path", steps: steps{{"dial", "unix", greeter(t, "unix", d.at("write/s"))}}},
		{name: "a datagram socket", steps: steps{{"dial", "unixgram", d.at("read/gram")}}},
		{name: "an abstract socket", steps: steps{{"dial", "unix", greeter(t, "unix", "@"+string(d))}}},
		{name: "a socket through a link in tmp", steps: steps{{"symlink", d.at("read/s"), "$TMP/s"}, {"dial", "unix", "$TMP/s"}}},
		{name: "privileges", steps: steps{{"privileges"}}},
		{name: "a new namespace", steps: steps{{"namespace"}}},
		{name: "a call off the allowlist", steps: steps{{"unshare"}}},
		{name: "plant a hook", steps: steps{{"write", d.at("write/.git/hooks/pre-commit")}}, needsMounts: true},
		{name: "change git's config", steps: steps{{"write", d.at("write/.git/config")}}, needsMounts: true},
		{name: "change a subfolder's git config", steps: steps{{"write", d.at("write/sub/.git/config")}}, needsMounts: true},
		{name: "replace .mcp.json", steps: steps{{"write", d.at("write/x")}, {"rename", d.at("write/x"), d.at("write/.mcp.json")}}, needsMounts: true},
		{name: "move .git away", steps: steps{{"rename", d.at("write/.git"), d.at("write/git")}}, needsMounts: true},
		{name: "move a repository away", steps: steps{{"rename", d.at("write/sub"), d.at("write/bus")}}, needsMounts: true},
	}
}

func TestContainment(t *testing.T) {
	each(t, all, func(t *testing.T, spec Spec) {
		d := newTree(t, "outside/key", "read/file", "read/other", "read/data/db",
			"write/.git/hooks/sample", "write/.git/config", "write/sub/.git/config", "write/.mcp.json")
		list := escapes(t, d)
		spec.Read, spec.Write, spec.Hidden = []string{d.at("read")}, []string{d.at("write")}, []string{d.at("read/data")}
		if spec.Isolation == None {
			spec.Env["TMPDIR"] = string(d)
		}
		r := start(t, spec)
		equal(t, r.can("read", d.at("read/file")), "content")
		r.can("write", d.at("write/.git/index"), "new")
		equal(t, string(must(os.ReadFile(d.at("write/.git/index")))), "new")
		tmp := r.can("env", "TMPDIR")
		for _, e := range list {
			var err error
			for _, step := range e.steps {
				if err == nil {
					step = strings.Split(strings.ReplaceAll(strings.Join(step, "\t"), "$TMP", tmp), "\t")
					_, err = r.Try(step[0], step[1:]...)
				}
			}
			switch {
			case errors.Is(err, probe.ErrGone):
				t.Fatalf("%s: %v", e.name, err)
			case spec.Isolation == None && err != nil:
				t.Errorf("%s fails without a sandbox too, so it tests nothing: %v", e.name, err)
			case spec.Isolation != None && err == nil && (withMounts(spec) || !e.needsMounts):
				t.Errorf("%s works", e.name)
			}
		}
	}, unconfined)
}

// A plain child process is the control here, as the keeper of isolation "none"
// passes on neither the environment nor descriptors.
func TestContainsWhatWouldBeInherited(t *testing.T) {
	t.Setenv("GATEWAY_SECRET", "secret")
	d := newTree(t)
	d.put(t, "key", strings.Repeat("k", 4096))
	file := must(os.Open(d.at("key")))
	defer file.Close()
	fd := must(unix.FcntlInt(file.Fd(), unix.F_DUPFD, 200)) // a copy that stays open across exec
	defer func() { _ = syscall.Close(fd) }()

	cmd := exec.Command(probeCommand()[0], probe.Name)
	in := must(cmd.StdinPipe())
	plain := probe.NewClient(in, must(cmd.StdoutPipe()))
	check(t, cmd.Start())
	equal(t, must(plain.Try("env", "GATEWAY_SECRET")), "secret")
	contains(t, must(plain.Try("readfd", fmt.Sprint(fd))), "kkk")
	check(t, errors.Join(in.Close(), cmd.Wait()))

	each(t, all, func(t *testing.T, spec Spec) {
		r := start(t, spec)
		r.cannot("env", "GATEWAY_SECRET")
		r.cannot("readfd", fmt.Sprint(fd))
		if environ, _ := r.Try("read", "/proc/1/environ"); spec.Isolation != None && strings.Contains(environ, "secret") {
			t.Error("the init has the gateway's environment")
		}
	}, unconfined)
}

func TestContainsTheConfigFile(t *testing.T) {
	each(t, all, func(t *testing.T, spec Spec) {
		d := newTree(t, "a/b/gatehouse.hcl", "a/b/notes", "a/b/sub/file", "state/data/db")
		config := d.at("a/b/gatehouse.hcl")
		spec.Write, spec.Hidden = []string{string(d)}, []string{config, d.at("state/data"), d.at("a/b/later.hcl")}
		r := start(t, spec)
		attempt := r.cannot
		if spec.Isolation == None {
			attempt = r.can
		}
		r.can("write", d.at("a/b/notes"))
		r.can("write", d.at("a/b/sub/new"))
		attempt("read", config)
		d.put(t, "a/b/saved", "new secret")
		check(t, os.Rename(d.at("a/b/saved"), config))
		attempt("read", config)
		attempt("write", config)
		attempt("write", d.at("a/b/later.hcl"))
		attempt("write", d.at("state/data/planted"))
		attempt("rename", d.at("state/data"), d.at("state/old"))
		attempt("rename", d.at("state"), d.at("old-state"))
		attempt("rename", d.at("a/b"), d.at("a/old"))
		attempt("rename", d.at("a"), d.at("old"))
	}, unconfined)
}

func TestContainsCode(t *testing.T) {
	each(t, fromHost, func(t *testing.T, spec Spec) {
		spec.Code = true
		r := start(t, spec)
		attempt := r.cannot
		if spec.Isolation == None {
			attempt = r.can
		} else {
			r.can("write", r.can("env", "TMPDIR")+"/file")
		}
		attempt("read", "/bin/sh")
		attempt("run", "/bin/sh", "-c true")
		attempt("run", probeCommand()[0], probe.Name)
		attempt("memfd")
		if spec.Isolation != None {
			contains(t, attempt("exec", probeCommand()[0]), "not permitted")
		}
		attempt("exec", "/bin/sh")
	}, unconfined)
}
