package install

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	defaultIndex = "https://pypi.org/simple"
	// pypiFiles serves PyPI's files, and those of mirrors that copy only its index.
	pypiFiles = "files.pythonhosted.org"
)

// indexes is where Python packages come from. Each is a URL or NAME=URL.
type indexes struct {
	extra        []string // searched first, in order
	fallback     string
	excludeNewer string
	certFile     string
}

// add takes settings that rank below those that it already has.
func (x *indexes) add(fallback string, extra ...string) {
	x.fallback, x.extra = cmp.Or(x.fallback, fallback), append(x.extra, extra...)
}

// indexes reads the command's flags, the environment and uv.toml, in uv's order.
// If none of those names an index, pip's settings do.
func (o Options) indexes(flags []setting) (x indexes, err error) {
	for _, s := range flags {
		switch s.Flag {
		case "--default-index":
			x.add(s.Value)
		case "--index":
			x.add("", s.Value)
		}
	}
	x.add(cmp.Or(o.getenv("UV_DEFAULT_INDEX"), o.getenv("UV_INDEX_URL")), strings.Fields(o.getenv("UV_INDEX")+" "+o.getenv("UV_EXTRA_INDEX_URL"))...)
	x.excludeNewer = o.getenv("UV_EXCLUDE_NEWER")
	home, _ := os.UserHomeDir()
	user := cmp.Or(o.getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	system, _, _ := strings.Cut(cmp.Or(o.getenv("XDG_CONFIG_DIRS"), "/etc/xdg"), ":")
	files := []string{filepath.Join(user, "uv", "uv.toml"), filepath.Join(system, "uv", "uv.toml"), "/etc/uv/uv.toml"}
	if file := o.getenv("UV_CONFIG_FILE"); file != "" {
		files = []string{file}
	}
	for _, path := range files {
		if err := x.addTOML(path); err != nil {
			return x, err
		}
	}
	pip := map[string]string{}
	for _, path := range []string{
		filepath.Join(system, "pip", "pip.conf"), "/etc/pip.conf", filepath.Join(home, ".pip", "pip.conf"),
		filepath.Join(home, "Library", "Application Support", "pip", "pip.conf"), filepath.Join(user, "pip", "pip.conf"),
		o.getenv("PIP_CONFIG_FILE"),
	} {
		text, err := readSettings(path)
		if err != nil {
			return x, err
		}
		readPipConf(text, pip)
	}
	if x.fallback == "" && len(x.extra) == 0 {
		x.add(cmp.Or(o.getenv("PIP_INDEX_URL"), pip["index-url"]), strings.Fields(cmp.Or(o.getenv("PIP_EXTRA_INDEX_URL"), pip["extra-index-url"]))...)
	}
	x.add(defaultIndex)
	x.certFile = cmp.Or(o.getenv("PIP_CERT"), pip["cert"])
	return x, nil
}

func (x *indexes) addTOML(path string) error {
	text, err := readSettings(path)
	if err != nil {
		return err
	}
	tables, err := readTOML(text)
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	for _, t := range tables {
		named := strings.TrimPrefix(t.get("name")+"="+t.get("url"), "=")
		switch {
		case t.name != "index":
		case t.get("default") == "true":
			x.add(named)
		case t.get("explicit") != "true":
			x.add("", named)
		}
	}
	for _, t := range tables { // the older keys rank below [[index]]
		if t.name == "" || t.name == "pip" {
			x.add(t.get("index-url"), t.values["extra-index-url"]...)
			x.excludeNewer = cmp.Or(x.excludeNewer, t.get("exclude-newer"))
		}
	}
	return nil
}

// readPipConf adds a file's settings for "pip install". An indented line
// continues the value before it.
func readPipConf(text string, settings map[string]string) {
	var section, key string
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		separator := strings.IndexAny(trimmed, "=:")
		switch {
		case trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';':
		case trimmed[0] == '[':
			section, key = trimmed, ""
		case !slices.Contains([]string{"[global]", "[install]"}, section):
		case key != "" && (line[0] == ' ' || line[0] == '\t'):
			settings[key] = strings.TrimSpace(settings[key] + " " + trimmed)
		case separator > 0:
			key = strings.ReplaceAll(strings.TrimSpace(trimmed[:separator]), "_", "-")
			settings[key] = strings.TrimSpace(trimmed[separator+1:])
		}
	}
}

// login returns the user name and password of an index that has none in its
// URL: from uv's variables for a named index, or else from .netrc.
func (o Options) login(name, host string) (user, password string) {
	variable := "UV_INDEX_" + strings.ToUpper(separators.ReplaceAllString(name, "_"))
	if user, password = o.getenv(variable+"_USERNAME"), o.getenv(variable+"_PASSWORD"); name != "" && user+password != "" {
		return user, password
	}
	home, _ := os.UserHomeDir()
	netrc, _ := os.ReadFile(cmp.Or(o.getenv("NETRC"), filepath.Join(home, ".netrc")))
	found := map[string]string{}
	var machine string
	for words := strings.Fields(string(netrc)); len(words) > 1; words = words[1:] {
		switch words[0] {
		case "default":
			machine = ""
		case "machine":
			machine, words = words[1], words[1:]
		case "login", "password":
			if machine == host {
				found[words[0]] = strings.Trim(words[1], `"`)
			}
			words = words[1:]
		}
	}
	return found["login"], found["password"]
}
