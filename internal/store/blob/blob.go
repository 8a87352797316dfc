// Package blob keeps large values as files in the data folder, which only the
// gateway's user can read. Each tenant has a folder, and no name leads out of it.
package blob

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
)

// partial holds blobs that are being written. No tenant's folder has a dot in its name.
const partial = ".partial"

// Store is a folder of blobs, which one process uses at a time.
type Store struct{ root *os.Root }

// Open creates the folder if need be, and clears what a crash left half written.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create blob folder: %w", err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("open blob folder: %w", err)
	}
	if err := root.RemoveAll(partial); err != nil {
		_ = root.Close()
		return nil, fmt.Errorf("clear partial blobs: %w", err)
	}
	return &Store{root}, nil
}

// Close ends the use of the store and of its tenants.
func (s *Store) Close() error { return s.root.Close() }

// Tenant is one tenant's blobs. It is safe for concurrent use.
//
// A blob's name is segments joined by slashes. A segment is made of lower-case
// letters, digits, '-', '_' and '.', and does not start with a dot.
type Tenant struct {
	root   *os.Root
	folder string
}

// Tenant returns the blobs of the named tenant. Any name will do.
func (s *Store) Tenant(name string) *Tenant { return &Tenant{s.root, folderOf(name)} }

// Put stores the pieces, one after another, in place of any blob of that name.
// A reader, even after a crash, finds all of them or what was there before.
func (t *Tenant) Put(name string, pieces ...[]byte) error {
	file, err := t.path(name)
	if err != nil {
		return err
	}
	temporary := path.Join(partial, rand.Text())
	if err = errors.Join(t.root.MkdirAll(partial, 0o700), t.root.MkdirAll(path.Dir(file), 0o700)); err == nil {
		err = t.write(temporary, pieces)
	}
	if err == nil {
		err = t.root.Rename(temporary, file)
	}
	if err != nil {
		_ = t.root.Remove(temporary)
		return fmt.Errorf("store blob: %w", err)
	}
	return nil
}

func (t *Tenant) write(file string, pieces [][]byte) error {
	f, err := t.root.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	for _, piece := range pieces {
		if _, err := f.Write(piece); err != nil {
			return errors.Join(err, f.Close())
		}
	}
	return errors.Join(f.Sync(), f.Close())
}

// Delete removes a blob, if there is one. Those who have it open can read on.
func (t *Tenant) Delete(name string) error {
	file, err := t.path(name)
	if err != nil {
		return err
	}
	if err := t.root.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("delete blob: %w", err)
	}
	return nil
}

// List returns the full names of the blobs directly in a folder, sorted.
func (t *Tenant) List(folder string) (names []string, _ error) {
	dir, err := t.path(folder)
	if err != nil {
		return nil, err
	}
	entries, err := fs.ReadDir(t.root.FS(), dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list blobs: %w", err)
	}
	for _, entry := range entries {
		if entry.Type().IsRegular() && validSegment(entry.Name()) {
			names = append(names, folder+"/"+entry.Name())
		}
	}
	return names, nil
}

// Blob is an open blob. It is safe for concurrent use.
type Blob struct {
	file *os.File
	size int64
}

// Open opens a blob for reading. If there is none, the error is fs.ErrNotExist.
func (t *Tenant) Open(name string) (*Blob, error) {
	file, err := t.path(name)
	if err != nil {
		return nil, err
	}
	f, err := t.root.Open(file)
	if err != nil {
		return nil, fmt.Errorf("open blob: %w", err)
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fs.ErrNotExist
	}
	if err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("open blob: %w", err)
	}
	return &Blob{f, info.Size()}, nil
}

// Size returns the length of the blob in bytes.
func (b *Blob) Size() int64 { return b.size }

// Range returns exactly size bytes from offset. A range that is not all in the
// blob is io.ErrUnexpectedEOF.
func (b *Blob) Range(offset, size int64) ([]byte, error) {
	if offset < 0 || size < 0 || size > b.size-offset {
		return nil, fmt.Errorf("read blob: %w", io.ErrUnexpectedEOF)
	}
	data := make([]byte, size)
	if _, err := b.file.ReadAt(data, offset); err != nil {
		return nil, fmt.Errorf("read blob: %w", err)
	}
	return data, nil
}

// Close releases the blob. It was only read, so nothing can be lost.
func (b *Blob) Close() { _ = b.file.Close() }
