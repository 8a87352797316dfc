// Package datadir is the data folder as a meeting point: the gateway locks it
// and leaves its URL and the admin key there, and commands find them.
package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Dir is the path of a data folder.
type Dir string

// File names in it.
const (
	AdminKey  = "admin.key"
	MasterKey = "master.key"
	URL       = "gateway.url"
	lockFile  = "gateway.lock"
)

// Path returns the path of a file in the folder.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Lock creates the folder if need be, and claims it until unlock is called or
// the process ends.
func (d Dir) Lock() (unlock func(), err error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("create data folder: %w", err)
	}
	f, err := os.OpenFile(d.Path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock data folder: %w", err)
	}
	// InUse holds the lock for a moment, so one refusal proves nothing.
	for range 10 {
		if err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			_ = os.Remove(d.Path(URL)) // an earlier gateway's
			return func() { _ = os.Remove(d.Path(URL)); _ = f.Close() }, nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	_ = f.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("another gateway is using the data folder %s; stop it, or set data_dir", d)
	}
	return nil, fmt.Errorf("lock data folder: %w", err)
}

// InUse reports whether a gateway holds the folder. After a crash the URL file
// may name a port that another program has taken, which must not get the key.
func (d Dir) InUse() bool {
	f, err := os.Open(d.Path(lockFile))
	if err != nil {
		return false
	}
	defer f.Close()
	return errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// Read returns the one line in a file.
func (d Dir) Read(name string) (string, error) {
	text, err := os.ReadFile(d.Path(name))
	return strings.TrimSpace(string(text)), err
}

// Write replaces a file with one line, readable only by its owner.
func (d Dir) Write(name, line string) error {
	f, err := os.CreateTemp(string(d), name+".*")
	if err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	_, err = f.WriteString(line + "\n")
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), d.Path(name))
	}
	if err != nil {
		return errors.Join(fmt.Errorf("write %s: %w", name, err), os.Remove(f.Name()))
	}
	return nil
}
