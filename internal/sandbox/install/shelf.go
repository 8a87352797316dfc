package install

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"gatehouse/internal/mcp"
)

// shelf is the folder for one server's one list of packages. It holds a folder
// for each generation, and a record of which is current. A generation is never
// changed once it is recorded, and one that was cut short never is recorded.
type shelf string

const recordName = "current.json"

// generation is one finished or unfinished installation.
type generation struct {
	Folder           string
	Package, Version string
	Interpreter      string
	Bin              string // what the package runs when no program is named

	dir string
}

// filesName is the folder that is kept of the installer's home.
const filesName = "files"

func (g generation) files() string { return filepath.Join(g.dir, filesName) }

func (s *Store) shelf(server string, r request, o Options) shelf {
	sum := sha256.Sum256(fmt.Appendf(mcp.Marshal(r), "%t", o.Scripts))
	return shelf(filepath.Join(s.Dir, fmt.Sprintf("%s-%x", url.QueryEscape(server), sum[:8])))
}

func (s shelf) path(name string) string { return filepath.Join(string(s), name) }

// lock waits to be the only installer. The kernel drops the lock of one that is killed.
func (s shelf) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return nil, fmt.Errorf("make the package store: %w", err)
	}
	for {
		f, err := flock(string(s), syscall.LOCK_EX)
		if err == nil {
			return func() { release(f) }, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("lock the package store: %w", err)
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for another installation: %w", context.Cause(ctx))
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func flock(dir string, how int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// release unlocks first, as a child between fork and exec shares the descriptor.
func release(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	_ = f.Close()
}

func (s shelf) recorded() (g generation, err error) {
	text, err := os.ReadFile(s.path(recordName))
	if err == nil {
		err = json.Unmarshal(text, &g)
	}
	g.dir = s.path(g.Folder)
	return g, err
}

// current returns the recorded generation, and keeps it from being pruned.
func (s shelf) current() (generation, bool) {
	g, err := s.recorded()
	return g, err == nil && hold(g) == nil
}

// held has a shared lock on each generation that this process may be running.
// It is never released, which is how an upgrade from another process knows.
var held sync.Map

func hold(g generation) error {
	if _, ok := held.Load(g.dir); !ok {
		f, err := flock(g.dir, syscall.LOCK_SH)
		if err != nil {
			return err
		}
		if _, twice := held.LoadOrStore(g.dir, f); twice {
			_ = f.Close()
		}
	}
	_, err := os.Stat(g.files())
	return err
}

func (s shelf) begin() (generation, error) {
	dir, err := os.MkdirTemp(string(s), time.Now().UTC().Format("20060102-150405-"))
	return generation{Folder: filepath.Base(dir), dir: dir}, err
}

func (s shelf) commit(g generation) error {
	f, err := os.OpenFile(s.path(recordName+".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.MarshalWrite(f, g), f.Sync(), f.Close(), hold(g)); err != nil {
		return err
	}
	return os.Rename(f.Name(), s.path(recordName))
}

// prune removes the generations that are neither current nor held by any
// process. The caller has the lock.
func (s shelf) prune() {
	current, _ := s.recorded()
	entries, _ := os.ReadDir(string(s))
	for _, entry := range entries {
		if !entry.IsDir() || entry.Name() == current.Folder {
			continue
		}
		if f, err := flock(s.path(entry.Name()), syscall.LOCK_EX); err == nil {
			_ = os.RemoveAll(f.Name())
			release(f)
		}
	}
}
