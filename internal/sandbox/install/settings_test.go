package install

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t testing.TB, dir string, files map[string]string) {
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
}

// home gives the test a user with these settings and no others.
func home(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	write(t, dir, files)
	t.Setenv("HOME", dir)
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		for _, prefix := range []string{"NPM_CONFIG_", "UV_", "PIP_", "XDG_CONFIG_", "NETRC"} {
			if strings.HasPrefix(strings.ToUpper(name), prefix) {
				t.Setenv(name, "")
			}
		}
	}
	return dir
}

func TestOnlyNPMsRegistrySettingsAreTaken(t *testing.T) {
	dir := home(t, map[string]string{
		"etc/npmrc": "registry=https://global.test\n@a:registry=https://global.test\n",
		".npmrc":    "; note\n@a:registry = https://a.test ; note\n//a.test/:_authToken=\"${TOKEN}\"\nscript-shell=/bin/x\n#@b:registry=x\n",
	})
	t.Setenv("NPM_CONFIG_REGISTRY", "https://gateway.test")
	got := must(Options{Env: map[string]string{"TOKEN": "t", "npm_config_registry": "https://server.test"}}.npmSettings(dir))
	if want := "map[//a.test/:_authToken:t @a:registry:https://a.test registry:https://server.test]"; fmt.Sprint(got) != want {
		t.Errorf("got %v", got)
	}
}

func TestPythonIndexesAreFoundInOrder(t *testing.T) {
	const toml, pip = ".config/uv/uv.toml", ".config/pip/pip.conf"
	for want, files := range map[string]map[string]string{
		"[e=https://e https://x] n=https://d": {pip: "[global]\nindex-url = https://pip", toml: `
extra-index-url = [ # note
  'https://x',
]
index-url = "https://old"
[[index]]
name = "n"
url = "https://d"
default = true
[[index]]
name = "e"
url = "https://e"
[[index]]
url = "https://pinned"
explicit = true`},
		"[] https://d#x":                    {toml: `index = [{ url = "https://d#x", default = true }]`},
		"[https://a https://b] https://pip": {pip: "[global]\nindex_url: https://pip\nextra-index-url =\n  https://a\n  https://b\n[list]\nindex-url = x"},
		"not valid TOML":                    {toml: `index-url = "https://d`},
	} {
		home(t, files)
		x, err := Options{}.indexes(nil)
		if got := fmt.Sprint(x.extra, " ", x.fallback, " ", err); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLoginsComeFromVariablesOrNetrc(t *testing.T) {
	home(t, map[string]string{".netrc": "machine a.test login u password machine\nmachine b.test login v password q\ndefault login w password r"})
	o := Options{Env: map[string]string{"UV_INDEX_MY_INDEX_PASSWORD": "p"}}
	for index, want := range map[[2]string]string{{"my-index", "a.test"}: ":p", {"", "a.test"}: "u:machine", {"", "b.test"}: "v:q", {"", "c.test"}: ":"} {
		if user, password := o.login(index[0], index[1]); user+":"+password != want {
			t.Errorf("%v: got %s:%s", index, user, password)
		}
	}
}

func FuzzReadTOMLEnds(f *testing.F) {
	f.Add("a = [{b = 1}, [2]]\n[[c.'d']]\ne = '''x'''")
	f.Add("a = [{")
	f.Fuzz(func(_ *testing.T, text string) { _, _ = readTOML(text) })
}
