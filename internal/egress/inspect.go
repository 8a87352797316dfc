package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
)

// maxHead bounds the head of an HTTP request or response.
const maxHead = 256 << 10

// escrow lets a parser veto a stream without ever stalling it. What was read is
// sent on when the parser asks for more, so the bytes that complete a message
// wait for the verdict on it, and a protocol that only resembles one flows.
type escrow struct {
	from   io.Reader
	to     io.Writer
	held   []byte
	total  int64
	limit  int64 // of total, if not zero
	failed bool  // reading or sending has ended
}

func (e *escrow) Read(p []byte) (int, error) {
	if e.limit > 0 && e.total > e.limit {
		return 0, errors.New("too long")
	}
	if err := e.release(); err != nil {
		e.failed = true
		return 0, err
	}
	n, err := e.from.Read(p)
	e.held = append(e.held, p[:n]...)
	e.total += int64(n)
	e.failed = err != nil
	return n, err
}

func (e *escrow) release() (err error) {
	if len(e.held) > 0 {
		_, err = e.to.Write(e.held)
		e.held = e.held[:0]
	}
	return err
}

// drain returns what is held, which will then never be sent.
func (e *escrow) drain() io.Reader {
	held := e.held
	e.held = nil
	return bytes.NewReader(held)
}

func startsTLS(in *bufio.Reader) bool {
	const handshakeRecord = 22
	first, err := in.Peek(1)
	return err == nil && first[0] == handshakeRecord
}

// inspect reads as much of the client's stream as can name a site, and returns
// a Denial if that is not t. In reads from held.
func inspect(in *bufio.Reader, held *escrow, t target) error {
	switch {
	case startsTLS(in):
		if version, err := in.Peek(2); err == nil && version[1] == 3 {
			return inspectTLS(in, held, t)
		}
	case startsHTTP(in):
		return inspectHTTP(in, held, t)
	}
	return nil
}

// inspectTLS passes a hello with no SNI, as database drivers send.
func inspectTLS(in *bufio.Reader, held *escrow, t target) error {
	var hello *tls.ClientHelloInfo
	_ = tls.Server(muteConn{reader: in}, &tls.Config{
		GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
			hello = h
			return nil, io.EOF
		},
	}).Handshake()
	switch {
	case hello == nil && !held.failed:
		return t.denial("its TLS hello is malformed")
	case hello != nil && hello.ServerName != "" && !t.isNamedBy(hello.ServerName):
		return t.misnamed("TLS server name", hello.ServerName)
	}
	return nil
}

// muteConn lets crypto/tls parse a hello without answering it.
type muteConn struct {
	net.Conn
	reader io.Reader
}

func (c muteConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
func (muteConn) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }

func skipBlankLines(in *bufio.Reader) {
	for next, err := in.Peek(1); err == nil && (next[0] == '\r' || next[0] == '\n'); next, err = in.Peek(1) {
		_, _ = in.Discard(1)
	}
}

// startsHTTP looks for an HTTP/1 request line, or the start of one that is too
// long for the buffer.
func startsHTTP(in *bufio.Reader) bool {
	skipBlankLines(in)
	for {
		seen, _ := in.Peek(in.Buffered())
		line, _, whole := bytes.Cut(seen, []byte("\n"))
		method, rest, _ := bytes.Cut(line, []byte(" "))
		switch {
		case len(method) > 20 || bytes.ContainsFunc(method, func(c rune) bool { return !isAlphanumeric(c) && c != '-' }):
			return false
		case whole:
			words := bytes.Fields(rest)
			return len(words) > 1 && bytes.HasPrefix(words[len(words)-1], []byte("HTTP/1."))
		case len(seen) == in.Size():
			return bytes.HasPrefix(rest, []byte("/")) || bytes.HasPrefix(rest, []byte("http://"))
		}
		if _, err := in.Peek(len(seen) + 1); err != nil {
			return false
		}
	}
}

// inspectHTTP checks every request of a connection, until one turns it over to
// another protocol.
func inspectHTTP(in *bufio.Reader, held *escrow, t target) error {
	for {
		skipBlankLines(in)
		held.limit = held.total + maxHead
		request, err := http.ReadRequest(in)
		held.limit = 0
		if err == nil && request.Host != "" && !t.isNamedBy(request.Host) {
			return t.misnamed("Host header", request.Host)
		}
		if err == nil {
			err = passBody(in, held, request)
		}
		switch {
		case held.failed:
			return nil
		case err != nil:
			return t.denial("its HTTP request is malformed")
		case request.Header.Get("Upgrade") != "" && !startsHTTP(in):
			return nil
		}
	}
}

func passBody(in *bufio.Reader, held *escrow, request *http.Request) error {
	unread := request.ContentLength - int64(in.Buffered())
	if unread <= 0 {
		_, err := io.Copy(io.Discard, request.Body)
		return err
	}
	in.Reset(held)
	err := held.release()
	if err == nil {
		_, err = io.CopyN(held.to, held.from, unread)
	}
	held.failed = err != nil
	return err
}
