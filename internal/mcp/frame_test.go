package mcp

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func readAll(next func() (string, error)) (got []string) {
	for {
		item, err := next()
		if tooLarge, ok := errors.AsType[*TooLargeError](err); ok {
			item = "too large: " + string(tooLarge.ID)
		} else if err != nil {
			return got
		}
		got = append(got, item)
	}
}

func events(r io.Reader, limit int) []string {
	e := NewEventReader(r, limit)
	return readAll(func() (string, error) {
		event, data, err := e.Next()
		return event + "=" + string(data), err
	})
}

func TestEventReader(t *testing.T) {
	long := strings.Repeat("x", 10_000)
	for stream, want := range map[string][]string{
		"data: a\n\ndata:b\r\n\r\ndata: c\r\r":                                                    {"=a", "=b", "=c"},
		"\uFEFFevent: e\ndata: 1\n: comment\ndata: 2\n\n":                                         {"e=1\n2"},
		"id: 1\ndata:\n\n:\n\nevent: lost\n\ndata: a: b\n\n":                                      {"=a: b"},
		"data: whole\n\ndata: cut off\n":                                                          {"=whole"},
		":" + long + "\ndatas: no\ndata: " + long[:5000] + "\n\n":                                 {"=" + long[:5000]},
		`data: {"result":{"id":9,"a":"}\"` + long + `"},` + "\ndata: \"id\":7}\n\ndata: next\n\n": {"too large: 7", "=next"},
	} {
		for _, r := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			if got := events(r, 6000); !slices.Equal(got, want) {
				t.Errorf("%.80q: got %.80q, want %.80q", stream, got, want)
			}
		}
	}
	e := NewEventReader(strings.NewReader("id: 1\nretry: 250\n\nid: 2\ndata: cut"), 100)
	if _, _, err := e.Next(); !errors.Is(err, io.EOF) || e.LastID != "1" || e.Retry != 250*time.Millisecond {
		t.Errorf("got %v, resuming at %q after %v", err, e.LastID, e.Retry)
	}
}

// However a stream is cut into pieces, the events are the same.
func FuzzEventReader(f *testing.F) {
	f.Add("event: e\r\ndata: 1\rdata:2\n\n: c\nid: 4\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"a\":\"long enough to pass the limit\"}}\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		whole, pieces := events(strings.NewReader(stream), 50), events(iotest.OneByteReader(strings.NewReader(stream)), 50)
		if !slices.Equal(whole, pieces) {
			t.Fatalf("whole: %q; in pieces: %q", whole, pieces)
		}
	})
}

func TestLineReader(t *testing.T) {
	long := strings.Repeat("x", 300_000)
	l := NewLineReader(strings.NewReader(fmt.Sprintf("\uFEFFa\r\n\n \n%s\n"+
		`{"result":{"text":"%[1]s%[1]s"},"id":"last"}`+"\n"+
		`{"jsonrpc":"2.0","id":2,"method":"ping","params":{"a":"%[1]s%[1]s"}}`+"\nunfinished", long)), len(long))
	got := readAll(func() (string, error) { line, err := l.Next(); return string(line), err })
	if want := []string{"a", long, `too large: "last"`, "too large: ", "unfinished"}; !slices.Equal(got, want) {
		t.Errorf("got %.40q, want %.40q", got, want)
	}
}

func TestReadBody(t *testing.T) {
	text := strings.Repeat("x", 100_000)
	for _, length := range []int64{-1, int64(len(text))} {
		if body, err := ReadBody(strings.NewReader(text), length, len(text)); string(body) != text || err != nil {
			t.Errorf("length %d: got %d bytes, %v", length, len(body), err)
		}
		if _, err := ReadBody(strings.NewReader(text), length, len(text)-1); !errors.As(err, new(*TooLargeError)) {
			t.Errorf("length %d, past the limit: %v", length, err)
		}
	}
}
