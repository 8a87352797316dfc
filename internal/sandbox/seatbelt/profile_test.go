package seatbelt

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gatehouse/internal/sandbox/layout"
)

var pathRule = regexp.MustCompile(`(?m)^\((allow|deny) ([^(]+) \((literal|subpath|regex) (".*")\)\)$`)

// allows reads a profile as Seatbelt is understood to: the last rule that matches decides.
func allows(t *testing.T, profile, operation, path string) (allowed bool) {
	for _, rule := range pathRule.FindAllStringSubmatch(profile, -1) {
		operand, err := strconv.Unquote(rule[4])
		if err != nil {
			t.Fatalf("%s: %v", rule[0], err)
		}
		covers := slices.ContainsFunc(strings.Fields(rule[2]), func(name string) bool {
			return strings.HasPrefix(operation, strings.TrimSuffix(name, "*"))
		})
		if covers && (rule[3] == "literal" && path == operand || rule[3] == "subpath" && layout.Within(path, operand) ||
			rule[3] == "regex" && regexp.MustCompile(operand).MatchString(path)) {
			allowed = rule[1] == "allow"
		}
	}
	return allowed
}

func TestProfile(t *testing.T) {
	d := layout.Real(t.TempDir()) + `/a "b" (c)`
	for _, dir := range []string{"/real", "/project/docs", "/project/.vscode", "/project/state/data/home", "/project/state/data/packages"} {
		if err := os.MkdirAll(d+dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("real", d+"/link"); err != nil {
		t.Fatal(err)
	}
	home := d + "/project/state/data/home"
	view, err := layout.Build(layout.Request{
		Style: layout.Subtractive, Read: []string{d + "/link", d + "/project/docs"}, Write: []string{d + "/project", d + "/project/.vscode"},
		Hidden: []string{d + "/project/state/data", d + "/project/gatehouse.hcl"}, Provided: []string{d + "/project/state/data/packages"},
		Own: []layout.Mount{{Path: home, Source: home, Role: layout.Private, Writable: true}},
	})
	if err != nil {
		t.Fatal(err)
	}
	profile, err := Profile(Policy{View: view, Dir: home, ProxyPort: 4242})
	if err != nil {
		t.Fatal(err)
	}
	for attempt, want := range map[string]bool{
		"file-read-data /real/file": true, "file-write-data /real/file": false, "file-read-metadata /link": true,
		"file-read-data /other": false, "file-read-metadata /other": false,
		"file-write-data /project/file": true, "file-write-data /project/docs/file": false,
		"file-write-data /project/.git/index": true, "file-write-data /project/.gitignore": true, "file-write-data /project/.git/refs/heads/config": true,
		"file-write-create /project/a/b/.git/hooks/x": false, "file-write-create /project/.GIT/Config": false, "file-write-unlink /project/.git": false,
		"file-write-create /project/.mcp.json": false, "file-write-data /project/.vscode/tasks.json": true,
		"file-read-data /project/gatehouse.hcl": false, "file-read-data /project/state/data/db": false, "file-write-unlink /project/state": false,
		"file-write-data /project/state/data/home/x": true, "file-read-data /project/state/data/packages/x": true,
		"file-write-data /project/state/data/packages/x": false,
		"network-outbound /project/socket":               false, "network-outbound /project/state/data/home/socket": true,
	} {
		operation, path, _ := strings.Cut(attempt, " ")
		if got := allows(t, profile, operation, d+path); got != want {
			t.Errorf("%s: got %v", attempt, got)
		}
	}
	for _, want := range []string{"(version 1)\n(deny default)\n", `(remote tcp "localhost:4242")`, "process-fork"} {
		if !strings.Contains(profile, want) {
			t.Errorf("no %s in\n%s", want, profile)
		}
	}
}

func TestProfileForCode(t *testing.T) {
	view, _ := layout.Build(layout.Request{Style: layout.Subtractive})
	profile, err := Profile(Policy{View: view, Dir: "/", Only: []string{"/opt/python"}})
	if err != nil || strings.Contains(profile, "process-fork") || strings.Contains(profile, "network") ||
		!allows(t, profile, "process-exec", "/opt/python") || allows(t, profile, "process-exec", "/bin/sh") {
		t.Errorf("%v\n%s", err, profile)
	}
	if _, err := Profile(Policy{View: view, Dir: "/a\n(allow default)"}); err == nil {
		t.Error("a path with a newline was taken")
	}
}
