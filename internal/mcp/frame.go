package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
)

// TooLargeError reports a message past the size limit. The reader has skipped
// the message, and can go on to the next.
type TooLargeError struct {
	Limit int
	ID    Raw // the request that it answered, if that could be learned
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("message is larger than the limit of %d bytes", e.Limit)
}

// frame collects one message, and only its outline once it passes the limit.
type frame struct {
	limit int
	size  int
	data  []byte
	over  *outline
}

func (f *frame) write(b []byte) {
	if f.size += len(b); f.size > f.limit {
		if f.over == nil {
			f.over = new(outline)
			f.over.write(f.data)
			f.data = nil
		}
		f.over.write(b)
		return
	}
	if f.size > cap(f.data) {
		outgrown := f.data
		f.data = append(allocate(min(max(f.size, 2*cap(outgrown)), f.limit)), outgrown...)
		recycle(outgrown)
	}
	f.data = append(f.data, b...)
}

func (f *frame) bytes() ([]byte, error) {
	if f.over != nil {
		return nil, &TooLargeError{Limit: f.limit, ID: f.over.responseID()}
	}
	return bytes.TrimSpace(bytes.TrimPrefix(f.data, byteOrderMark)), nil
}

// LineReader reads the newline-delimited messages of the stdio transport.
type LineReader struct {
	r     *bufio.Reader
	limit int
}

// NewLineReader reads lines of at most limit bytes from r.
func NewLineReader(r io.Reader, limit int) *LineReader {
	return &LineReader{bufio.NewReaderSize(r, 128<<10), limit}
}

// Next returns the next line that is not blank. The caller owns it.
func (l *LineReader) Next() ([]byte, error) {
	for {
		f := frame{limit: l.limit}
		err := bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var piece []byte
			piece, err = l.r.ReadSlice('\n')
			f.write(bytes.TrimSuffix(piece, []byte("\n")))
		}
		line, tooLarge := f.bytes()
		if len(line) > 0 || tooLarge != nil {
			return line, tooLarge
		}
		if err != nil {
			return nil, err
		}
	}
}

var byteOrderMark = []byte("\uFEFF")

// EventReader reads server-sent events.
type EventReader struct {
	LastID string        // where to resume
	Retry  time.Duration // how long the server asks a client to wait before it resumes

	r       *bufio.Reader
	limit   int
	afterCR bool
}

// NewEventReader reads events of at most limit bytes from r.
func NewEventReader(r io.Reader, limit int) *EventReader {
	return &EventReader{r: bufio.NewReader(r), limit: limit}
}

// Next returns the next event that has data. The caller owns the data.
func (e *EventReader) Next() (event string, data []byte, err error) {
	f, id := frame{limit: e.limit}, e.LastID
	for {
		field, value, err := e.field(&f)
		if err != nil {
			return "", nil, err
		}
		switch field {
		case "event":
			event = value
		case "id":
			id = value
		case "retry":
			if ms, err := strconv.ParseUint(value, 10, 31); err == nil {
				e.Retry = time.Duration(ms) * time.Millisecond
			}
		case endOfEvent:
			e.LastID = id
			data, err := f.bytes()
			if len(data) > 0 || err != nil {
				return event, data, err
			}
			event, f = "", frame{limit: e.limit}
		}
	}
}

const (
	endOfEvent = "\n" // no field can have this name
	maxField   = 4096
)

// field reads one line. The value of a data field goes to data instead.
func (e *EventReader) field(data *frame) (name, value string, err error) {
	var head []byte
	isData, begun := false, false
	err = e.line(func(piece []byte) {
		if !isData { // a byte at a time, only as far as the colon of "data:"
			for len(piece) > 0 && len(head) < maxField && !isData {
				head, piece = bytes.TrimPrefix(append(head, piece[0]), byteOrderMark), piece[1:]
				isData = string(head) == "data:"
			}
			if isData && data.size > 0 {
				data.write([]byte("\n"))
			}
		}
		if isData && len(piece) > 0 {
			if !begun {
				piece, begun = bytes.TrimPrefix(piece, []byte(" ")), true
			}
			data.write(piece)
		}
	})
	if len(head) == 0 {
		return endOfEvent, "", err
	}
	if isData {
		return "data", "", err
	}
	before, after, _ := bytes.Cut(head, []byte(":"))
	return string(before), string(bytes.TrimPrefix(after, []byte(" "))), err
}

// line passes on the pieces of one line, which may end in LF, CR or both.
func (e *EventReader) line(each func([]byte)) error {
	for {
		if _, err := e.r.Peek(1); err != nil {
			return err
		}
		piece, _ := e.r.Peek(e.r.Buffered())
		if skip := e.afterCR && piece[0] == '\n'; skip {
			e.afterCR = false
			_, _ = e.r.Discard(1)
			continue
		}
		end := len(piece)
		if i := bytes.IndexByte(piece, '\n'); i >= 0 {
			end = i
		}
		if i := bytes.IndexByte(piece[:end], '\r'); i >= 0 {
			end = i
		}
		each(piece[:end])
		ended := end < len(piece)
		e.afterCR = ended && piece[end] == '\r'
		_, _ = e.r.Discard(min(end+1, len(piece)))
		if ended {
			return nil
		}
	}
}

// ReadBody reads an HTTP body of the given length, which is -1 if unknown.
func ReadBody(r io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return nil, &TooLargeError{Limit: limit}
	}
	if length >= 0 {
		body := allocate(int(length))[:length]
		_, err := io.ReadFull(r, body)
		return body, err
	}
	f := frame{limit: limit}
	chunk := allocate(32 << 10)[:32<<10]
	defer recycle(chunk)
	for {
		n, err := r.Read(chunk)
		if f.size+n > limit {
			return nil, &TooLargeError{Limit: limit}
		}
		if f.write(chunk[:n]); errors.Is(err, io.EOF) {
			return f.data, nil
		} else if err != nil {
			return nil, err
		}
	}
}
