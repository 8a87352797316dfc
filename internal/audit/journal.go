package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// journal is a folder of numbered files of JSON lines. Each line ends with
// "hash": the SHA-256 of the previous line's hash, in hex, followed by this
// line up to the comma before "hash".
type journal struct {
	dir         string
	segmentSize int64

	mu      sync.Mutex
	file    *os.File
	end     place
	day     int64 // of the file's records, so that a file never spans two
	broken  bool  // the file's tail cannot be trusted, so the next record starts another
	line    []byte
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

// append writes a record, given as a JSON object. Once it returns, the record
// survives the death of the process; after wait, a loss of power too.
func (j *journal) append(record []byte) (*batch, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return nil, os.ErrClosed
	}
	if j.file == nil || j.broken || j.end.offset() >= j.segmentSize || j.day != today() {
		if err := j.roll(); err != nil {
			return nil, fmt.Errorf("start journal file: %w", err)
		}
	}
	j.line = append(append(j.line[:0], j.chain...), record[:len(record)-1]...)
	sum := sha256.Sum256(j.line)
	j.line = hex.AppendEncode(append(j.line, hashPrefix...), sum[:])
	hash := j.line[len(j.line)-hex.EncodedLen(len(sum)):]
	j.line = append(j.line, hashSuffix...)
	n, err := j.file.Write(j.line[len(j.chain):])
	if err != nil {
		j.broken = n > 0 && j.file.Truncate(j.end.offset()) != nil
		return nil, fmt.Errorf("write journal: %w", err)
	}
	j.end += place(n)
	j.chain = append(j.chain[:0], hash...)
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
