package sandbox

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"gatehouse/internal/egress"
)

func TestTreeKeepsOnlyItsHome(t *testing.T) {
	each(t, all, func(t *testing.T, spec Spec) {
		d := newTree(t, "data/db", "data/packages/tool")
		spec.Hidden, spec.Home, spec.Program = []string{d.at("data")}, d.at("data/homes/test"), []string{d.at("data/packages")}
		spec.Read = []string{string(d)}
		r := start(t, spec)
		r.can("write", r.can("env", "HOME")+"/kept", "state")
		r.can("write", r.can("env", "TMPDIR")+"/scratch")
		r.can("read", d.at("data/packages/tool"))
		r.cannot("write", d.at("data/packages/tool"))
		r.cannot("read", d.at("data/db"))
		r.Stop()
		equal(t, string(must(os.ReadFile(d.at("data/homes/test/kept")))), "state")

		r = start(t, spec)
		equal(t, r.can("read", r.can("env", "HOME")+"/kept"), "state")
		r.cannot("read", r.can("env", "TMPDIR")+"/scratch")
	})
}

func TestTreeDirGrantsNothing(t *testing.T) {
	each(t, all, func(t *testing.T, spec Spec) {
		d := newTree(t, "secret", "docs/page")
		spec.Dir, spec.Read = string(d), []string{d.at("docs")}
		r := start(t, spec)
		r.can("read", "docs/page")
		r.cannot("read", "secret")
		r.cannot("write", "new")
	})
}

func TestTreeNestsGrants(t *testing.T) {
	each(t, withMounts, func(t *testing.T, spec Spec) {
		d := newTree(t, "real/drafts/a/final/page", "real/drafts/.git/config", "real/drafts/.git/objects/o", "real/drafts/settings")
		check(t, os.Symlink("real", d.at("docs")))
		check(t, os.Symlink("settings", d.at("real/drafts/.envrc")))
		spec.Read = []string{d.at("real"), d.at("real/drafts/a/final")}
		spec.Write = []string{d.at("real/drafts"), d.at("real/drafts/.git/config")}
		if spec.Image == "" {
			spec.Read[0] = d.at("docs")
		}
		r := start(t, spec)
		r.cannot("write", spec.Read[0]+"/new")
		r.can("write", spec.Read[0]+"/drafts/a/new")
		r.cannot("write", d.at("real/drafts/a/final/page"))
		r.cannot("rename", d.at("real/drafts/a"), d.at("real/drafts/b"))
		r.can("write", d.at("real/drafts/.git/config"))
		r.can("mkdir", d.at("real/drafts/.git/refs"))
		r.cannot("write", d.at("real/drafts/.git/hooks/new"))
		r.cannot("write", d.at("real/drafts/settings"))
		if spec.Image == "" {
			r.cannot("rename", d.at("real/drafts/.envrc"), d.at("real/drafts/moved"))
		}
	})
}

func TestTreeProtectsAFileThatTheHostReplaces(t *testing.T) {
	d := newTree(t, ".git/config")
	r := start(t, Spec{Write: []string{string(d)}})
	d.put(t, ".git/config.lock", "changed")
	check(t, os.Rename(d.at(".git/config.lock"), d.at(".git/config")))
	eventually(t, "the new file to be read-only", func() bool {
		_, err := r.Try("write", d.at(".git/config"))
		return err != nil
	})
}

func TestTreeCannotPointGitElsewhere(t *testing.T) {
	each(t, withMounts, func(t *testing.T, spec Spec) {
		d := newTree(t, ".git/config", ".git/objects/o")
		spec.Write = []string{string(d)}
		r := start(t, spec)
		_, _ = r.Try("write", d.at(".git/commondir"), "../planted")
		equal(t, r.await(t, "file", "commondir").What, d.at(".git/commondir"))
		if _, err := os.Stat(d.at(".git/commondir")); err == nil {
			t.Error("it is still there")
		}
	})
}

func TestTreeOfTheWholeHost(t *testing.T) {
	d := newTree(t, "file", "data/db")
	pid := bystander(t)
	r := start(t, Spec{Read: []string{"/"}, Hidden: []string{d.at("data")}})
	check(t, os.Chmod(string(d), 0o755))
	r.can("read", d.at("file"))
	r.cannot("read", d.at("data/db"))
	r.cannot("read", "/proc/"+pid+"/cmdline")
	r.can("write", privateHome+"/file")
	contains(t, r.can("read", "/etc/passwd"), "sandbox:x:")
}

func TestEachServerHasItsOwnUserUnderRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		equal(t, must(identityFor("a")).host.uid, os.Geteuid())
		return
	}
	hostUID := func(r *running) string { return strings.Fields(r.can("read", "/proc/self/uid_map"))[1] }
	d := newTree(t, "theirs/private")
	for _, name := range []string{"theirs", "theirs/private"} {
		check(t, os.Chown(d.at(name), 1234, 4321))
		check(t, os.Chmod(d.at(name), 0o700))
	}
	spec := Spec{Name: "a", Write: []string{d.at("theirs")}}
	a := start(t, spec)
	equal(t, hostUID(a), hostUID(start(t, Spec{Name: "a"})))
	if uid := hostUID(a); uid == "0" || uid == hostUID(start(t, Spec{Name: "b"})) {
		t.Errorf("uid %s is not the server's own", uid)
	}
	a.can("read", d.at("theirs/private"))
	a.can("write", d.at("theirs/new"))
	owner := must(os.Stat(d.at("theirs/new"))).Sys().(*syscall.Stat_t)
	equal(t, [2]uint32{owner.Uid, owner.Gid}, [2]uint32{1234, 4321})

	each(t, all, func(t *testing.T, spec Spec) {
		d := newTree(t, "file")
		spec.Write = []string{string(d)}
		_, err := start(t, spec).Try("setuid", d.at("file"))
		equal(t, err == nil, spec.Isolation == None)
	}, unconfined)
}

func TestBlockedCallsAreReported(t *testing.T) {
	each(t, func(s Spec) bool { return s.Isolation != GVisor }, func(t *testing.T, spec Spec) {
		r := start(t, spec)
		r.cannot("unshare")
		equal(t, r.await(t, "syscall", "unshare").Fix, "")
	})
}

func TestRefusedSpecs(t *testing.T) {
	d := newTree(t, "data/server.py", "write/file", "key")
	check(t, os.Symlink(d.at("key"), d.at("write/planted")))
	check(t, os.Chmod(d.at("data/server.py"), 0o755))
	hidden, write := []string{d.at("data")}, []string{d.at("write")}
	network := egress.Policy{Allow: must(egress.ParseAllowlist([]string{"example.test:443"}))}
	for want, spec := range map[string]Spec{
		"unknown isolation":           {Isolation: "chroot"},
		"is not absolute":             {Read: []string{"docs"}},
		"no such file":                {Read: []string{d.at("missing")}},
		"enter its dir":               {Dir: d.at("missing")},
		"find program":                {Command: []string{"no-such-program"}},
		"has its own":                 {Read: []string{"/proc/1"}},
		"cannot hold an allowlist":    {Isolation: Landlock, Network: network},
		"Linux 6.2":                   {Isolation: Landlock, maxABI: 2},
		"inside a write folder":       {Isolation: Landlock, Write: write, Read: []string{d.at("write/file")}},
		"is part of Gatehouse's own":  {Hidden: hidden, Read: []string{d.at("data/server.py")}},
		"lies in Gatehouse's own":     {Hidden: hidden, Command: []string{d.at("data/server.py")}},
		"which the server can change": {Write: write, Read: []string{d.at("write/planted")}},
		"leave isolation unset":       {Image: "x", Isolation: None},
	} {
		if spec.Command == nil {
			spec.Command = probeCommand()
		}
		_, err := Start(t.Context(), spec)
		contains(t, fmt.Sprint(err), want)
	}
	ctx, cancel := context.WithCancel(t.Context())
	p := must(Start(ctx, Spec{Command: []string{"sh", "-c", "read line; exit 7"}}))
	defer p.Stdout.Close()
	cancel()
	must(p.Stdin.Write([]byte("\n")))
	equal(t, p.Wait().Error(), "exited with status 7")
	_, err := Start(ctx, Spec{Command: probeCommand()})
	contains(t, fmt.Sprint(err), "canceled")
}
