package install

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// stock records an installation of "npx server" without running npm.
func stock(t testing.TB, s *Store, version string) (shelf, generation) {
	shelf := s.shelf("name", must(parse([]string{"npx", "server"})), Options{})
	defer must(shelf.lock(t.Context()))()
	g := must(shelf.begin())
	g.Package, g.Version, g.Bin, g.Interpreter = "server", version, "server", os.Args[0]
	write(t, g.files(), map[string]string{"node_modules/.bin/server": "#!/usr/bin/env node\n"})
	if err := shelf.commit(g); err != nil {
		t.Fatal(err)
	}
	return shelf, g
}

func TestOnlyAChangedPackageNeedsANewInstallation(t *testing.T) {
	s := &Store{Dir: t.TempDir()}
	shelf, g := stock(t, s, "1")
	got := must(s.Command(t.Context(), "name", []string{"npx", "-y", "server", "other"}, Options{}))
	if want := []string{os.Args[0], filepath.Join(g.files(), "node_modules/.bin/server"), "other"}; !slices.Equal(got.Command, want) {
		t.Errorf("got %v", got)
	}
	r := must(parse([]string{"npx", "server"}))
	if shelf == s.shelf("name", must(parse([]string{"npx", "server@2"})), Options{}) || shelf == s.shelf("name", r, Options{Scripts: true}) {
		t.Error("another request shares the installation")
	}
	if other := s.shelf("../x", r, Options{}); filepath.Dir(string(other)) != s.Dir {
		t.Errorf("a server's name leads to %s", other)
	}
}

func TestPruningSparesWhatIsCurrentOrInUse(t *testing.T) {
	s := &Store{Dir: t.TempDir()}
	_, stopped := stock(t, s, "1")
	_, running := stock(t, s, "2")
	shelf, current := stock(t, s, "3")
	unfinished := must(shelf.begin())
	for _, g := range []generation{stopped, current} {
		lock, _ := held.LoadAndDelete(g.dir)
		release(lock.(*os.File))
	}
	shelf.prune()
	for g, want := range map[generation]bool{stopped: false, unfinished: false, running: true, current: true} {
		if _, err := os.Stat(g.dir); (err == nil) != want {
			t.Errorf("version %q: want kept to be %v", g.Version, want)
		}
	}
}

func TestAWaitForTheLockEndsWithItsContext(t *testing.T) {
	shelf, _ := stock(t, &Store{Dir: t.TempDir()}, "1")
	defer must(shelf.lock(t.Context()))()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := shelf.lock(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAProgramCannotLeadOutOfItsInstallation(t *testing.T) {
	s := &Store{Dir: t.TempDir()}
	_, g := stock(t, s, "1")
	write(t, s.Dir, map[string]string{"outside": "private"})
	if err := os.Symlink(filepath.Join(s.Dir, "outside"), filepath.Join(g.files(), "node_modules/.bin/link")); err != nil {
		t.Fatal(err)
	}
	if got, err := s.Command(t.Context(), "name", strings.Fields("npx -p server link"), Options{}); err == nil || !strings.Contains(err.Error(), "no program") {
		t.Errorf("got %v, %v", got, err)
	}
}

func BenchmarkInstalledCommand(b *testing.B) {
	s := &Store{Dir: b.TempDir()}
	stock(b, s, "1")
	for b.Loop() {
		must(s.Command(b.Context(), "name", []string{"npx", "-y", "server"}, Options{}))
	}
}
