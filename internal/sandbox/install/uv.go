package install

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gatehouse/internal/egress"
)

var separators = regexp.MustCompile(`[-_.]+`)

// uv makes a virtual environment, or for a library a plain folder.
func (j *job) uv(ctx context.Context) error {
	installer, err := j.need(ctx, "uv")
	if err != nil {
		return err
	}
	if j.Interpreter, err = j.findPython(ctx, installer); err != nil {
		return err
	}
	if _, err := j.need(ctx, j.Interpreter); err != nil {
		return err
	}
	fetch, err := j.uvStep(ctx)
	if err != nil {
		return err
	}
	common := []string{"--no-config", "--no-python-downloads", "--no-progress", "--quiet"}
	into := []string{"--python", j.Interpreter, "--target", filesName}
	if !j.request.Library {
		into = []string{"--python", filesName + "/bin/python"}
		if err := j.run(ctx, step{command: slices.Concat([]string{installer, "venv", "--relocatable", "--no-project", "--python", j.Interpreter, filesName}, common)}); err != nil {
			return err
		}
	}
	if !j.Scripts {
		into = append(into, "--no-build")
	}
	fetch.command = slices.Concat([]string{installer, "pip", "install"}, common, into, fetch.command, []string{"--"})
	for _, spec := range j.request.Packages {
		fetch.command = append(fetch.command, strings.Replace(strings.TrimSuffix(spec, "@latest"), "@", "==", 1))
	}
	if err := j.run(ctx, fetch); err != nil {
		if text := err.Error(); !j.Scripts && (strings.Contains(text, "no usable wheels") || strings.Contains(text, "--no-build")) {
			return fmt.Errorf("%w\nBuilding from source runs the package's own code, so install scripts must be allowed for it", err)
		}
		return err
	}
	// The files will be read-only, so without this every start would compile
	// them. uv could, but would run the packages' .pth files with the token in
	// reach. Some packages ship files that are not meant to compile.
	_ = j.run(ctx, step{command: []string{j.Interpreter, "-I", "-m", "compileall", "-qq", "-j", "0", filesName}})
	j.readMetadata()
	return ctx.Err()
}

// findPython runs unconfined, as the user's interpreters may be anywhere. No
// package is involved yet.
func (j *job) findPython(ctx context.Context, installer string) (string, error) {
	if j.request.Library {
		return j.request.Interpreter, nil
	}
	find := exec.CommandContext(ctx, installer, "python", "find", "--system", "--no-project", "--no-config", "--no-cache", "--offline", "--no-python-downloads")
	if j.request.Interpreter != "" {
		find.Args = append(find.Args, "--", j.request.Interpreter)
	} else if wanted := j.getenv("UV_PYTHON"); wanted != "" {
		find.Args = append(find.Args, "--", wanted)
	}
	find.Dir = "/"
	out, err := find.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("find Python (`uv python install` fetches one): %s", strings.TrimSpace(string(exit.Stderr)))
	}
	return strings.TrimSpace(string(out)), err
}

// uvStep returns the flags, variables and network for the user's indexes.
func (j *job) uvStep(ctx context.Context) (step, error) {
	x, err := j.indexes(j.request.Settings)
	if err != nil {
		return step{}, err
	}
	s := step{env: map[string]string{}}
	if x.excludeNewer != "" {
		s.env["UV_EXCLUDE_NEWER"] = x.excludeNewer
	}
	for _, flag := range j.request.Settings {
		if flag.Flag != "--index" && flag.Flag != "--default-index" {
			s.command = append(s.command, flag.Flag+"="+flag.Value)
		}
	}
	var registries []*url.URL
	var credentials []egress.Credential
	for i, index := range append(x.extra, x.fallback) {
		name, address, named := strings.Cut(index, "=")
		if !named || strings.Contains(name, ":") {
			name, address = "", index
		}
		u, err := parseRegistry(address)
		if err != nil {
			return step{}, err
		}
		user := u.User.Username()
		password, _ := u.User.Password()
		if u.User == nil {
			user, password = j.login(name, u.Hostname())
		}
		u.User = nil
		flag := "--index"
		if i == len(x.extra) {
			flag = "--default-index"
		}
		s.command, registries = append(s.command, fmt.Sprintf("%s=i%d=%s", flag, i, u)), append(registries, u)

		variable, secret := fmt.Sprintf("UV_INDEX_I%d_USERNAME", i), user // a token may stand alone as the user
		if password != "" {
			s.env[variable] = user
			variable, secret = fmt.Sprintf("UV_INDEX_I%d_PASSWORD", i), password
		}
		switch s.secrets = append(s.secrets, secret); {
		case secret == "":
		case !j.Scripts:
			s.env[variable] = secret
		case u.Scheme == "https": // a build runs while uv is fetching, and must find only a placeholder
			credentials = append(credentials, egress.Credential{Name: variable, Value: secret, Hosts: []string{u.Hostname()}})
		default:
			return step{}, fmt.Errorf("a source build could read the password of %s: use https for it, or do not allow install scripts", u.Host)
		}
	}
	if x.fallback == defaultIndex {
		registries = append(registries, &url.URL{Scheme: "https", Host: pypiFiles})
	} else {
		j.Network = append(slices.Clip(j.Network), pypiFiles+":443")
	}
	s.network, err = j.policy(ctx, registries, x.certFile)
	s.network.Credentials = credentials
	return s, err
}

// stubsName is a folder on a Python server's PATH, before the system's.
const stubsName = "stubs"

// furnish adds the files of ours that a virtual environment needs.
func (j *job) furnish() error {
	stubs := filepath.Join(j.files(), stubsName)
	if err := errors.Join(os.RemoveAll(stubs), os.Mkdir(stubs, 0o755)); err != nil {
		return err
	}
	// If it finds Node, the HTML reader of mcp-server-fetch and others runs "npm
	// install" in its own folder at first use, which can never work here. If
	// "node -v" fails, it uses its Python reader instead.
	if len(globInside(j.files(), "lib/*/site-packages/readabilipy")) > 0 {
		return os.WriteFile(filepath.Join(stubs, "node"), []byte("#!/bin/sh\nexit 127\n"), 0o755)
	}
	return nil
}

// readMetadata takes the version from the name of the package's .dist-info.
func (j *job) readMetadata() {
	normal := func(name string) string { return strings.ToLower(separators.ReplaceAllString(name, "-")) }
	j.Bin = j.Package
	if _, err := os.Lstat(filepath.Join(j.files(), "bin", j.Bin)); err != nil {
		j.Bin = normal(j.Package)
	}
	for _, pattern := range []string{"*.dist-info", "lib/*/site-packages/*.dist-info"} {
		for _, info := range globInside(j.files(), pattern) {
			name, version, _ := strings.Cut(strings.TrimSuffix(filepath.Base(info), ".dist-info"), "-")
			if normal(name) == normal(j.Package) {
				j.Version = printable(version)
			}
		}
	}
}
