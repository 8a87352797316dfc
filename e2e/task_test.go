package e2e

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

const takesTasks = `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`

// startTask returns the params that name the task.
func (c *client) startTask(tool, arguments string) string {
	c.t.Helper()
	params, path := toolCall(tool, arguments), "result.taskId"
	if c.era == legacy {
		params, path = params+`,"task":{"ttl":60000}`, "result.task.taskId"
	}
	r := c.do("tools/call", params)
	if !r.Get(path).Exists() {
		c.t.Fatalf("no task: %s", r.Raw)
	}
	lacks(c.t, r.Raw, "upstream-")
	return `"taskId":` + r.Get(path).Raw
}

func (c *client) awaitTask(task, status string) (state gjson.Result) {
	c.t.Helper()
	eventually(c.t, "status "+status, func() bool {
		state = c.do("tasks/get", task).Get("result")
		return state.Get("status").String() == status
	})
	return state
}

// taskResult answers the task's questions, and returns its result.
func (c *client) taskResult(task string) (result gjson.Result) {
	c.t.Helper()
	if c.era == legacy {
		r := c.do("tasks/result", task)
		for _, m := range append(r.before, r.Result) {
			contains(c.t, m.Raw, task)
			lacks(c.t, m.Raw, "upstream-")
		}
		return r.Get("result")
	}
	eventually(c.t, "the task's end", func() bool {
		state := c.do("tasks/get", task).Get("result")
		if lacks(c.t, state.Raw, "upstream-"); state.Get("inputRequests").Exists() {
			c.do("tasks/update", task+","+c.responses(state))
		}
		result = state.Get("result")
		return result.Exists()
	})
	return result
}

func TestTasksCrossEveryPairing(t *testing.T) {
	t.Parallel()
	g := serve(t, everyone, allUpstreams(t, fake.Options{}))
	g.pairings(func(t *testing.T, e era, server string) {
		ana, bob := g.client(t, e, "ana", can(takesTasks)), g.client(t, e, "bob", can(takesTasks))

		task := ana.startTask(server+"__multi_input", "")
		ana.awaitTask(task, "input_required")
		for _, method := range []string{"tasks/get", "tasks/cancel", map[era]string{modern: "tasks/update", legacy: "tasks/result"}[e]} {
			equal(t, method+" by another user", bob.do(method, task).code(), -32602)
		}
		if e == legacy {
			contains(t, ana.do("tasks/list", "").Raw, task)
			equal(t, "another user's list", bob.do("tasks/list", "").Get("result.tasks").Raw, "[]")
		}
		later := g.client(t, e, "ana", can(takesTasks)) // in another session
		contains(t, later.taskResult(task).Get("content.0.text").String(), "first", "second", "Ana")
		ana.awaitTask(task, "completed")

		task = ana.startTask(server+"__failing_job", "")
		equal(t, "isError", ana.taskResult(task).Get("isError").Bool(), true)
		ana.awaitTask(task, map[era]string{modern: "completed", legacy: "failed"}[e])
		contains(t, ana.awaitTask(ana.startTask(server+"__protocol_error_job", ""), "failed").Raw, "the job broke")

		cancels := func() string { return ana.call(server+"__count", `{"of":"tasks/cancel"}`).text() }
		before := cancels()
		task = ana.startTask(server+"__slow_compute", `{"seconds":600}`)
		equal(t, "statusMessage", ana.awaitTask(task, "working").Get("statusMessage").String(), "at work")
		ana.do("tasks/cancel", task)
		ana.awaitTask(task, "cancelled")
		eventually(t, "the server's task is cancelled", func() bool { return cancels() != before })

		// A client that takes no tasks just waits.
		plain := g.client(t, e, "ana", can(canAnswerAll))
		equal(t, "awaited", plain.call(server+"__slow_compute", `{"seconds":0.05}`).text(), "computed")
		contains(t, plain.call(server+"__confirm_delete", "").text(), "Ana")
	})
	for _, r := range g.audit("--tool", "legacy-stdio__multi_input") {
		equal(t, "a task's outcome", r.Get("outcome").String(), "ok")
		contains(t, r.Get("result").String(), "Ana")
	}
}

func TestATaskClosesWhenItsGrantGoes(t *testing.T) {
	t.Parallel()
	server := local("s", fake.Options{Modern: true})
	g := serve(t, everyone, server)
	c := g.client(t, modern, "ana", can(takesTasks))
	task := c.startTask("s__slow_compute", "")
	c.awaitTask(task, "completed")
	g.reload(server, `user "ana" { key = "`+keyOf("ana")+`" }`)
	equal(t, "tasks/get", c.do("tasks/get", task).code(), -32602)
}

func TestFinishedTasksAreKeptWithinTheLimit(t *testing.T) {
	t.Parallel()
	c := serve(t, everyone, "limits {\nrequest = \"1MiB\"\nin_flight = \"4MiB\"\n}").client(t, legacy, "ana")
	for range 10 {
		contains(t, c.do("tools/call", toolCall("gateway_status", "")+`,"task":{}`, `"padding":"`+strings.Repeat("x", 900_000)+`"`).Raw, "taskId")
	}
	eventually(t, "only the latest are left", func() bool { return c.do("tasks/list", "").Get("result.tasks.#").Int() == 2 })
}
