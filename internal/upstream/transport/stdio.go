package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"time"

	"gatehouse/internal/mcp"
	"gatehouse/internal/sandbox"
)

// Stdio is a server that runs as a child process.
type Stdio struct {
	*mux
	proc  *sandbox.Process
	queue chan *outgoing
}

// Launch starts a server's process. The context bounds only the start.
type Launch func(ctx context.Context, stderr io.Writer) (*sandbox.Process, error)

// StartStdio starts the server.
func StartStdio(ctx context.Context, launch Launch, o Options) (*Stdio, error) {
	stderr := &lineWriter{emit: o.Log}
	proc, err := launch(ctx, stderr)
	if err != nil {
		return nil, err
	}
	s := &Stdio{mux: newMux(o), proc: proc, queue: make(chan *outgoing, 256)}
	go s.write()
	go s.read(stderr)
	return s, nil
}

func (s *Stdio) read(stderr *lineWriter) {
	exit := make(chan error, 1)
	go func() {
		err := s.proc.Wait()
		stderr.flush()
		exit <- err
		// Where a descendant cannot be tracked, it might hold the pipe open.
		time.AfterFunc(time.Second, func() { _ = s.proc.Stdout.Close() })
	}()
	lines := mcp.NewLineReader(s.proc.Stdout, s.Limits.Result)
	for open := true; open; {
		open = s.receive(lines.Next())
	}
	select {
	case err := <-exit:
		s.lose(fmt.Errorf("the process %w", err))
	case <-time.After(200 * time.Millisecond):
		s.lose(errors.New("the process closed its output"))
	}
}

// write is the only goroutine that a server can block by not reading. Messages
// that queue up behind one write go out together in the next.
func (s *Stdio) write() {
	const enough = 64 << 10
	var buf []byte
	for {
		select {
		case <-s.gone.Done():
			return
		case out := <-s.queue:
			out.take(func() { buf = append(out.Append(buf), '\n') })
		}
		if len(s.queue) == 0 && len(buf) < enough && s.crowded() {
			runtime.Gosched() // for the callers that are about to queue theirs
		}
		if len(s.queue) > 0 && len(buf) < enough {
			continue
		}
		if _, err := s.proc.Stdin.Write(buf); err != nil {
			// The reader gets the first word, since it can say how the process ended.
			time.AfterFunc(time.Second, func() { s.lose(errors.New("the process closed its input")) })
			return
		}
		if buf = buf[:0]; cap(buf) > 4*enough {
			buf = nil
		}
	}
}

func (s *Stdio) enqueue(ctx context.Context, out *outgoing) error {
	select {
	case s.queue <- out:
		return nil
	default:
	}
	select {
	case s.queue <- out:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.gone.Done():
		return context.Cause(s.gone)
	}
}

// RoundTrip implements Transport.
func (s *Stdio) RoundTrip(ctx context.Context, req Request) (*mcp.Message, error) {
	return s.roundTrip(ctx, req, s.enqueue)
}

// Send implements Transport.
func (s *Stdio) Send(ctx context.Context, m *mcp.Message) error {
	return s.enqueue(ctx, &outgoing{Message: m})
}

// Close implements Transport.
func (s *Stdio) Close() {
	s.end(errClosed)
	s.proc.Stop()
}

// lineWriter splits what is written to it into lines, and cuts long ones.
type lineWriter struct {
	emit  func(string)
	line  []byte
	inKey bool // between the first and the last line of a private key
}

var keyLine = regexp.MustCompile(`^\s*([A-Za-z0-9+/=]*|[A-Za-z-]+: \S+)$`)

const maxLogLine = 4000

func (w *lineWriter) Write(b []byte) (int, error) {
	for piece := range bytes.Lines(b) {
		w.line = append(w.line, piece[:min(len(piece), maxLogLine-len(w.line))]...)
		if piece[len(piece)-1] == '\n' {
			w.flush()
		}
	}
	return len(b), nil
}

func (w *lineWriter) flush() {
	line := bytes.TrimRight(w.line, "\r\n")
	// Lines are masked one by one, and those inside a key look like any base64.
	if w.inKey = w.inKey && keyLine.Match(line); len(line) > 0 && !w.inKey {
		w.emit(string(line))
		w.inKey = bytes.HasSuffix(line, []byte("PRIVATE KEY-----")) && !bytes.Contains(line, []byte("-----END"))
	}
	w.line = w.line[:0]
}
