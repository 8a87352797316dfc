//go:build peers

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// plan is what a client does: connect, list the tools, make the calls, get the
// prompt and read the resource. It prints a JSON report.
type plan struct {
	URL      string     `json:"url"`
	Key      string     `json:"key"`
	Command  []string   `json:"command,omitempty"`
	Calls    []planCall `json:"calls"`
	Prompt   string     `json:"prompt"`
	Resource string     `json:"resource"`
}

type planCall struct {
	Name      string         `json:"name"`
	Arguments map[string]any `json:"arguments"`
	want      string
}

// output runs a program that `make tools` installed.
func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 6*patience)
	defer cancel()
	cmd, stderr := exec.CommandContext(ctx, program, args...), new(syncBuffer)
	cmd.Stderr = stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v (these tests are run by `make test`)\n%s\n%s", program, err, out, stderr)
	}
	return string(out)
}

func script(program string, args ...string) func(*testing.T, plan) string {
	return func(t *testing.T, p plan) string {
		return output(t, program, append(args, string(must(json.Marshal(p))))...)
	}
}

type keyed string

func (key keyed) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(r)
}

//nolint:staticcheck // sampling is deprecated, and still has to be bridged
func goClient(t *testing.T, p plan) string {
	var progress atomic.Int64
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ana"}}, nil
		},
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Role: "assistant", Model: "test", Content: &mcp.TextContent{Text: "sampled text"}}, nil
		},
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { progress.Add(1) },
	})
	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: p.URL, HTTPClient: &http.Client{Transport: keyed(p.Key)}}
	if p.Command != nil {
		cmd := exec.Command(p.Command[0], p.Command[1:]...)
		cmd.Env = []string{"GATEHOUSE_URL=" + p.URL, "GATEHOUSE_KEY=" + p.Key}
		transport = &mcp.CommandTransport{Command: cmd}
	}
	ctx := t.Context()
	session := must(client.Connect(ctx, transport, nil))
	defer func() { equal(t, "closing", session.Close(), nil) }()
	var tools, results []any
	for _, tool := range must(session.ListTools(ctx, nil)).Tools {
		tools = append(tools, tool.Name)
	}
	for i, c := range p.Calls {
		params := &mcp.CallToolParams{Name: c.Name, Arguments: c.Arguments}
		params.SetProgressToken(i)
		results = append(results, must(session.CallTool(ctx, params)))
	}
	return string(must(json.Marshal(map[string]any{
		"era":   map[bool]era{true: modern, false: legacy}[session.InitializeResult().ProtocolVersion == "2026-07-28"],
		"tools": tools, "results": results,
		"prompt":   must(session.GetPrompt(ctx, &mcp.GetPromptParams{Name: p.Prompt})),
		"resource": must(session.ReadResource(ctx, &mcp.ReadResourceParams{URI: p.Resource})),
		"progress": progress.Load(),
	})))
}

// everythingOverHTTP starts server-everything with one of its HTTP transports.
func everythingOverHTTP(t *testing.T, transport string) string {
	cmd := exec.Command("node", "--import", "./peers/loopback.ts", "peers/node_modules/.bin/mcp-server-everything", transport)
	out := bufio.NewReader(must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	for {
		if port := gjson.Parse(must(out.ReadString('\n'))).Int(); port > 0 {
			go func() { _, _ = io.Copy(io.Discard, out) }()
			return fmt.Sprintf("http://127.0.0.1:%d", port)
		}
	}
}

var officialClients = map[string]struct {
	era era
	run func(*testing.T, plan) string
}{
	"TypeScript 1":  {legacy, script("node", "peers/client1.ts")},
	"TypeScript 2":  {modern, script("node", "peers/client2.ts")},
	"Python":        {modern, script("python", "peers/client.py", "auto")},
	"Python legacy": {legacy, script("python", "peers/client.py", "legacy")},
	"Go":            {modern, goClient},
}

func npm(name string) string { return must(filepath.Abs("peers/node_modules/.bin/mcp-server-" + name)) }

func TestOfficialClientsReachRealServers(t *testing.T) {
	t.Parallel()
	folder := must(filepath.EvalSymlinks(t.TempDir()))
	output(t, "git", "init", "--quiet", folder)
	output(t, "git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--quiet", "--allow-empty", "-m", "The first commit")
	writable := fmt.Sprintf("sandbox { write = [%q] }", folder)
	g := serve(t, everyone,
		serverBlock("everything", fmt.Sprintf("command = [%q]", npm("everything")), "sampling = true"),
		serverBlock("files", fmt.Sprintf("command = [%q, %q]", npm("filesystem"), folder), writable),
		serverBlock("git", fmt.Sprintf(`command = ["mcp-server-git", "--repository", %q]`, folder), fmt.Sprintf("env = { PATH = %q }", os.Getenv("PATH")), writable),
		serverBlock("http", `url = "`+everythingOverHTTP(t, "streamableHttp")+`/mcp"`),
		serverBlock("sse", `url = "`+everythingOverHTTP(t, "sse")+`/sse"`),
		serverBlock("go", fmt.Sprintf("command = [%q]", goServer), "sampling = true"),
	)
	eventually(t, "every server is listed", func() bool { return !strings.Contains(g.run("status"), "starting") })
	lacks(t, g.run("status"), "withheld", "down")

	for name, client := range officialClients {
		for transport, command := range map[string][]string{"HTTP": nil, "stdio": {binary, "stdio"}} {
			t.Run(name+" over "+transport, func(t *testing.T) {
				type args = map[string]any
				file := filepath.Join(folder, name+transport+".txt")
				p := plan{g.url + "/mcp", keyOf("ana"), command, []planCall{
					{"everything__echo", args{"message": "你好"}, "Echo: 你好"},
					{"everything__get-structured-content", args{"location": "Chicago"}, "temperature"},
					{"everything__trigger-long-running-operation", args{"duration": 0.3, "steps": 3}, "completed"},
					{"everything__trigger-elicitation-request", args{}, "Name: Ana"},
					{"everything__trigger-sampling-request", args{"prompt": "Hi"}, "sampled text"},
					{"files__write_file", args{"path": file, "content": "by " + name}, "Successfully"},
					{"files__read_text_file", args{"path": file}, "by " + name},
					{"git__git_status", args{"repo_path": folder}, filepath.Base(file)},
					{"git__git_log", args{"repo_path": folder}, "The first commit"},
					{"http__trigger-elicitation-request", args{}, "Name: Ana"},
					{"sse__trigger-elicitation-request", args{}, "Name: Ana"},
					{"go__test_input_required_result_elicitation", args{}, "Hello, Ana!"},
					{"go__test_input_required_result_sampling", args{}, "sampled text"},
					{"go__test_x_mcp_header", args{"region": "eu"}, "region=eu"},
				}, "everything__simple-prompt", "demo://resource/dynamic/text/1"}
				if transport == "HTTP" && strings.HasPrefix(name, "TypeScript") { // a task, which takes four seconds
					p.Calls = append(p.Calls, planCall{"everything__simulate-research-query", args{"topic": "owls"}, "Research Report: owls"})
				}
				report := gjson.Parse(client.run(t, p))
				equal(t, "era", era(report.Get("era").String()), client.era)
				for i, c := range p.Calls {
					result := report.Get(fmt.Sprint("results.", i))
					contains(t, report.Get("tools").Raw, `"`+c.Name+`"`)
					contains(t, fmt.Sprint(result.Get("content.#.text").Value()), c.want)
					equal(t, c.Name+": isError", result.Get("isError").Bool(), false)
				}
				equal(t, "progress came", report.Get("progress").Int() > 0, true)
				contains(t, report.Get("prompt").Raw, "simple prompt")
				contains(t, report.Get("resource").Raw, "Resource 1")
			})
		}
	}
}

// These clients hold every result to the tool's listed outputSchema.
func TestOfficialClientsAcceptFilteredResults(t *testing.T) {
	t.Parallel()
	shop, _ := startShop(t, "-listen", "127.0.0.1:0")
	g := serve(t, serverBlock("shop", fmt.Sprintf("url = %q", shop)), serverBlock("everything", fmt.Sprintf("command = [%q]", npm("everything"))), roleOf("ana", `
allow "shop__get_order" {
  fields = ["$.customer.email", "$.items[*].name"]
  redact = ["email"]
}
allow "everything__get-structured-content" { fields = ["$.conditions"] }
prompts "*" {}
resources "*" {}`))
	for name, client := range officialClients {
		t.Run(name, func(t *testing.T) {
			results := gjson.Get(client.run(t, plan{g.url + "/mcp", keyOf("ana"), nil, []planCall{
				{Name: "shop__get_order", Arguments: map[string]any{"order_id": "A-1"}},
				{Name: "everything__get-structured-content", Arguments: map[string]any{"location": "Chicago"}},
			}, "everything__simple-prompt", "demo://resource/dynamic/text/1"}), "results")
			contains(t, results.Get("#.structuredContent").Raw, "[REDACTED:email]", "Kettle", "conditions")
			lacks(t, results.Raw, "Li Wei", "temperature", "true")
		})
	}
}
