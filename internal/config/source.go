package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFile = 16 << 20

// Source is the text of a configuration at one moment.
type Source struct {
	Path  string // the file or folder, absolute
	Files []File // none if the default config does not exist

	// Secrets are what secret() reads. Without them the config is good only for checking.
	Secrets map[string]string
}

// File is one file of a Source.
type File struct {
	Path string
	Text string
}

// Equal reports whether two readings have the same text.
func (s Source) Equal(other Source) bool { return slices.Equal(s.Files, other.Files) }

// Read reads a file, or every *.hcl in a folder. An empty path means
// $GATEHOUSE_CONFIG, and failing that the default file, which need not exist.
func Read(path string) (Source, error) {
	if path == "" {
		path = os.Getenv("GATEHOUSE_CONFIG")
	}
	optional := path == ""
	if optional {
		dir, err := os.UserConfigDir()
		if err != nil {
			return Source{}, fmt.Errorf("find the config folder: %w; name a file with --config", err)
		}
		path = filepath.Join(dir, "gatehouse", "gatehouse.hcl")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return Source{}, fmt.Errorf("read config: %w", err)
	}
	src := Source{Path: path}
	paths, err := filesAt(path)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return src, nil
	}
	if err != nil {
		return src, fmt.Errorf("read config: %w", err)
	}
	for _, p := range paths {
		text, err := ReadText(p)
		if err != nil {
			return src, fmt.Errorf("read config: %w", err)
		}
		src.Files = append(src.Files, File{p, text})
	}
	return src, nil
}

func filesAt(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, e := range entries {
		// Editors keep their locks and drafts in hidden files.
		if name := e.Name(); strings.HasSuffix(name, ".hcl") && !strings.HasPrefix(name, ".") {
			paths = append(paths, filepath.Join(path, name))
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no *.hcl file", path)
	}
	return paths, nil
}

// ReadText reads a file in UTF-8, or in UTF-16 with a byte order mark.
func ReadText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	var raw strings.Builder // a gateway reads its config several times a second, so this makes one copy
	if info, err := f.Stat(); err == nil {
		raw.Grow(int(min(info.Size(), maxFile)))
	}
	if _, err := io.Copy(&raw, io.LimitReader(f, maxFile+1)); err != nil {
		return "", err
	}
	if raw.Len() > maxFile {
		return "", fmt.Errorf("%s is larger than %d MiB", path, maxFile>>20)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), raw.String())
	return Normalize(text), err
}

func defaultDataDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "gatehouse"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find the data folder: %w; set data_dir", err)
	}
	if runtime.GOOS == "darwin" {
		return filepath.Join(home, "Library", "Application Support", "gatehouse", "data"), nil
	}
	return filepath.Join(home, ".local", "state", "gatehouse"), nil
}

// Hidden lists what no sandbox may see: the data folder, and the config with each of its files.
func (c *Config) Hidden(src Source) []string {
	hidden := []string{c.DataDir, src.Path}
	for _, f := range src.Files {
		hidden = append(hidden, f.Path)
	}
	return slices.Compact(hidden)
}
