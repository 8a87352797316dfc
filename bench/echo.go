package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/valyala/fasthttp"
)

const (
	modern = "modern"
	legacy = "legacy"
)

// echoMain runs the echo server: "echo stdio ERA" or "echo http ADDRESS". It
// does as little as it can, since whatever it spends flatters a slow gateway.
func echoMain(args []string) error {
	switch {
	case len(args) == 2 && args[0] == "stdio":
		return echoStdio(args[1], os.Stdin, os.Stdout)
	case len(args) == 2 && args[0] == "http":
		l, err := net.Listen("tcp", args[1])
		if err != nil {
			return err
		}
		fmt.Println(l.Addr())
		return (&fasthttp.Server{Handler: echoHTTP, MaxRequestBodySize: 64 << 20}).Serve(l)
	}
	return errors.New("usage: bench echo stdio modern|legacy, or bench echo http ADDRESS")
}

func echoStdio(era string, in io.Reader, out io.Writer) error {
	r, w := bufio.NewReaderSize(in, 32<<20), bufio.NewWriterSize(out, 1<<20)
	for {
		line, err := r.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if reply := echo(w.AvailableBuffer(), line, era); len(reply) > 0 {
			_, _ = w.Write(append(reply, '\n')) // Flush reports it
		}
		if waiting, _ := r.Peek(r.Buffered()); bytes.IndexByte(waiting, '\n') < 0 {
			if err := w.Flush(); err != nil {
				return err
			}
		}
	}
}

func echoHTTP(c *fasthttp.RequestCtx) {
	if !c.IsPost() {
		c.SetStatusCode(fasthttp.StatusMethodNotAllowed)
		return
	}
	era := legacy
	if string(c.Path()) == "/"+modern {
		era = modern
	} else {
		c.Response.Header.Set("Mcp-Session-Id", "echo")
	}
	reply := echo(c.Response.SwapBody(nil)[:0], c.PostBody(), era)
	c.Response.SwapBody(reply)
	if len(reply) == 0 {
		c.SetStatusCode(fasthttp.StatusAccepted)
	}
	c.SetContentType("application/json")
}

const (
	echoTool  = `"inputSchema":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}}`
	echoTools = `"tools":[{"name":"read",` + echoTool + `,{"name":"write",` + echoTool + `,{"name":"order",` + orderTool + `,{"name":"guarded",` + orderTool + `]`
)

// echo appends the answer to a message, or nothing for a notification.
func echo(dst, message []byte, era string) []byte {
	id := valueOf(message, `"id":`)
	if id == nil {
		return dst
	}
	dst = append(append(dst, `{"jsonrpc":"2.0","id":`...), id...)
	open := `,"result":{`
	if era == modern {
		open += `"resultType":"complete",`
	}
	switch method := string(valueOf(message, `"method":`)); {
	case method == `"tools/call"`:
		dst = append(append(dst, open...), `"content":[{"type":"text","text":`...)
		if bytes.Contains(message[:min(len(message), 256)], []byte(`"order_id"`)) {
			return append(appendOrder(dst, valueOf(message, `"text":`)), `}]}}`...)
		}
		return append(append(dst, valueOf(message, `"text":`)...), `}]}}`...)
	case method == `"tools/list"`:
		return append(dst, open+echoTools+`,"ttlMs":0,"cacheScope":"public"}}`...)
	case method == `"server/discover"` && era == modern:
		return append(dst, open+`"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"public"}}`...)
	case method == `"initialize"` && era == legacy:
		dst = append(append(dst, open+`"protocolVersion":`...), valueOf(message, `"protocolVersion":`)...)
		return append(dst, `,"capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}}`...)
	case method == `"ping"`:
		return append(dst, `,"result":{}}`...)
	}
	return append(dst, `,"error":{"code":-32601,"message":"Method not found"}}`...)
}

// valueOf returns the string or number after the first key so spelled. That is
// sound for the benchmark's own messages, in whose text quotes are escaped.
func valueOf(message []byte, key string) []byte {
	_, v, found := bytes.Cut(message, []byte(key))
	if v = bytes.TrimLeft(v, " "); !found || len(v) == 0 {
		return nil
	}
	if v[0] != '"' {
		return v[:len(v)-len(bytes.TrimLeft(v, "-0123456789"))]
	}
	for end := 1; ; end++ {
		next := bytes.IndexByte(v[end:], '"')
		if next < 0 {
			return nil
		}
		end += next
		if backslashes := end - len(bytes.TrimRight(v[:end], `\`)); backslashes%2 == 0 {
			return v[:end+1]
		}
	}
}
