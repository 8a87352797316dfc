package e2e

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

// bridged is a client of `gatehouse stdio`.
type bridged struct {
	*client
	in       io.WriteCloser
	messages chan gjson.Result
}

func (g *gateway) bridge(t *testing.T, e era, user string, args ...string) *bridged {
	t.Helper()
	cmd := g.command(as(user), append([]string{"stdio"}, args...)...)
	b := &bridged{&client{t: t, era: e, capabilities: canAnswerAll}, must(cmd.StdinPipe()), make(chan gjson.Result, 1000)}
	lines := bufio.NewScanner(must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(b.messages)
		for lines.Scan() {
			b.messages <- gjson.Parse(lines.Text())
		}
	}()
	t.Cleanup(func() {
		_ = b.in.Close()
		for range b.messages { //nolint:revive // drained, so that Wait may close the pipe
		}
		if err := cmd.Wait(); err != nil {
			t.Errorf("the bridge ended with %v", err)
		}
	})
	if e == legacy {
		b.do("initialize", `"protocolVersion":"2025-06-18","capabilities":`+b.capabilities)
		b.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	}
	return b
}

func (b *bridged) send(line string) { must(io.WriteString(b.in, line+"\r\n")) }

// until answers questions, and returns the first message that is wanted.
func (b *bridged) until(wanted func(gjson.Result) bool) gjson.Result {
	b.t.Helper()
	for deadline := time.After(patience); ; {
		select {
		case m, open := <-b.messages:
			switch {
			case !open:
				b.t.Fatal("the bridge ended")
			case wanted(m):
				return m
			case m.Get("method").Exists() && m.Get("id").Exists():
				b.send(`{"jsonrpc":"2.0","id":` + m.Get("id").Raw + `,"result":` + answerName + `}`)
			}
		case <-deadline:
			b.t.Fatal("the bridge said nothing")
		}
	}
}

func method(name string) func(gjson.Result) bool {
	return func(m gjson.Result) bool { return m.Get("method").String() == name }
}

func (b *bridged) do(name, params string) reply {
	b.t.Helper()
	id := fmt.Sprint(lastID.Add(1))
	b.send(b.message(id, name, params, ""))
	return reply{Result: b.until(func(m gjson.Result) bool { return m.Get("id").Raw == id })}
}

func TestTheStdioBridge(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}, `share = "instance"`, unpinned))
	for _, e := range eras {
		b, other := g.bridge(t, e, "ana"), g.bridge(t, e, "ana", "s")
		pid, otherPID := hostPID(t, b.do("tools/call", toolCall("s__pid", ""))), hostPID(t, other.do("tools/call", toolCall("pid", "")))
		equal(t, "each window has a process", pid != otherPID, true)
		_ = other.in.Close()
		eventually(t, "a closed window's process ends", func() bool { return !alive(otherPID) })

		b.send("not JSON")
		equal(t, "a bad line", b.until(method("")).Get("error.code").Int(), -32700)
		contains(t, b.do("tools/call", toolCall("s__ask", `{"method":"elicitation/create"}`)).Raw, map[era]string{legacy: "Ana", modern: "input_required"}[e])

		b.send(b.message(`"slow"`, "tools/call", toolCall("s__sleep", `{"ms":20,"steps":100000}`), `"progressToken":1`))
		b.until(method("notifications/progress"))
		b.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"slow"}}`)
		eventually(t, "the cancellation", func() bool { return b.do("tools/call", toolCall("s__count", `{"of":"cancelled"}`)).text() == "1" })

		if e == modern {
			b.send(b.message("", "subscriptions/listen", `"notifications":{"toolsListChanged":true}`, ""))
			b.until(method("notifications/subscriptions/acknowledged"))
		}
		b.send(b.message("", "tools/call", toolCall("s__grow", `{"name":"new"}`), ""))
		b.until(method(toolsChanged))
	}
	contains(t, g.bridge(t, modern, "nobody").do("tools/list", "").Raw, "the key is not known")
}

func TestTheStdioBridgeOutlivesTheGateway(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}))
	bridges := []*bridged{g.bridge(t, legacy, "ana"), g.bridge(t, modern, "bob")}
	bridges[0].do("resources/subscribe", `"uri":"fake://s/doc"`)
	g.kill()
	for _, b := range bridges {
		contains(t, b.do("tools/call", toolCall("s__echo", "")).Raw, "nothing was done")
	}
	g.start() // on another port
	for _, b := range bridges {
		equal(t, "after the restart", b.do("tools/call", toolCall("s__echo", "")).text(), "echo")
	}
	equal(t, "subscribed again", bridges[0].do("tools/call", toolCall("s__count", `{"of":"resources/subscribe"}`)).text(), "1")
}

func TestTheStdioBridgeAnswersAScriptBeforeItEnds(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, local("s", fake.Options{}))
	cmd := g.command(as("ana"), "stdio")
	cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"s__sleep","arguments":{"ms":200}}}`)
	contains(t, string(must(cmd.Output())), "slept")
}

func TestTheStdioBridgeSaysWhyARequestIsTooLarge(t *testing.T) {
	t.Parallel()
	b := serve(t, everyone, `limits { request = "1MiB" }`).bridge(t, modern, "ana")
	contains(t, b.do("tools/call", toolCall("gateway_status", `{"a":"`+strings.Repeat("x", 12<<20)+`"}`)).Raw, "the limit is 1048576 bytes")
}
