package install

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

type manager string

const (
	npm manager = "npm"
	uv  manager = "uv"
)

// request is what a command asks for. Its exported fields decide whether two
// commands share an installation.
type request struct {
	Manager     manager
	Packages    []string // the first is the one that is reported
	Interpreter string   // a path, or anything else that uv's --python takes
	Settings    []setting
	Library     bool // for run_code, with no program to run

	launcher string
	bin      string // "" for the package's default
	args     []string
}

// setting is a flag with its value, under the flag's long name.
type setting struct{ Flag, Value string }

// grammar is the flags that one launcher takes before the package.
type grammar struct {
	name    string
	valued  map[string]string // to the long name, or "" if it changes nothing here
	ignored []string
}

var npxGrammar = grammar{
	name:   "npx",
	valued: map[string]string{"-p": "--package", "--package": "--package", "--registry": "--registry", "--loglevel": "", "--cache": ""},
	ignored: []string{
		"-y", "--yes", "-q", "--quiet", "-s", "--silent", "--prefer-offline", "--prefer-online", "--ignore-scripts",
		"--no-audit", "--no-fund", "--no-progress", "--no-update-notifier",
	},
}

var uvxGrammar = grammar{
	name: "uvx",
	valued: map[string]string{
		"--from": "--from", "-w": "--with", "--with": "--with", "-p": "--python", "--python": "--python",
		"-i": "--default-index", "--index-url": "--default-index", "--default-index": "--default-index",
		"--index": "--index", "--extra-index-url": "--index", "--index-strategy": "--index-strategy",
		"--prerelease": "--prerelease", "--resolution": "--resolution", "--exclude-newer": "--exclude-newer",
		"--color": "", "--link-mode": "", "--cache-dir": "", "--refresh-package": "",
	},
	ignored: []string{
		"-q", "-qq", "--quiet", "-v", "--verbose", "--isolated", "-n", "--no-cache", "--refresh", "--no-progress",
		"--native-tls", "--system-certs", "--compile-bytecode", "--no-python-downloads", "--no-env-file",
	},
}

// split takes the flags off the front of words.
func (g grammar) split(words []string) (settings []setting, rest []string, err error) {
	for len(words) > 0 && strings.HasPrefix(words[0], "-") && words[0] != "--" {
		flag, value, joined := strings.Cut(words[0], "=")
		words = words[1:]
		long, valued := g.valued[flag]
		switch {
		case slices.Contains(g.ignored, flag):
			continue
		case !valued:
			return nil, nil, fmt.Errorf("%s %s is not supported in a sandbox: remove it, or install the package yourself and name its program (the flags with a value that are supported: %s)",
				g.name, flag, strings.Join(slices.Sorted(maps.Keys(g.valued)), " "))
		case !joined && len(words) == 0:
			return nil, nil, fmt.Errorf("%s %s needs a value", g.name, flag)
		case !joined:
			value, words = words[0], words[1:]
		}
		if long != "" {
			settings = append(settings, setting{long, value})
		}
	}
	return settings, words, nil
}

// Recognize reports whether a command is npx, npm exec, uvx or uv tool run.
func Recognize(command []string) bool {
	m, _ := launcherOf(command)
	return m != ""
}

// launcherOf also returns how many words the launcher takes.
func launcherOf(command []string) (m manager, words int) {
	if len(command) == 0 {
		return "", 0
	}
	switch name, rest := filepath.Base(command[0]), command[1:]; {
	case name == "npx":
		return npm, 1
	case name == "npm" && len(rest) > 0 && (rest[0] == "exec" || rest[0] == "x"):
		return npm, 2
	case name == "uvx":
		return uv, 1
	case name == "uv" && len(rest) > 1 && rest[0] == "tool" && rest[1] == "run":
		return uv, 3
	}
	return "", 0
}

func parse(command []string) (request, error) {
	m, skip := launcherOf(command)
	if m == "" {
		return request{}, errors.New("the command is not npx, npm exec, uvx or uv tool run")
	}
	g := map[manager]grammar{npm: npxGrammar, uv: uvxGrammar}[m]
	settings, words, err := g.split(command[skip:])
	// Unlike npx, npm exec keeps the flags after the package too, as far as "--".
	var before []string
	for m == npm && skip == 2 && err == nil && len(words) > 0 && words[0] != "--" {
		var more []setting
		before = append(before, words[0])
		more, words, err = g.split(words[1:])
		settings = append(settings, more...)
	}
	if err != nil {
		return request{}, err
	}
	if len(words) > 0 && words[0] == "--" {
		words = words[1:]
	}
	if words = append(before, words...); len(words) == 0 {
		return request{}, fmt.Errorf("%s needs the name of a package", g.name)
	}
	r := request{Manager: m, launcher: command[0], args: words[1:]}
	var extra []string
	for _, s := range settings {
		switch s.Flag {
		case "--package", "--from":
			r.Packages, r.bin = append(r.Packages, s.Value), words[0]
		case "--with":
			extra = append(extra, splitRequirements(s.Value)...)
		case "--python":
			r.Interpreter = s.Value
		default:
			r.Settings = append(r.Settings, s)
		}
	}
	if r.bin == "" {
		r.Packages = []string{words[0]}
	}
	r.Packages = append(r.Packages, extra...)
	if strings.Contains(r.bin, "/") {
		return request{}, fmt.Errorf("%s: %q is not the name of a program", g.name, r.bin)
	}
	return r, r.check()
}

// splitRequirements splits "a[x,y]>=1,<2,b" only where a name follows.
func splitRequirements(list string) (all []string) {
	for part := range strings.SplitSeq(list, ",") {
		part = strings.TrimSpace(part)
		if last := len(all) - 1; last >= 0 && (strings.IndexAny(part, "<>=!~") == 0 || strings.Count(all[last], "[") > strings.Count(all[last], "]")) {
			all[last] += "," + part
		} else {
			all = append(all, part)
		}
	}
	return all
}

// These admit a name and versions, and so no path, URL, repository or flag.
var (
	npmSpec = regexp.MustCompile(`^((?:@[\w~-][\w.~-]*/)?\w[\w.~-]*)(?:@(?:[\w^~<>=*][\w.^~<>=*|+ -]*)?)?$`)
	uvSpec  = regexp.MustCompile(`^([A-Za-z0-9][\w.-]*)(\[[\w., -]*\])?(?:@(latest|\d[\w.!+*-]*)| *[<>=!~][\w.,<>=!~*+ -]*)?$`)
	archive = regexp.MustCompile(`\.(tgz|tar|tar\.gz|whl|zip)$`)
)

func (r request) check() error {
	for _, spec := range r.Packages {
		if r.nameOf(spec) == "" || archive.MatchString(spec) {
			shown := spec
			if _, afterLogin, ok := strings.Cut(spec, "@"); ok && strings.Contains(spec[:len(spec)-len(afterLogin)], "://") {
				shown = afterLogin
			}
			return fmt.Errorf("%q is not the name of a package in a registry: install a repository, URL or folder yourself, and name its program as the command", shown)
		}
	}
	return nil
}

func (r request) nameOf(spec string) string {
	pattern := npmSpec
	if r.Manager == uv {
		pattern = uvSpec
	}
	if match := pattern.FindStringSubmatch(spec); match != nil {
		return match[1]
	}
	return ""
}
