package audit

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
)

// place is a position in the journal: a file's number and an offset in it.
type place int64

func placeOf(segment, offset int64) place { return place(segment<<32 | offset) }
func (p place) segment() int64            { return int64(p) >> 32 }
func (p place) offset() int64             { return int64(p) & math.MaxUint32 }

// maxLine is more than any record can fill.
const maxLine = 64 << 10

func (j *journal) path(segment int64) string {
	return filepath.Join(j.dir, fmt.Sprintf("%08d.jsonl", segment))
}

// openJournal finds where the chain ends. The next record starts a new file,
// so whatever a crash left at the end of the last one stays as it is.
func openJournal(dir string) (*journal, error) {
	j := &journal{dir: dir, segmentSize: defaultSegmentSize, digest: sha256.New(), urgent: make(chan struct{}, 1)}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, e := range slices.Backward(entries) {
		segment, err := strconv.ParseInt(strings.TrimSuffix(e.Name(), ".jsonl"), 10, 32)
		if err != nil {
			continue
		}
		size, hash, err := lastHash(j.path(segment))
		if err != nil {
			return nil, err
		}
		j.end = max(j.end, placeOf(segment, size))
		if j.chain = hash; hash != nil {
			break
		}
	}
	return j, nil
}

// lastHash returns a file's size and the hash of its last whole record, if any.
func lastHash(path string) (size int64, hash []byte, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, nil, err
	}
	defer f.Close()
	if size, err = f.Seek(0, io.SeekEnd); err != nil {
		return 0, nil, err
	}
	// A killed gateway may have left records that the disk does not have yet.
	if err := f.Sync(); err != nil {
		return 0, nil, err
	}
	const hashLen = 64
	window := make([]byte, maxLine)
	for end := size; end > 0; end -= maxLine / 2 {
		start := max(0, end-maxLine)
		tail := window[:end-start]
		if _, err := f.ReadAt(tail, start); err != nil {
			return 0, nil, err
		}
		if i := bytes.LastIndex(tail, []byte(hashSuffix)) - hashLen; i > 0 && bytes.HasSuffix(tail[:i], []byte(hashPrefix)) {
			return size, bytes.Clone(tail[i : i+hashLen]), nil
		}
	}
	return size, nil, nil
}

// scan passes each whole line between two places to each, which must not keep
// it. It returns how far it got.
func (j *journal) scan(from, to place, each func(at place, line []byte) (more bool)) (place, error) {
	r := bufio.NewReaderSize(nil, maxLine)
	for ; from < to; from = placeOf(from.segment()+1, 0) {
		f, err := os.Open(j.path(from.segment()))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return from, err
		}
		r.Reset(io.NewSectionReader(f, from.offset(), int64(to-from)))
		more := true
		for more && (err == nil || errors.Is(err, bufio.ErrBufferFull)) {
			var line []byte
			if line, err = r.ReadSlice('\n'); err == nil {
				more = each(from, line)
			}
			from += place(len(line))
		}
		_ = f.Close()
		if !errors.Is(err, io.EOF) {
			return from, err
		}
	}
	return to, nil
}

// read returns the records at the given places.
func (j *journal) read(places []int64) ([]Record, error) {
	records := make([]Record, len(places))
	r := bufio.NewReader(nil)
	var f *os.File
	defer func() { _ = f.Close() }()
	for i, p := range places {
		at := place(p)
		if i == 0 || at.segment() != place(places[i-1]).segment() {
			_ = f.Close()
			var err error
			if f, err = os.Open(j.path(at.segment())); err != nil {
				return nil, fmt.Errorf("read journal: %w", err)
			}
		}
		r.Reset(io.NewSectionReader(f, at.offset(), maxLine))
		line, err := r.ReadBytes('\n')
		if err == nil {
			err = json.Unmarshal(line, &records[i])
		}
		if err != nil {
			return nil, fmt.Errorf("read journal: %s is damaged at byte %d: %w", f.Name(), at.offset(), err)
		}
	}
	return records, nil
}
