package install

import (
	"fmt"
	"strings"
	"testing"
)

func TestCommandsAreReadAsTheirLaunchersWould(t *testing.T) {
	for command, want := range map[string]string{
		"npx -y @scope/server@1.2 --port 1 -y":            "npm [@scope/server@1.2] [] bin= python= [--port 1 -y]",
		"/opt/bin/npx --yes -- server -- x":               "npm [server] [] bin= python= [-- x]",
		"npx -p a@^1 --package=b --registry http://r run": "npm [a@^1 b] [{--registry http://r}] bin=run python= []",
		"npm exec server --yes x -- --port 1":             "npm [server] [] bin= python= [x --port 1]",
		"npm x --package a -- run -q":                     "npm [a] [] bin=run python= [-q]",
		"uvx server@latest --help":                        "uv [server@latest] [] bin= python= [--help]",
		"uvx -q -p 3.12 server[a,b]>=1,<2":                "uv [server[a,b]>=1,<2] [] bin= python=3.12 []",
		"uv tool run -w x[a,b]>=1,<2,y --from=s==1 run z": "uv [s==1 x[a,b]>=1,<2 y] [] bin=run python= [z]",
		"uvx -i http://r --prerelease allow s":            "uv [s] [{--default-index http://r} {--prerelease allow}] bin= python= []",
	} {
		r, err := parse(strings.Fields(command))
		got := fmt.Sprintf("%s %v %v bin=%s python=%s %v", r.Manager, r.Packages, r.Settings, r.bin, r.Interpreter, r.args)
		if err != nil || got != want || !Recognize(strings.Fields(command)) {
			t.Errorf("%s: got %s, %v", command, got, err)
		}
	}
	for _, command := range []string{"", "npm", "npm install x", "uv run x", "uv tool install x", "node npx"} {
		if Recognize(strings.Fields(command)) {
			t.Errorf("%q is recognized", command)
		}
	}
}

func TestWhatCannotBeInstalledIsExplained(t *testing.T) {
	for command, want := range map[string]string{
		"npx -c x": "npx -c is not supported", "npm exec a --port 1": "--port is not supported", "npx -y": "name of a package",
		"uvx --with-editable . a": "--with-editable is not supported", "uvx --from": "needs a value",
		"npx user/repo": "in a registry", "npx ./dir": "in a registry", "npx a@file:b": "in a registry", "npx a@..": "in a registry",
		"npx a.tgz": "in a registry", "npx -p --global a": "in a registry", "npx -p a ../b": "name of a program",
		"uvx --from git+https://u:hunter2@host.test/r a": "in a registry", "uvx a@https://host.test/a": "in a registry",
	} {
		if _, err := parse(strings.Fields(command)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", command, err, want)
		}
	}
}
