package code

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"gatehouse/internal/mcp"
)

func frame(first, second string) string {
	return fmt.Sprintf("%d %d\n%s%s", len(first), len(second), first, second)
}

func TestWhatTheSandboxSendsIsChecked(t *testing.T) {
	good := frame("tool", "{}")
	for name, c := range map[string]struct {
		sent, reply string
		calls       int
	}{
		"good":        {good, frame("{}", ""), 1},
		"duplicate":   {frame("tool", `{"a":1,"a":2}`) + good, `"a"`, 1},
		"array":       {frame("tool", `[]`), "must be a JSON object", 0},
		"deep":        {frame("tool", strings.Repeat(`{"a":`, 99)+"1"+strings.Repeat("}", 99)), "0 ", 0},
		"name":        {frame("a\nb", "{}"), "tool's name", 0},
		"large":       {frame("tool", strings.Repeat(" ", maxArguments)+"{}") + good, "arguments of", 1},
		"many":        {strings.Repeat(good, maxCalls+1), "may make", maxCalls},
		"negative":    {"-1 2\n" + good, "", 0},
		"cut":         {"4 99\ntool{}", "", 0},
		"endless":     {strings.Repeat("1", 1<<20), "", 0},
		"unfulfilled": {"1 999999999999\n", "", 0},
	} {
		var replies bytes.Buffer
		calls := 0
		serveCalls(t.Context(), strings.NewReader(c.sent), &replies, Request{Call: func(context.Context, string, mcp.Raw) (mcp.Object, error) {
			calls++
			return mcp.Object{}, nil
		}})
		if calls != c.calls || !strings.Contains(replies.String(), c.reply) || c.reply == "" && replies.Len() > 0 {
			t.Errorf("%s: %d calls, and the replies %.200q", name, calls, &replies)
		}
	}
}

func TestOutputKeepsItsStartAndEnd(t *testing.T) {
	var o output
	_, _ = o.Write([]byte("start"))
	for range 1000 {
		_, _ = o.Write(bytes.Repeat([]byte("é"), 1000))
	}
	_, _ = o.Write([]byte("end"))
	got := o.String()
	if !strings.HasPrefix(got, "start") || !strings.HasSuffix(got, "end") || !strings.Contains(got, "bytes left out") || len(got) > maxOutput+64 || !utf8.ValidString(got) {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestBadRequestsStartNothing(t *testing.T) {
	r := NewRunner(Settings{})
	r.Close()
	for want, req := range map[string]Request{
		"use python or javascript": {Language: "bash"},
		"source is over":           {Language: "python", Source: strings.Repeat("#", maxSource+1)},
		"read the input":           {Language: "python", Input: mcp.Raw("{")},
		"has been stopped":         {Language: "python"},
	} {
		if _, err := r.Run(t.Context(), req); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
