package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
)

// load is what the driver sends.
type load struct {
	era             string
	size, conns     int
	mixedText, asks bool
	order           bool
}

// client is one connection, with one call at a time.
type client struct {
	conn           net.Conn
	r              *bufio.Reader
	head           string
	header         fasthttp.ResponseHeader
	body           bytes.Buffer // kept, since fasthttp's pools adapt to the last size measured and would slow the next
	request        []byte       // the whole HTTP request, stamped afresh for each call
	id             []byte       // places in it
	text           []byte
	key            []byte
	keys           []string // taken in turn
	turn           int
	next           int64
	order, guarded bool
}

const stampDigits = 13

func newClient(t target, l load, number int) (*client, error) {
	u, err := url.Parse(t.url)
	if err != nil {
		return nil, err
	}
	conn, err := net.DialTimeout("tcp", u.Host, 5*time.Second)
	if err != nil {
		return nil, err
	}
	c := &client{conn: conn, r: bufio.NewReaderSize(conn, 16<<10), next: 1e12 + int64(number)*1e9}
	c.head = fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n", u.RequestURI(), u.Host)
	if t.key != "" {
		c.head += "Authorization: Bearer " + t.key + "\r\n"
	}
	capabilities, meta := "{}", ""
	if l.asks {
		capabilities = `{"elicitation":{}}`
	}
	const info = `{"name":"bench","version":"1"}`
	if l.era == modern {
		c.head += "Mcp-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: " + t.tool + "\r\n"
		meta = `,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":` + info +
			`,"io.modelcontextprotocol/clientCapabilities":` + capabilities + `}`
	} else if err := c.initialize(capabilities, info); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	stamp, text := strings.Repeat("0", stampDigits), payload(l, number)
	var arguments string
	if c.order, c.guarded = l.order, strings.HasSuffix(t.tool, "guarded"); c.order {
		arguments, text = orderArguments, `"`+stamp+`"`
	}
	c.request = c.frame(`{"jsonrpc":"2.0","id":` + stamp + `,"method":"tools/call","params":{"name":"` + t.tool + `","arguments":{` + arguments + `"text":` + text + `}` + meta + `}}`)
	c.id, c.text = valueOf(c.request, `"id":`), valueOf(c.request, `"text":`)
	if c.keys = t.keys; c.keys != nil {
		_, rest, _ := bytes.Cut(c.request, []byte("Bearer "))
		c.key, c.turn = rest[:len(t.key)], number*len(t.keys)/l.conns
	}
	return c, nil
}

// payload is a JSON string of about the size that starts with room for a stamp.
func payload(l load, seed int) string {
	words := []string{"the ", "gateway ", "forwards ", "each ", "call, ", "and ", "records ", "it. "}
	if l.mixedText {
		words = append(words, "网关", "转发每一次调用，", `\"quoted\" `, `\n`, `\t`, `C:\\path `, `\u00e9`)
	}
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	var b strings.Builder
	b.WriteString(strings.Repeat("0", stampDigits))
	for {
		word := words[random.IntN(len(words))]
		if b.Len()+len(word) > l.size {
			return `"` + b.String() + strings.Repeat(".", max(0, l.size-b.Len())) + `"`
		}
		b.WriteString(word)
	}
}

func (c *client) frame(body string) []byte {
	return fmt.Appendf(nil, "%sContent-Length: %d\r\n\r\n%s", c.head, len(body), body)
}

func (c *client) initialize(capabilities, info string) error {
	err := c.roundTrip(c.frame(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":` +
		capabilities + `,"clientInfo":` + info + `}}`))
	if err != nil {
		return err
	}
	if session := c.header.Peek("Mcp-Session-Id"); len(session) > 0 {
		c.head += "Mcp-Session-Id: " + string(session) + "\r\n"
	}
	c.head += "Mcp-Protocol-Version: 2025-06-18\r\n"
	return c.roundTrip(c.frame(`{"jsonrpc":"2.0","method":"notifications/initialized"}`))
}

func (c *client) roundTrip(request []byte) error {
	if _, err := c.conn.Write(request); err != nil {
		return err
	}
	if err := c.header.Read(c.r); err != nil {
		return err
	}
	c.body.Reset()
	var err error
	if length := c.header.ContentLength(); length >= 0 {
		_, err = io.CopyN(&c.body, c.r, int64(length))
	} else if _, err = c.body.ReadFrom(httputil.NewChunkedReader(c.r)); err == nil {
		_, err = c.r.Discard(len("\r\n"))
	}
	if status := c.header.StatusCode(); status >= 300 {
		return fmt.Errorf("HTTP %d: %.300s", status, c.body.Bytes())
	}
	return err
}

// call makes one call, with an id and a text that no other call has.
func (c *client) call() error {
	c.next++
	strconv.AppendInt(c.id[:0], c.next, 10)
	copy(c.text[1:], c.id)
	if c.keys != nil {
		copy(c.key, c.keys[c.turn%len(c.keys)])
		c.turn++
	}
	if err := c.roundTrip(c.request); err != nil {
		return err
	}
	if c.order {
		return verifyOrder(c.body.Bytes(), c.id, c.guarded)
	}
	return verify(c.body.Bytes(), c.id, c.text)
}

// verify checks that a reply, as JSON or as an event, is the result of this
// very call and holds its whole text.
func verify(reply, id, text []byte) error {
	before, rest, _ := bytes.Cut(reply, []byte(`"text":`))
	after, same := bytes.CutPrefix(rest, text)
	if !same { // a gateway that decodes and encodes may spell it otherwise
		var got, want string
		spelled := valueOf(reply, `"text":`)
		same = json.Unmarshal(spelled, &got) == nil && json.Unmarshal(text, &want) == nil && got == want
		after = rest[len(spelled):]
	}
	gotID := valueOf(before, `"id":`)
	if gotID == nil {
		gotID = valueOf(after, `"id":`)
	}
	failed := !bytes.Contains(before, []byte(`"result"`)) ||
		bytes.Contains(before, []byte(`"isError":true`)) || bytes.Contains(after, []byte(`"isError":true`))
	if !same || failed || !bytes.Equal(gotID, id) {
		return fmt.Errorf("wrong reply to call %s: %.400s", id, reply)
	}
	return nil
}
