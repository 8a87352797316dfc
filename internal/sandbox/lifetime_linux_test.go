package sandbox

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gatehouse/internal/process"
)

// stubborn ignores its input and SIGTERM, and leaves a daemon behind. Every one
// of its processes has $0 on its command line.
const stubborn = `trap '' TERM; setsid sh -c 'while :; do sleep 1; done' "$0" & echo up; while :; do sleep 1; done`

func init() {
	roles["gateway"] = func() {
		spec := confinements[must(strconv.Atoi(os.Args[2]))].Spec
		spec.Command, spec.Image = []string{"sh", "-c", stubborn, os.Getenv("MARK")}, os.Args[3]
		p := must(Start(context.Background(), spec))
		_, _ = io.CopyN(os.Stdout, p.Stdout, 3)
		_ = p.Wait()
		os.Exit(1)
	}
}

// marked counts the processes that have a word on their command line.
func marked(word string) (n int) {
	for _, path := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), word) {
			n++
		}
	}
	return n
}

// descendantsOf lists the processes under one, each as its /proc folder.
func descendantsOf(pid int) (dirs []string) {
	for _, child := range process.Family()[pid] {
		dirs = append(append(dirs, fmt.Sprint("/proc/", child)), descendantsOf(child)...)
	}
	return dirs
}

func TestTreeDiesWithTheGateway(t *testing.T) {
	for i, c := range confinements {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if c.Image != "" {
				c.Image = testImage(t)
			}
			mark := rand.Text()
			gateway := exec.Command(must(os.Executable()), "gateway", strconv.Itoa(i), c.Image)
			gateway.Env, gateway.Stderr = append(os.Environ(), "MARK="+mark, "TMPDIR="+string(newTree(t))), os.Stderr
			out := bufio.NewReader(must(gateway.StdoutPipe()))
			check(t, gateway.Start())
			line, _ := out.ReadString('\n')
			tree := descendantsOf(gateway.Process.Pid)
			if c.Isolation != GVisor && line != "" { // whose processes the host does not see
				eventually(t, "the daemon", func() bool { return marked(mark) >= 2 })
			}
			_, _ = gateway.Process.Kill(), gateway.Wait()
			equal(t, line, "up\n")
			eventually(t, "the tree to end", func() bool {
				for _, dir := range tree {
					if text, _ := os.ReadFile(dir + "/cmdline"); len(text) > 0 {
						return false
					}
				}
				return marked(mark) == 0
			})
		})
	}
}

func TestEndings(t *testing.T) {
	t.Parallel()
	each(t, all, func(t *testing.T, spec Spec) {
		t.Parallel()
		shell := func(script string) *running {
			spec.Command = []string{"sh", "-c", script, rand.Text()}
			return start(t, spec)
		}
		r := shell("echo why > /dev/stderr || echo why >&2; exit 3")
		equal(t, r.Wait().Error(), "exited with status 3")
		equal(t, r.ending().Code, 3)
		contains(t, r.log(), "why\n")

		equal(t, shell("kill -USR1 $$").ending().Signal, syscall.SIGUSR1)

		r = shell(`trap 'echo polite >&2; exit' TERM; echo up; while :; do sleep 0.1; done`)
		must(bufio.NewReader(r.Stdout).ReadString('\n'))
		r.Stop()
		equal(t, r.Wait().Error(), "was stopped")
		contains(t, r.log(), "polite")

		r = shell(stubborn)
		must(bufio.NewReader(r.Stdout).ReadString('\n'))
		r.Kill()
		equal(t, r.ending().Signal, syscall.SIGKILL)
		equal(t, marked(spec.Command[3]), 0)
	}, unconfined)
}

func TestExtraFiles(t *testing.T) {
	each(t, all, func(t *testing.T, spec Spec) {
		for _, spec.Code = range []bool{false, spec.Image == ""} {
			theirsIn, in, _ := os.Pipe()
			out, theirsOut, _ := os.Pipe()
			spec.ExtraFiles = []*os.File{theirsIn, theirsOut}
			r := start(t, spec)
			_, _ = theirsIn.Close(), theirsOut.Close()
			must(in.WriteString("question"))
			equal(t, r.can("readfd", "3"), "question")
			r.can("writefd", "4", "answer")
			r.Stop()
			equal(t, string(must(io.ReadAll(out))), "answer")
			_, _ = in.Close(), out.Close()
		}
	}, unconfined)
}

func TestStartLeavesNothingBehind(t *testing.T) {
	count := func() int {
		groups := must(filepath.Glob(fmt.Sprintf("/sys/fs/cgroup/pids/gatehouse-%d-*", os.Getpid())))
		return len(must(os.ReadDir("/proc/self/fd"))) + len(groups) + len(descendantsOf(os.Getpid()))
	}
	d := newTree(t, "garbage")
	check(t, os.Chmod(d.at("garbage"), 0o755))
	cycle := func() {
		r := start(t, Spec{Write: []string{string(d)}})
		r.Stop()
		_ = r.Stdout.Close()
		_, err := Start(t.Context(), Spec{Command: []string{d.at("garbage")}})
		contains(t, fmt.Sprint(err), "exec format error")
	}
	cycle()
	before := count()
	for range 5 {
		cycle()
	}
	eventually(t, "descriptors, cgroups and children to go", func() bool { return count() <= before })
}
