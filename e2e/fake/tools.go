package fake

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
)

var tools = map[string]func(r *request, args gjson.Result){
	// echo answers with the request as it arrived.
	"echo": func(r *request, _ gjson.Result) {
		r.reply(text("echo") + `,"structuredContent":{"params":` + r.params.Raw + `,"headers":` + r.headers + `,"declared":` + r.capabilities().Raw + `}`)
	},
	// raw answers with the given members, and line with the given message.
	"raw": func(r *request, args gjson.Result) { r.reply(args.Get("members").String()) },
	"line": func(r *request, args gjson.Result) {
		r.send(strings.ReplaceAll(args.Get("line").String(), "$ID", r.id))
	},
	"big":   func(r *request, args gjson.Result) { r.reply(text(strings.Repeat("x", int(args.Get("bytes").Int())))) },
	"count": func(r *request, args gjson.Result) { r.reply(text(strconv.Itoa(r.Count(args.Get("of").String())))) },
	"pid":   func(r *request, _ gjson.Result) { r.reply(text(identity(os.Getpid()))) },
	"env":   func(r *request, _ gjson.Result) { r.reply(text(strings.Join(os.Environ(), "\n"))) },
	"drop":  func(r *request, _ gjson.Result) { r.hangUp() },
	"get":   func(r *request, _ gjson.Result) { r.reply(text(r.value("state"))) },
	"set": func(r *request, args gjson.Result) {
		r.values.Store("state", args.Get("value").String())
		r.reply(text("set"))
	},
	"sleep": sleep,
	"ask":   ask,
	"log": func(r *request, _ gjson.Result) {
		if r.value("level") != "" || r.meta("io.modelcontextprotocol/logLevel").Exists() {
			for _, level := range []string{"debug", "error"} {
				r.send(notification("notifications/message", `{"level":"`+level+`","data":"said at `+level+`"}`))
			}
		}
		r.reply(text("logged"))
	},
	"noise": func(r *request, _ gjson.Result) {
		fmt.Println("Listening on stdout, by mistake")
		fmt.Println(`{"level":"info","id":` + r.id + `,"msg":"a log line that has an id"}`)
		fmt.Fprint(os.Stderr, strings.Repeat(strings.Repeat("e", 1<<16)+"\n", 64), "the \x1b[2Jlast word\n")
		r.send("Loading..." + `{"jsonrpc":"2.0","id":` + r.id + `,"result":{"content":[{"type":"text","text":"caf` + "\xe9" + `"}]}}`)
	},
	"grow": func(r *request, args gjson.Result) {
		r.values.Store("grown", args.Get("name").String())
		r.broadcast("notifications/tools/list_changed", "{}")
		r.reply(text("grown"))
	},
	"touch": func(r *request, args gjson.Result) {
		if uri := args.Get("uri"); r.Modern || r.value(uri.String()) == "resources/subscribe" {
			r.broadcast("notifications/resources/updated", `{"uri":`+uri.Raw+`}`)
		}
		r.reply(text("touched"))
	},
	// daemon starts a process that leaves the server's group and session.
	"daemon": func(r *request, _ gjson.Result) {
		cmd := exec.Command("/bin/sh", "-c", "trap '' TERM; exec sleep 120")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if err := cmd.Start(); err != nil {
			r.fail(-32603, err.Error(), "null")
			return
		}
		r.reply(text(identity(cmd.Process.Pid)))
	},
	// add reads a counter, pauses and writes it back, so calls that overlap lose an update.
	"add": func(r *request, args gjson.Result) {
		key := "counter " + args.Get("key").String()
		before := r.value(key)
		time.Sleep(time.Duration(args.Get("ms").Int()) * time.Millisecond)
		r.values.Store(key, before+args.Get("text").String())
		r.reply(text(before + args.Get("text").String()))
	},
	// once appends its id to a file, which outlives the server.
	"once": func(r *request, args gjson.Result) {
		f, err := os.OpenFile(args.Get("file").String(), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err == nil {
			_, err = fmt.Fprintln(f, args.Get("id").String())
			err = errors.Join(err, f.Close())
		}
		if err != nil {
			r.fail(-32603, err.Error(), "null")
			return
		}
		time.Sleep(5 * time.Millisecond)
		r.reply(text(r.Name))
	},
	"name":  func(r *request, _ gjson.Result) { r.reply(text(r.Name)) },
	"greet": func(r *request, args gjson.Result) { r.reply(text("Hello, " + args.Get("name").String() + "!")) },
}

// identity is a pid, and on Linux the namespace in which it means something.
func identity(pid int) string {
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return fmt.Sprint(pid, " ", namespace)
}

func (r *request) capabilities() gjson.Result {
	if r.Modern {
		return r.meta("io.modelcontextprotocol/clientCapabilities")
	}
	return gjson.Parse(r.value("capabilities"))
}

func (r *request) call() {
	name := r.params.Get("name").String()
	r.count(name)
	switch {
	case jobs[name] != nil:
		r.startTask(name)
	case tools[name] != nil:
		tools[name](r, r.params.Get("arguments"))
	case r.params.Get("arguments.rows").Exists():
		rows := Rows(int(r.params.Get("arguments.rows").Int()))
		r.reply(text(rows) + `,"structuredContent":` + rows)
	case r.params.Get("arguments.members").Exists(): // the extra ones are raw or echo
		tools["raw"](r, r.params.Get("arguments"))
	default:
		tools["echo"](r, gjson.Result{})
	}
}

// sleep waits for ms, steps times, and reports progress after each if asked to.
func sleep(r *request, args gjson.Result) {
	for step := range max(1, args.Get("steps").Int()) {
		select {
		case <-r.ctx.Done():
			r.count("cancelled")
			return
		case <-time.After(time.Duration(args.Get("ms").Int()) * time.Millisecond):
		}
		if token := r.meta("progressToken"); token.Exists() {
			r.send(notification("notifications/progress", fmt.Sprintf(`{"progressToken":%s,"progress":%d,"message":%s}`, token.Raw, step+1, quote(args.Get("tag").String()))))
		}
	}
	r.reply(text("slept" + args.Get("tag").String()))
}

const nameQuestion = `{"message":"Name?","requestedSchema":{"type":"object","properties":{"name":{"type":"string"}}}}`

var questions = map[string]string{
	"elicitation/create":     nameQuestion,
	"sampling/createMessage": `{"messages":[{"role":"user","content":{"type":"text","text":"Hi"}}],"maxTokens":9}`,
	"roots/list":             `{}`,
}

// ask puts a question the given number of times, and answers with the answers.
func ask(r *request, args gjson.Result) {
	method, times := args.Get("method").String(), max(1, int(args.Get("times").Int()))
	params := questions[method]
	if args.Get("params").Exists() {
		params = args.Get("params").Raw
	}
	if r.Modern {
		answers := r.params.Get("requestState").String()
		if answer := r.params.Get("inputResponses.only"); answer.Exists() {
			answers += answer.Raw + "\n"
		}
		if strings.Count(answers, "\n") < times {
			r.reply(`"resultType":"input_required","requestState":` + quote(answers) + `,"inputRequests":{"only":{"method":"` + method + `","params":` + params + `}}`)
		} else {
			r.reply(text(answers))
		}
		return
	}
	var answers strings.Builder
	for range times {
		answers.WriteString(r.askClient(method, params) + "\n")
	}
	r.reply(text(answers.String()))
}

// askClient makes a legacy server's request, and returns the result or the error.
func (r *request) askClient(method, params string) string {
	id, answer := r.newID(), make(chan gjson.Result, 1)
	r.asked.Store(id, answer)
	r.send(`{"jsonrpc":"2.0","id":` + id + `,"method":"` + method + `","params":` + params + `}`)
	select {
	case m := <-answer:
		return m.Get("result").Raw + m.Get("error").Raw
	case <-r.ctx.Done():
		r.count("cancelled")
		return ""
	}
}

func (r *request) listTools() {
	var all []string
	define := func(name, more string) {
		all = append(all, `{"name":"`+name+`","description":"A fake tool.","inputSchema":{"type":"object"}`+more+`}`)
	}
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		define(name, "")
	}
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		define(name, map[bool]string{false: `,"execution":{"taskSupport":"required"}`}[r.Modern])
	}
	if grown := r.value("grown"); grown != "" {
		define(grown, "")
	}
	all = append(all, r.Extra...)
	from, to, next := int(r.params.Get("cursor").Int()), len(all), ""
	switch {
	case r.PageSize > 0 && from+r.PageSize < len(all):
		to = from + r.PageSize
		next = fmt.Sprintf(`,"nextCursor":"%d"`, to)
	case r.LoopCursor:
		next = fmt.Sprintf(`,"nextCursor":"%d"`, r.PageSize)
	}
	r.reply(`"tools":[` + strings.Join(all[from:to], ",") + `]` + next)
}

// Rows returns a table as JSON, at about 200 bytes a row.
func Rows(n int) string {
	rows := make([]string, n)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"id":%d,"price":%d.10,"name":"第%[1]d行 🦉","note":"a \"quoted\" line\n%[3]s"}`, 9007199254740993+i, i, strings.Repeat("é…x", 18))
	}
	return `{"rows":[` + strings.Join(rows, ",") + `]}`
}
