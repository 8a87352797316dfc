package e2e

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"gatehouse/e2e/fake"
)

func (r reply) approval() string { return r.Get("result._meta.gatehouse/denial.approval_id").String() }

// runAs runs a command that must succeed with a user's key.
func (g *gateway) runAs(user string, args ...string) string {
	g.t.Helper()
	stdout, stderr, ok := g.try(as(user), args...)
	if !ok {
		g.t.Fatalf("gatehouse %s failed:\n%s%s", strings.Join(args, " "), stdout, stderr)
	}
	return stdout
}

// desk lets ana and bob call with the approval of a lead, which ana is too.
func desk(settings ...string) string {
	return `role "lead" {}
role "staff" {
  allow "s__*" {
    approval {
      by = ["lead"]
      ` + strings.Join(settings, "\n") + `
    }
  }
}
` + member("ana", `roles = ["staff", "lead"]`) + member("bob", `roles = ["staff"]`) + member("lee", `roles = ["lead"]`)
}

func TestAnApprovalIsForOneCallAndOutlivesACrash(t *testing.T) {
	t.Parallel()
	f, block := remote(t, "s", "/mcp", fake.Options{Modern: true})
	g := serve(t, block, desk(`wait = "0s"`))
	const arguments = `{"a":1.10,"b":"x"}`
	first := g.client(t, modern, "ana").call("s__echo", arguments)
	id := first.approval()
	equal(t, "code", first.denial(), "approval_pending")
	equal(t, "asked again", g.client(t, legacy, "ana").call("s__echo", arguments).approval(), id)
	contains(t, g.runAs("lee", "approval", "list"), id, arguments)
	lacks(t, g.runAs("bob", "approval", "list"), id)
	contains(t, g.fails(as("ana"), "approval", "approve", id), "of their own")
	contains(t, g.fails(as("bob"), "approval", "approve", id), "no such approval")
	contains(t, g.fails(nil, "approval", "approve", id), "it needs lead")
	g.kill()
	g.start()
	g.runAs("lee", "approval", "approve", id)
	g.kill()
	g.start()

	ana := g.client(t, modern, "ana")
	for _, other := range []reply{ana.call("s__echo", `{"a":1.1,"b":"x"}`), ana.call("s__set", arguments), g.client(t, modern, "bob").call("s__echo", arguments)} {
		equal(t, "another call", other.denial(), "approval_pending")
	}
	var calls sync.WaitGroup
	for range 10 {
		calls.Go(func() { ana.call("s__echo", `{ "b": "\u0078", "a": 1.10 }`) })
	}
	calls.Wait()
	equal(t, "calls that went through", f.Count("echo"), 1)
	equal(t, "its record", g.audit("--outcome", "ok", "--tool", "s__echo")[0].Get("approval_id").String(), id)
	equal(t, "who approved", g.audit("--user", "lee")[0].Get("approval_id").String(), id)

	again := ana.call("s__echo", arguments).approval()
	g.run("approval", "reject", again, "--reason", "Once was enough.")
	rejected := ana.call("s__echo", arguments)
	equal(t, "code", rejected.denial(), "approval_rejected")
	contains(t, rejected.text(), "Once was enough.")
	contains(t, g.fails(as("lee"), "approval", "approve", again), "decided already")
}

// waitFor starts a call, and returns the id of the approval that it waits for.
func waitFor(c *client, tool string) (id string, result <-chan reply) {
	progress, done := make(chan string, 100), make(chan reply, 1)
	go func() {
		done <- c.post(context.Background(), c.message("", "tools/call", toolCall(tool, ""), `"progressToken":"p"`), func(m gjson.Result) {
			progress <- m.Get("params.message").String()
		})
	}()
	return strings.Fields(<-progress)[3], done
}

func TestAWaitingCallIsJudgedAgainWhenItIsApproved(t *testing.T) {
	t.Parallel()
	f, block := remote(t, "s", "/mcp", fake.Options{Modern: true})
	g := serve(t, block, desk())
	for _, e := range eras {
		id, result := waitFor(g.client(t, e, "bob"), "s__get")
		g.runAs("lee", "approval", "approve", id)
		equal(t, "approved", (<-result).Get("result.isError").Bool(), false)
		id, result = waitFor(g.client(t, e, "bob"), "s__"+map[era]string{modern: "set", legacy: "greet"}[e])
		g.runAs("lee", "approval", "reject", id)
		equal(t, "rejected", (<-result).denial(), "approval_rejected")
	}

	id, result := waitFor(g.client(t, modern, "bob"), "s__echo")
	g.reload(block, desk(), "guard \"s__echo\" {\ncheck { condition = user.name != \"bob\" }\n}")
	g.runAs("lee", "approval", "approve", id)
	equal(t, "refused meanwhile", (<-result).denial(), "forbidden")

	key := strings.TrimSpace(g.run("key", "create", "bob"))
	id, result = waitFor(g.client(t, modern, "", withKey(key)), "s__pid")
	g.run("key", "revoke", key)
	g.runAs("lee", "approval", "approve", id)
	equal(t, "revoked meanwhile", (<-result).denial(), "forbidden")
	equal(t, "calls", f.Count("echo")+f.Count("pid")+f.Count("set"), 0)

	_, result = waitFor(g.client(t, modern, "bob"), "s__env")
	g.stop()
	equal(t, "at shutdown", (<-result).denial(), "approval_pending")
}

func TestApprovalsExpireAndAreCapped(t *testing.T) {
	t.Parallel()
	block := local("s", fake.Options{})
	g := serve(t, block, desk(`wait = "0s"`), `approvals { pending = 2 }`)
	bob := g.client(t, modern, "bob")
	for n, want := range []string{"approval_pending", "approval_pending", "quota_exceeded"} {
		equal(t, "call", bob.call("s__echo", fmt.Sprintf(`{"n":%d}`, n)).denial(), want)
	}
	g.reload(block, desk(`wait = "0s"`, `expires = "50ms"`))
	ana := g.client(t, modern, "ana")
	id := ana.call("s__echo", "").approval()
	eventually(t, "its expiry", func() bool { return !strings.Contains(g.run("approval", "list"), id) })
	contains(t, g.fails(as("lee"), "approval", "approve", id), "expired")
}

func TestAGuardsApproverIsNeededBesideTheRoles(t *testing.T) {
	t.Parallel()
	g := serve(t, local("s", fake.Options{}), desk(`wait = "0s"`), "guard \"s__*\" {\napproval {}\n}")
	bob := g.client(t, modern, "bob")
	id := bob.call("s__get", "").approval()
	contains(t, g.runAs("lee", "approval", "approve", id), "an admin")
	equal(t, "with one of two", bob.call("s__get", "").approval(), id)
	g.run("approval", "approve", id)
	equal(t, "with both", bob.call("s__get", "").denial(), "")
}

func TestAnApprovalIsKeptIfItsCallWasNotSent(t *testing.T) {
	t.Parallel()
	_, up := remote(t, "s", "/mcp", fake.Options{Modern: true})
	g := serve(t, up, desk(`wait = "0s"`))
	bob := g.client(t, modern, "bob")
	g.runAs("lee", "approval", "approve", bob.call("s__set", "").approval())
	g.reload(serverBlock("s", `url = "http://`+closedPort(t)+`"`), desk(`wait = "0s"`))
	equal(t, "while it is down", bob.call("s__set", "").denial(), "unavailable")
	g.reload(up, desk(`wait = "0s"`))
	equal(t, "once it is back", bob.call("s__set", "").text(), "set")
}

func TestNoticesAreSignedMaskedAndRetried(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-for-the-webhook"
	notices := make(chan string, 10)
	var tries atomic.Int64
	hook := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, mac := must(io.ReadAll(r.Body)), hmac.New(sha256.New, []byte(secret))
		_, _ = fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		equal(t, "signature", r.Header.Get("Webhook-Signature"), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
		if tries.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		notices <- string(body)
	}))
	g := serve(t, local("s", fake.Options{Extra: []string{`{"name":"<!channel>","inputSchema":{"type":"object"}}`}}), desk(`wait = "0s"`),
		fmt.Sprintf("approvals {\nwebhook = %q\nsecret = %q\n}", hook.URL, secret))
	id := g.client(t, modern, "bob").call("s__<!channel>", `{"to":"li@example.com"}`).approval()
	asked := gjson.Parse(<-notices)
	equal(t, "type", asked.Get("type").String(), "approval.pending")
	equal(t, "arguments", asked.Get("arguments").String(), `{"to":"[REDACTED:email]"}`)
	contains(t, asked.Get("text").String(), "gatehouse approval approve "+id, "&lt;!channel&gt;")
	g.runAs("lee", "approval", "approve", id)
	contains(t, <-notices, "approval.approved")
}
