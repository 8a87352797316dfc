package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"os"
	"runtime"
	"sync"
	"time"
)

// journal is a folder of numbered files of JSON lines. Each line ends with
// "hash": the SHA-256 of the previous line's hash, in hex, followed by this
// line up to the comma before "hash".
type journal struct {
	dir         string
	segmentSize int64

	joining sync.Mutex
	group   *group // the one that may still be joined
	spare   []byte

	mu      sync.Mutex
	file    *os.File
	end     place
	day     int64 // of the file's records, so that a file never spans two
	broken  bool  // the file's tail cannot be trusted, so the next record starts another
	lines   []byte
	digest  hash.Hash
	chain   []byte
	batch   *batch     // the records that no sync has taken on yet
	retired []*os.File // files that the next sync must finish
	closed  bool

	syncing sync.Mutex
	urgent  chan struct{}
}

// batch is a group of records that one fsync makes durable.
type batch struct {
	done chan struct{}
	err  error
}

const (
	defaultSegmentSize = 64 << 20
	hashPrefix         = `,"hash":"`
	hashSuffix         = "\"}\n"
)

func today() int64 { return time.Now().Unix() / (24 * 60 * 60) }

// group is the records that one write puts in the file.
type group struct {
	records []byte // one a line, without their closing braces
	written chan struct{}
	batch   *batch
	err     error
}

// append writes a record. Once it returns, the record survives the death of the
// process; after wait, a loss of power too.
//
// The first caller of a group writes for all. When other calls are under way it
// first lets those that are ready to run add their records, since a write
// costs more than the rest of recording a call.
func (j *journal) append(r *Record, crowded bool) (*batch, error) {
	j.joining.Lock()
	g, first := j.group, j.group == nil
	if first {
		g = &group{records: j.spare[:0], written: make(chan struct{})}
		j.group, j.spare = g, nil
	}
	g.records = r.appendJSON(g.records)
	g.records[len(g.records)-1] = '\n'
	j.joining.Unlock()
	if !first {
		<-g.written
		return g.batch, g.err
	}
	if crowded {
		runtime.Gosched()
	}
	j.mu.Lock()
	j.joining.Lock()
	j.group = nil
	j.joining.Unlock()
	g.batch, g.err = j.write(g.records)
	j.mu.Unlock()
	close(g.written)
	j.joining.Lock()
	defer j.joining.Unlock()
	j.spare = g.records
	return g.batch, g.err
}

// write chains the records and writes all or none. It needs j.mu.
func (j *journal) write(records []byte) (*batch, error) {
	if j.closed {
		return nil, os.ErrClosed
	}
	if j.file == nil || j.broken || j.end.offset() >= j.segmentSize || j.day != today() {
		if err := j.roll(); err != nil {
			return nil, fmt.Errorf("start journal file: %w", err)
		}
	}
	out, chain := j.lines[:0], j.chain
	var sum [sha256.Size]byte
	for record := range bytes.Lines(records) {
		record = record[:len(record)-1]
		j.digest.Reset()
		j.digest.Write(chain)
		j.digest.Write(record)
		out = hex.AppendEncode(append(append(out, record...), hashPrefix...), j.digest.Sum(sum[:0]))
		chain = out[len(out)-hex.EncodedLen(len(sum)):]
		out = append(out, hashSuffix...)
	}
	j.lines = out
	n, err := j.file.Write(out)
	if err != nil {
		j.broken = n > 0 && j.file.Truncate(j.end.offset()) != nil
		return nil, fmt.Errorf("write journal: %w", err)
	}
	j.end += place(n)
	j.chain = append(j.chain[:0], chain...)
	if j.batch == nil {
		j.batch = &batch{done: make(chan struct{})}
	}
	return j.batch, nil
}

func (j *journal) roll() error {
	next := placeOf(j.end.segment()+1, 0)
	f, err := os.OpenFile(j.path(next.segment()), os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := syncDir(j.dir); err != nil {
		return errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	if j.file != nil {
		j.retired = append(j.retired, j.file)
	}
	j.file, j.end, j.day, j.broken = f, next, today(), false
	return nil
}

func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// wait blocks until the batch is durable. All who wait meanwhile share the fsync.
func (j *journal) wait(b *batch) error {
	select {
	case j.urgent <- struct{}{}:
	default:
	}
	<-b.done
	return b.err
}

// sync makes everything written so far durable, and returns where that ends.
func (j *journal) sync() (place, error) {
	j.syncing.Lock()
	defer j.syncing.Unlock()
	j.mu.Lock()
	b, file, retired, end := j.batch, j.file, j.retired, j.end
	j.batch, j.retired = nil, nil
	j.mu.Unlock()

	var err error
	for _, f := range retired {
		err = errors.Join(err, f.Sync(), f.Close())
	}
	if b == nil {
		return end, err
	}
	if err = errors.Join(err, file.Sync()); err != nil {
		// After a failed fsync the kernel may have dropped the pages, and a
		// later fsync of the same file would not say so.
		err = fmt.Errorf("sync journal: %w", err)
		j.mu.Lock()
		j.broken = true
		j.mu.Unlock()
	}
	b.err = err
	close(b.done)
	return end, err
}

func (j *journal) close() error {
	j.mu.Lock()
	j.closed = true
	j.mu.Unlock()
	_, err := j.sync()
	if j.file != nil {
		err = errors.Join(err, j.file.Close())
	}
	return err
}
