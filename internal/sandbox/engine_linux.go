package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// engine is podman or Docker.
type engine struct {
	command []string
	// runFlags are those that only this engine has.
	runFlags []string
}

func findEngine() (engine, error) {
	if path, err := exec.LookPath("podman"); err == nil {
		e := engine{[]string{path}, []string{"--read-only-tmpfs=false", "--image-volume=ignore", "--no-hosts", "--http-proxy=false"}}
		if _, err := exec.LookPath("runc"); err == nil { // crun refuses a host with both versions of cgroups
			e.command = append(e.command, "--runtime=runc")
		}
		return e, nil
	}
	if path, err := exec.LookPath("docker"); err == nil {
		return engine{command: []string{path}}, nil
	}
	return engine{}, &unavailable{errors.New("an image needs a container engine"), "Install podman or Docker."}
}

func (e engine) output(ctx context.Context, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, e.command[0], slices.Concat(e.command[1:], args)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", e.command[0], args[0], err, strings.TrimSpace(stderr.String()))
	}
	return out, nil
}

// image is what an image says about running it.
type image struct {
	ID     string `json:"Id"`
	Config struct {
		Entrypoint, Cmd, Env []string
		WorkingDir           string
	}
}

// inspect describes an image, after pulling it if the engine lacks it.
func (e engine) inspect(ctx context.Context, name string) (image, error) {
	out, err := e.output(ctx, "image", "inspect", "--", name)
	if err != nil {
		if _, err := e.output(ctx, "pull", "--quiet", "--", name); err != nil {
			return image{}, err
		}
		if out, err = e.output(ctx, "image", "inspect", "--", name); err != nil {
			return image{}, err
		}
	}
	var images []image
	if err := json.Unmarshal(out, &images); err != nil || len(images) == 0 {
		return image{}, errors.Join(fmt.Errorf("read the description of image %s", name), err)
	}
	return images[0], nil
}

// args returns what to run, given the command that the config has, if any.
func (i image) args(command []string) []string {
	switch {
	case len(command) == 0:
		return slices.Concat(i.Config.Entrypoint, i.Config.Cmd)
	case strings.HasPrefix(command[0], "-"):
		return slices.Concat(i.Config.Entrypoint, command)
	}
	return command
}
