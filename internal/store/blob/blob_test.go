package blob

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	s, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestPutReadListDelete(t *testing.T) {
	tenant := open(t, t.TempDir()).Tenant("default")
	must(t, tenant.Put("a/one", []byte("old")))
	must(t, tenant.Put("a/one", []byte("hello, "), nil, []byte("world")))
	must(t, tenant.Put("a/deeper/two"))
	if names, err := tenant.List("a"); err != nil || !slices.Equal(names, []string{"a/one"}) {
		t.Errorf("listed %v, %v", names, err)
	}
	b, err := tenant.Open("a/one")
	must(t, err)
	defer b.Close()
	must(t, tenant.Delete("a/one"))
	must(t, tenant.Delete("a/one"))
	if data, err := b.Range(5, 7); string(data) != ", world" || b.Size() != 12 {
		t.Errorf("read %q of %d, %v", data, b.Size(), err)
	}
	for _, r := range [][2]int64{{5, 8}, {-1, 1}, {0, -1}, {13, 0}, {1, 1<<63 - 1}} {
		if _, err := b.Range(r[0], r[1]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("range %v: %v", r, err)
		}
	}
	for _, name := range []string{"a/one", "a/deeper"} {
		if _, err := tenant.Open(name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("open %s: %v", name, err)
		}
	}
}

func TestNoNameClimbsOut(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	tenant := open(t, dir).Tenant("a")
	for _, name := range []string{"", ".", "..", "../b/x", "x/../../b", "/x", "x/", "x//y", `x\y`, "x\x00y", "xXx", strings.Repeat("x", 200)} {
		_, openErr := tenant.Open(name)
		_, listErr := tenant.List(name)
		for _, err := range []error{tenant.Put(name), tenant.Delete(name), openErr, listErr} {
			if !errors.Is(err, ErrName) {
				t.Errorf("%q: %v", name, err)
			}
		}
	}
	must(t, os.Symlink(outside, filepath.Join(dir, "a")))
	if tenant.Put("x") == nil {
		t.Error("a link led out of the store")
	}
}

func TestTenantsAreApartAndPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "blobs")
	store := open(t, dir)
	for _, name := range []string{"a", "A", "", "..", "a/b", partial, "租户", folderOf("A")} {
		if names, err := store.Tenant(name).List("f"); names != nil || err != nil {
			t.Errorf("tenant %q starts with %v, %v", name, names, err)
		}
		must(t, store.Tenant(name).Put("f/x", []byte(name)))
	}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestOpenClearsOnlyWhatWasHalfWritten(t *testing.T) {
	dir := t.TempDir()
	must(t, open(t, dir).Tenant("a").Put("f/x"))
	left := filepath.Join(dir, partial, "left")
	must(t, os.WriteFile(left, nil, 0o600))
	names, _ := open(t, dir).Tenant("a").List("f")
	if _, err := os.Stat(left); err == nil || len(names) != 1 {
		t.Errorf("after a restart: %v, %v", names, err)
	}
}
