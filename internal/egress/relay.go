package egress

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// relay carries one connection to t and closes it. Early is what has already
// been read from the client.
func (g *Gate) relay(client net.Conn, early []byte, t target) {
	defer g.own(client)()
	defer client.Close()
	held := &escrow{from: client, to: io.Discard}
	if len(early) > 0 {
		held.from = io.MultiReader(bytes.NewReader(early), client)
	}
	in := bufio.NewReaderSize(held, 16<<10)
	intercepts := g.injector != nil && g.injector.covers(t.name) && g.dialer.Allow.allows(t)
	// On 443 the client speaks first. Elsewhere the server may, so it is
	// dialled before the protocol is known.
	if intercepts && t.port == 443 && startsTLS(in) {
		g.injector.serve(g.ctx, readerConn{client, io.MultiReader(held.drain(), held.from)}, t)
		return
	}
	server, err := g.dialContext(g.ctx, "tcp", t.String())
	if err != nil {
		reset(client)
		return
	}
	defer g.own(server)()
	defer server.Close()
	held.to = server

	var abandoned atomic.Bool
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		if _, err := io.Copy(client, server); !abandoned.Load() {
			finish(client, server, err)
		}
	}()
	if intercepts && startsTLS(in) {
		abandoned.Store(true)
		_ = server.Close()
		<-answered
		g.injector.serve(g.ctx, readerConn{client, io.MultiReader(held.drain(), held.from)}, t)
		return
	}
	// A listed address, localhost too, is granted whatever sites it serves.
	if t.name != "" && t.name != localhost {
		err = inspect(in, held, t)
	}
	if d, ok := errors.AsType[Denial](err); ok {
		g.denied(d)
		reset(client)
		reset(server)
		return
	}
	if err == nil {
		err = held.release()
	}
	if err == nil {
		_, err = io.Copy(server, held.from) // spliced
	}
	if err == nil {
		closeWrite(server)
	} else {
		// Either end may have failed. If it was the server, hanging up before it
		// had read everything, its answer still has time to pass.
		_ = server.SetReadDeadline(time.Now().Add(time.Second))
	}
	<-answered
}

// finish passes on the end of the server's stream: as a half-close if it was
// orderly, and otherwise as a reset, so that it does not pass for complete.
func finish(client, server net.Conn, err error) {
	if err == nil {
		closeWrite(client)
		return
	}
	reset(client)
	reset(server)
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// readerConn is a connection of which some has been read ahead.
type readerConn struct {
	net.Conn
	reader io.Reader
}

func (c readerConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
