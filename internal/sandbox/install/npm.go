package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/mcp"
)

// npm installs in two steps. The first has the registry's token and runs none
// of the packages' code; the second runs their scripts, and has no token.
func (j *job) npm(ctx context.Context) error {
	node := "node"
	if j.request.Library {
		node = j.request.Interpreter
	}
	node, err := j.need(ctx, node)
	if err != nil {
		return err
	}
	if j.Interpreter, err = filepath.EvalSymlinks(node); err != nil {
		return err
	}
	installer, err := j.need(ctx, "npm")
	if err != nil {
		return err
	}
	prefix := filepath.Dir(filepath.Dir(j.Interpreter))
	fetch, err := j.npmStep(ctx, prefix)
	if err != nil {
		return err
	}
	common := []string{"--prefix", filesName, "--no-audit", "--no-fund", "--no-update-notifier", "--no-package-lock", "--loglevel=error"}
	// Preparing a git dependency would run its scripts in spite of --ignore-scripts.
	fetch.command = slices.Concat([]string{installer, "install", "--ignore-scripts", "--git=false"}, common, []string{"--"}, j.request.Packages)
	if err := j.run(ctx, fetch); err != nil {
		return err
	}
	// This list of what was fetched has URLs, in which a login may stand.
	if err := errors.Join(j.sweep(), os.RemoveAll(filepath.Join(j.files(), "node_modules", ".package-lock.json"))); err != nil {
		return err
	}
	if err := j.readManifest(); err != nil || !j.Scripts {
		return err
	}
	build := step{command: slices.Concat([]string{installer, "rebuild"}, common), network: fetch.network}
	if _, err := os.Stat(filepath.Join(prefix, "include", "node", "node.h")); err == nil {
		build.env = map[string]string{"npm_config_nodedir": prefix} // or node-gyp would download the headers
	}
	return j.run(ctx, build)
}

// npmStep writes an .npmrc whose values are all variables, so that a killed
// installation leaves no token on disk.
func (j *job) npmStep(ctx context.Context, prefix string) (step, error) {
	settings, err := j.npmSettings(prefix)
	if err != nil {
		return step{}, err
	}
	for _, flag := range j.request.Settings {
		settings[strings.TrimPrefix(flag.Flag, "--")] = flag.Value
	}
	ca, caFile := settings["ca"], settings["cafile"]
	delete(settings, "ca")
	delete(settings, "cafile")
	s := step{env: map[string]string{}}
	var registries []*url.URL
	var npmrc []byte
	for name, value := range settings {
		variable := fmt.Sprintf("NPM_SETTING_%d", len(s.env))
		s.env[variable], npmrc = value, fmt.Appendf(npmrc, "%s=${%s}\n", name, variable)
		if strings.Contains(name, ":_") {
			s.secrets = append(s.secrets, value)
		} else if strings.HasSuffix(name, "registry") {
			u, err := parseRegistry(value)
			if err != nil {
				return step{}, fmt.Errorf("npm's %s: %w", name, err)
			}
			password, _ := u.User.Password()
			registries, s.secrets = append(registries, u), append(s.secrets, password)
		}
	}
	if s.network, err = j.policy(ctx, registries, caFile); err != nil {
		return step{}, err
	}
	s.network.ExtraRoots = append(s.network.ExtraRoots, ca...)
	return s, os.WriteFile(filepath.Join(j.dir, ".npmrc"), npmrc, 0o644)
}

// readManifest picks the default program as npx does: the only one, or else
// the one that is named like the package.
func (j *job) readManifest() error {
	text, err := readInside(j.files(), path.Join("node_modules", j.Package, "package.json"), 4<<20)
	if err != nil {
		return err
	}
	var manifest struct {
		Version string  `json:"version"`
		Bin     mcp.Raw `json:"bin"`
	}
	if err := json.Unmarshal(text, &manifest); err != nil {
		return fmt.Errorf("read its package.json: %w", err)
	}
	j.Version, j.Bin = printable(manifest.Version), path.Base(j.Package)
	var bins map[string]string
	if json.Unmarshal(manifest.Bin, &bins) == nil && len(slices.Compact(slices.Sorted(maps.Values(bins)))) == 1 {
		j.Bin = path.Base(slices.Min(slices.Collect(maps.Keys(bins))))
	}
	return nil
}
