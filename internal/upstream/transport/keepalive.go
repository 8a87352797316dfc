package transport

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"gatehouse/internal/mcp"
)

const (
	maxIdle        = 512
	maxHeaderBytes = 256 << 10
	// Node and uvicorn close an idle connection after 5 s. A request that
	// crosses such a close has an unknown outcome, so ours go first.
	idleFor = 4 * time.Second
)

// keepAlive sends plain HTTP/1.1 requests on the caller's own goroutine.
// http.Transport hands each request between three, which costs more than the
// rest of a call, and it cannot say for certain that a request was not sent.
type keepAlive struct {
	mu       sync.Mutex
	idle     map[string][]*httpConn // the most recently used last
	sweeping bool
}

var idleConns = keepAlive{idle: map[string][]*httpConn{}}

type httpConn struct {
	net.Conn
	raw    syscall.RawConn
	budget io.LimitedReader
	r      *bufio.Reader
	head   []byte
	since  time.Time
}

func (c *httpConn) abort() { _ = c.Close() }

func (k *keepAlive) send(ctx context.Context, method string, u *url.URL, fields []field, body *mcp.Message) (*http.Response, error) {
	addr := address(u)
	c, err := k.get(ctx, addr)
	if err != nil {
		return nil, NotSent(err)
	}
	detach := context.AfterFunc(ctx, c.abort)
	if body == nil {
		err = c.write(method, u, fields, nil)
	} else {
		body.Encode(func(b []byte) { err = c.write(method, u, fields, b) })
	}
	var res *http.Response
	if err != nil {
		err = NotSent(err) // the server got less than the length that was announced
	} else {
		res, err = c.readResponse()
	}
	if err != nil {
		detach()
		c.abort()
		return nil, err
	}
	res.Body = &lingering{Reader: res.Body, detach: detach, abort: c.abort, whole: res.Body == http.NoBody, done: func(whole bool) {
		if !whole || res.Close || c.r.Buffered() > 0 || !k.put(addr, c) {
			c.abort()
		}
	}}
	return res, nil
}

func (c *httpConn) write(method string, u *url.URL, fields []field, body []byte) error {
	h := c.head[:0]
	add := func(parts ...string) {
		for _, p := range parts {
			h = append(h, p...)
		}
	}
	add(method, " ", u.RequestURI(), " HTTP/1.1\r\nHost: ", u.Host, "\r\nAccept-Encoding: identity\r\n")
	for _, f := range fields {
		add(f.name, ": ", f.value, "\r\n")
	}
	if body != nil {
		add("Content-Length: ")
		h = append(strconv.AppendInt(h, int64(len(body)), 10), "\r\n"...)
	}
	add("\r\n")
	c.head = h
	_, err := (&net.Buffers{h, body}).WriteTo(c.Conn)
	return err
}

func (c *httpConn) readResponse() (*http.Response, error) {
	c.budget.N = maxHeaderBytes
	for {
		res, err := http.ReadResponse(c.r, nil)
		if err != nil || res.StatusCode >= http.StatusOK {
			c.budget.N = math.MaxInt64
			return res, err
		}
	}
}

func (k *keepAlive) get(ctx context.Context, addr string) (*httpConn, error) {
	for c := k.pop(addr); c != nil; c = k.pop(addr) {
		if time.Since(c.since) < idleFor && c.quiet() {
			return c, nil
		}
		c.abort()
	}
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	c := &httpConn{Conn: conn, raw: raw, budget: io.LimitedReader{R: conn}}
	c.r = bufio.NewReader(&c.budget)
	return c, nil
}

// quiet reports whether the server has neither closed the connection nor
// written to it.
func (c *httpConn) quiet() bool {
	var readErr error
	err := c.raw.Control(func(fd uintptr) {
		var b [1]byte
		_, readErr = syscall.Read(int(fd), b[:])
	})
	return err == nil && errors.Is(readErr, syscall.EAGAIN)
}

func (k *keepAlive) pop(addr string) *httpConn {
	k.mu.Lock()
	defer k.mu.Unlock()
	conns := k.idle[addr]
	if len(conns) == 0 {
		return nil
	}
	k.idle[addr] = conns[:len(conns)-1]
	return conns[len(conns)-1]
}

func (k *keepAlive) put(addr string, c *httpConn) bool {
	c.since = time.Now()
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.idle[addr]) >= maxIdle {
		return false
	}
	k.idle[addr] = append(k.idle[addr], c)
	if !k.sweeping {
		k.sweeping = true
		time.AfterFunc(idleFor, k.sweep)
	}
	return true
}

func (k *keepAlive) sweep() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for addr, conns := range k.idle {
		k.idle[addr] = slices.DeleteFunc(conns, func(c *httpConn) bool {
			expired := time.Since(c.since) >= idleFor
			if expired {
				c.abort()
			}
			return expired
		})
		if len(k.idle[addr]) == 0 {
			delete(k.idle, addr)
		}
	}
	if k.sweeping = len(k.idle) > 0; k.sweeping {
		time.AfterFunc(idleFor, k.sweep)
	}
}
