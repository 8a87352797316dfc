package fake

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// job is what a task does: it asks its questions, takes its time, and ends.
type job struct {
	questions []string
	takes     time.Duration
	result    string
	fails     bool
}

// The names are those that the conformance suite's task scenarios call.
var jobs = map[string]func(args gjson.Result) job{
	"slow_compute": func(args gjson.Result) job {
		return job{takes: time.Duration(args.Get("seconds").Float() * float64(time.Second)), result: text("computed")}
	},
	"failing_job":         func(gjson.Result) job { return job{result: text("it went wrong") + `,"isError":true`} },
	"protocol_error_job":  func(gjson.Result) job { return job{fails: true} },
	"confirm_delete":      func(gjson.Result) job { return job{questions: []string{"confirm"}} },
	"multi_input":         func(gjson.Result) job { return job{questions: []string{"first", "second"}} },
	"test_tool_with_task": func(gjson.Result) job { return job{} },
}

// task is guarded by Server.mu.
type task struct {
	job
	id      string
	started time.Time
	answers string
	ctx     context.Context
	cancel  context.CancelFunc
}

func (r *request) startTask(name string) {
	t := &task{job: jobs[name](r.params.Get("arguments")), id: "upstream-" + r.newID(), started: time.Now()}
	t.answers = r.params.Get("inputResponses").Raw
	switch {
	case r.Modern && !r.capabilities().Get(`extensions.io\.modelcontextprotocol/tasks`).Exists():
		r.fail(-32021, "tasks are required", `{"requiredCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}`)
		return
	case !r.Modern && !r.params.Get("task").Exists():
		r.fail(-32601, "tasks are required", "null")
		return
	case r.Modern && name == "test_tool_with_task" && t.answers == "":
		r.reply(`"resultType":"input_required","inputRequests":{"user_name":{"method":"elicitation/create","params":` + nameQuestion + `}}`)
		return
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	r.mu.Lock()
	r.tasks[t.id] = t
	r.mu.Unlock()
	r.count("task")
	if state := r.state(t, "working"); r.Modern {
		r.reply(`"resultType":"task",` + state)
	} else {
		r.reply(`"task":{` + state + `}`)
	}
}

func (r *request) state(t *task, status string) string {
	times := map[bool]string{true: `"ttlMs":60000,"pollIntervalMs":20`, false: `"ttl":60000,"pollInterval":20`}[r.Modern]
	return fmt.Sprintf(`"taskId":%q,"status":%q,"statusMessage":"at work","createdAt":%[3]q,"lastUpdatedAt":%[3]q,%s`, t.id, status, t.started.Format(time.RFC3339), times)
}

// progress returns the task's status, and the members that go with it in the modern era.
func (r *request) progress(t *task) (status, detail string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var open []string
	for _, key := range t.questions {
		if !strings.Contains(t.answers, `"`+key+`"`) {
			open = append(open, `"`+key+`":{"method":"elicitation/create","params":`+nameQuestion+`}`)
		}
	}
	switch {
	case t.ctx.Err() != nil:
		return "cancelled", ""
	case len(open) > 0:
		return "input_required", `,"inputRequests":{` + strings.Join(open, ",") + `}`
	case time.Since(t.started) < t.takes:
		return "working", ""
	case t.fails:
		return "failed", `,"error":{"code":-32603,"message":"the job broke"}`
	case t.result == "":
		return "completed", `,"result":{` + text(t.answers) + `}`
	}
	return "completed", `,"result":{` + t.result + `}`
}

func (r *request) addAnswer(t *task, answer string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t.answers += answer
}

func (r *request) serveTask(method string) {
	r.mu.Lock()
	t := r.tasks[r.params.Get("taskId").String()]
	r.mu.Unlock()
	if t == nil {
		r.fail(-32602, "no such task", "null")
		return
	}
	switch status, detail := r.progress(t); {
	case method == "tasks/cancel":
		t.cancel()
		r.reply("")
	case method == "tasks/get" && r.Modern:
		r.reply(r.state(t, status) + detail)
	case method == "tasks/get":
		r.reply(r.state(t, status))
	case method == "tasks/update" && r.Modern:
		r.addAnswer(t, r.params.Get("inputResponses").Raw)
		r.reply("")
	case method == "tasks/result" && !r.Modern:
		r.taskResult(t)
	default:
		r.fail(-32601, "Method not found", "null")
	}
}

func (r *request) taskResult(t *task) {
	related := `"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"` + t.id + `"}}`
	for _, key := range t.questions {
		r.addAnswer(t, `"`+key+`":`+r.askClient("elicitation/create", "{"+related+","+nameQuestion[1:]))
	}
	select {
	case <-time.After(t.takes - time.Since(t.started)):
	case <-t.ctx.Done():
	case <-r.ctx.Done():
		return
	}
	if status, detail := r.progress(t); status == "completed" {
		r.reply(related + "," + strings.TrimSuffix(strings.TrimPrefix(detail, `,"result":{`), "}"))
	} else {
		r.fail(-32603, "the job broke", "null")
	}
}
