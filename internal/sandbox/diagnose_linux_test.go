package sandbox

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestDiagnose(t *testing.T) {
	d := newTree(t, "outside/key", "outside/a b", "outside/${x}", "read/file", "write/.git/config", "data/db", "both/gatehouse.hcl")
	r := start(t, Spec{
		Dir: d.at("write"), Read: []string{d.at("read")}, Write: []string{d.at("write"), d.at("both")},
		Hidden: []string{d.at("data"), d.at("both/gatehouse.hcl")},
	})
	for text, want := range map[string]string{ // D is the folder; a denial is its path and its fix
		r.cannot("read", d.at("outside/key")):                         `D/outside/key read = ["D/outside/key"]`,
		r.cannot("write", d.at("read/new")):                           `D/read/new write = ["D/read"]`,
		r.cannot("write", d.at("both/new")):                           `D/both/new `,
		`ENOENT: no such file or directory, open 'D/outside/a b'`:     `D/outside/a b read = ["D/outside/a b"]`,
		`{"error":"[Errno 2] No such file: \"D/outside/key\""}`:       `D/outside/key read = ["D/outside/key"]`,
		`ENOENT 'D/outside/${x}'`:                                     `D/outside/${x} read = ["D/outside/$${x}"]`,
		`OSError: [Errno 30] Read-only file system: 'D/read/file'`:    `D/read/file write = ["D/read/file"]`,
		`could not write '.git/config': Device or resource busy`:      `D/write/.git/config write = ["D/write/.git/config"]`,
		`cat: D/data/db: No such file or directory`:                   `D/data/db `,
		`EROFS: read-only file system, mkdir '/usr/lib/new'`:          `/usr/lib/new `,
		`cat: D/outside/missing: No such file or directory`:           ``,
		`cat: D/read/missing: No such file or directory`:              ``,
		`no such file in D`:                                           ``,
		`parsed D/outside/key, and all is well`:                       ``,
		`open /tmp/missing: no such file; EACCES D/write/.git/index`:  ``,
		`Permission denied: https://example.test/usr and /etc/passwd`: ``,
	} {
		var got []string
		for _, denial := range r.Diagnose(strings.NewReplacer("D/", string(d)+"/", "in D", "in "+string(d)).Replace(text)) {
			got = append(got, strings.ReplaceAll(denial.What+" "+denial.Fix, string(d), "D"))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%s\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestDoctor(t *testing.T) {
	failed := func(iso Isolation) (names []string) {
		for _, c := range Doctor(t.Context(), iso) {
			if !c.OK {
				names = append(names, c.Name)
				equal(t, c.Fix != "", true)
			}
		}
		return names
	}
	equal(t, fmt.Sprint(failed(Native)), "[]")
	equal(t, fmt.Sprint(failed(Landlock)), "[git hooks]")
	equal(t, fmt.Sprint(failed(None)),
		"[other files read-only paths own data git hooks other processes network unix sockets privileges system calls memory processes code cpus]")
}

func TestAdviceNamesTheObstacle(t *testing.T) {
	with := func(name, value string) host {
		return host{executable: "/opt/gate house", setting: func(asked string) string { return map[string]string{name: value}[asked] }}
	}
	contains(t, with("kernel/apparmor_restrict_unprivileged_userns", "1").advice(), `profile gatehouse "/opt/gate house" flags=(unconfined)`)
	contains(t, with("user/max_user_namespaces", "0").advice(), "sysctl user.max_user_namespaces")
	contains(t, with("", "").advice(), `isolation = "landlock"`)
	contains(t, host{contained: true}.advice(), "seccomp=unconfined")
}

// A sandbox is a host that blocks namespaces, as Docker's default profile does.
func TestWithoutNamespacesTheStartFailsWithAdvice(t *testing.T) {
	out := output(t, Spec{Command: []string{probeCommand()[0], "nested"}})
	contains(t, out, "start init")
	contains(t, out, `isolation = "landlock"`)
}

func init() {
	roles["nested"] = func() {
		_, err := Start(context.Background(), Spec{Command: probeCommand()})
		fmt.Println(err)
		syscall.Exit(0)
	}
}
