package code

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gatehouse/internal/mcp"
)

// Every message between the gateway and a prelude is a frame of two parts: a
// line with their two lengths in bytes, then the parts.
//
//	to the prelude, once:  source, input (JSON, or empty)
//	from the prelude:      a tool's name, its arguments (JSON)
//	in reply:              the result (JSON, or empty), the failure (empty if none)
//
// The program shares a process with the prelude, so what arrives is untrusted.

const maxName = 512

func writeFrame(w io.Writer, first, second []byte) error {
	frame := fmt.Appendf(make([]byte, 0, 32+len(first)+len(second)), "%d %d\n", len(first), len(second))
	_, err := w.Write(append(append(frame, first...), second...))
	return err
}

var errTooLarge = fmt.Errorf("a call may have a name of %d bytes and arguments of %d", maxName, maxArguments)

// readQuery skips a frame that is too large, after which the next can be read.
func readQuery(r *bufio.Reader) (name string, arguments mcp.Raw, err error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return "", nil, err
	}
	left, right, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	first, errFirst := strconv.ParseUint(left, 10, 40)
	second, errSecond := strconv.ParseUint(right, 10, 40)
	if err := errors.Join(errFirst, errSecond); err != nil {
		return "", nil, err
	}
	if first > maxName || second > maxArguments {
		_, err := io.CopyN(io.Discard, r, int64(first+second))
		return "", nil, cmp.Or(err, errTooLarge)
	}
	both := make([]byte, first+second)
	_, err = io.ReadFull(r, both)
	return string(both[:first]), both[first:], err
}

// serveCalls answers call() until the program ends or garbles its channel.
func serveCalls(ctx context.Context, queries io.Reader, replies io.Writer, req Request) {
	r := bufio.NewReader(queries)
	for calls := 1; ; calls++ {
		name, arguments, err := readQuery(r)
		if ctx.Err() != nil || err != nil && !errors.Is(err, errTooLarge) {
			return
		}
		if err == nil {
			err = checkQuery(calls, name, arguments, req)
		}
		var result mcp.Raw
		if err == nil {
			result, err = callTool(ctx, name, arguments, req)
		}
		var failure string
		if err != nil {
			failure = strings.ToValidUTF8(cmp.Or(err.Error(), "the tool failed"), "\uFFFD")
		}
		if ctx.Err() != nil || writeFrame(replies, result, []byte(failure)) != nil {
			return
		}
	}
}

func checkQuery(calls int, name string, arguments mcp.Raw, req Request) error {
	switch {
	case req.Call == nil:
		return errors.New("no tools can be called from this run")
	case calls > maxCalls:
		return fmt.Errorf("one run may make %d calls", maxCalls)
	case name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("the first argument of call must be a tool's name")
	}
	return mcp.CheckArguments(arguments, maxDepth)
}

// callTool returns the result of a tool that reports an error as well as the error.
func callTool(ctx context.Context, name string, arguments mcp.Raw, req Request) (mcp.Raw, error) {
	result, err := req.Call(ctx, name, arguments)
	if err != nil {
		return nil, err
	}
	if !result.Bool("isError") {
		return result.JSON(), nil
	}
	var texts []string
	for _, block := range result.Array("content") {
		if text := mcp.AsObject(block).Text("text"); text != "" {
			texts = append(texts, text)
		}
	}
	return result.JSON(), errors.New(strings.Join(texts, "\n"))
}
