package program

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gatehouse/internal/sandbox/layout"
)

// newHome makes a home folder of executable files. In them and in links, which
// start with "->", ~ stands for the folder.
func newHome(t *testing.T, files map[string]string) string {
	home := layout.Real(t.TempDir())
	t.Setenv("HOME", home)
	for name, content := range files {
		path, content := filepath.Join(home, name), strings.ReplaceAll(content, "~", home)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, ok := strings.CutPrefix(content, "->"); ok && err == nil {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o755)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return home
}

func TestFind(t *testing.T) {
	home := newHome(t, map[string]string{
		".ssh/key": "", "package.json": "", "loose.py": "", "Downloads/tool": "#!/bin/sh\n", "Downloads/requirements.txt": "",

		".nvm/v22/bin/node": "", ".nvm/v22/include/node/node.h": "", ".nvm/v22/etc/npmrc": "",
		".nvm/v22/bin/srv": "->../lib/node_modules/srv/cli.js", ".nvm/v22/lib/node_modules/srv/cli.js": "#!/usr/bin/env -S node --no-warnings\n",

		".pyenv/shims/python3": "#!/bin/sh\nexec pyenv exec python3", ".pyenv/bin/pyenv": "#!/bin/sh\necho $PYENV_ROOT/versions/3.12/bin/$2",
		".pyenv/versions/3.12/bin/python3": "", ".pyenv/versions/3.12/lib/python3.12/os.py": "",

		".local/bin/tool": "->~/.local/share/uv/tools/t/bin/tool", ".local/share/keyring": "", ".local/lib/python3.12/os.py": "",
		".local/share/uv/tools/t/bin/tool":   "#!/bin/sh\n'''exec' '~/.local/share/uv/tools/t/bin/python' \"$0\" \"$@\"\n",
		".local/share/uv/tools/t/bin/python": "->~/.pyenv/versions/3.12/bin/python3", ".local/share/uv/tools/t/pyvenv.cfg": "home = ~/.pyenv/versions/3.12/bin\n",
		".local/share/uv/tools/t/lib/python3.12/site-packages/t.pth": "~/src/t\n~\n", "src/t/t.py": "", ".local/bin/static": "",

		"pnpm/node_modules/.bin/srv": "#!/bin/sh\n", "app/package.json": "", "app/dist/server.js": "", "notes/data.js": "",

		"ws/link.js": "->~/.ssh/key", "ws/shebang": "#!~/.ssh/key\n", "ws/link": "->~/.ssh/key",
		"ws/.venv/bin/python": "->~/.pyenv/versions/3.12/bin/python3", "ws/.venv/pyvenv.cfg": "home = ~/.ssh\n",
		"ws/.venv/lib/python3.12/site-packages/x.pth": "~/.ssh\n", "ws/.venv/bin/tool": "", "ws/.venv/share": "->~/.ssh",
	})
	const stdlib = ".pyenv/versions/3.12/lib/python3.12/os.py"
	for _, c := range []struct{ command, shown, hidden string }{
		{"srv", ".nvm/v22/bin/node .nvm/v22/lib/node_modules/srv/cli.js", ".nvm/v22/etc/npmrc"},
		{"~/pnpm/node_modules/.bin/srv", ".nvm/v22/bin/node", ""},
		{"python3 -u ~/loose.py", stdlib + " loose.py", ".pyenv/bin/pyenv package.json"},
		{"python3 -m server ~/loose.py", stdlib, "loose.py"},
		{"~/.local/bin/tool", stdlib + " .local/share/uv/tools/t/pyvenv.cfg src/t/t.py", ".local/share/keyring .local/bin/static"},
		{"~/.local/bin/static", ".local/bin/static", ".local/share/keyring"},
		{"~/Downloads/tool", "Downloads/tool", "Downloads/requirements.txt"},
		{"node --require x ~/app/dist/server.js ~/notes/data.js", "app/package.json", "notes/data.js"},
		// The server can write to ws, and so could have planted these.
		{"node ~/ws/link.js", "", ""},
		{"~/ws/shebang", "", ""},
		{"~/ws/link", "", ""},
		{"~/ws/.venv/bin/tool", "", ""},
		{"~/ws/.venv/bin/python", stdlib, ""},
	} {
		found, err := Find(t.Context(), Query{
			Command: strings.Fields(strings.ReplaceAll(c.command, "~", home)),
			Path:    home + "/.nvm/v22/bin:" + home + "/.pyenv/shims", Writable: []string{home + "/ws"},
		})
		if err != nil {
			t.Fatalf("%s: %v", c.command, err)
		}
		view, err := layout.Build(layout.Request{Program: found.Paths})
		if err != nil {
			t.Fatal(err)
		}
		for names, want := range map[string]bool{c.shown: true, c.hidden + " .ssh/key": false} {
			for name := range strings.FieldsSeq(names) {
				if _, shown := view.Shown(filepath.Join(home, name)); shown != want {
					t.Errorf("%s: %s is shown: %v", c.command, name, shown)
				}
			}
		}
	}
}

func TestAScriptThatNamesItselfIsRefused(t *testing.T) {
	home := newHome(t, map[string]string{"loop": "#!~/loop\n"})
	if _, err := Find(t.Context(), Query{Command: []string{home + "/loop"}}); err == nil {
		t.Error("no error")
	}
}
