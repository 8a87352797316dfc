package upstream

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/sandbox"
	"gatehouse/internal/upstream/catalog"
	"gatehouse/internal/upstream/client"
	"gatehouse/internal/upstream/transport"
)

// Inspection says what to try on a server that is in no config.
type Inspection struct {
	config.Connection
	Hidden    []string      // from a local server
	Timeout   time.Duration // for each step
	Tool      string        // to call, if any
	Arguments mcp.Raw
}

// Report is how an Inspection went.
type Report struct {
	Failed   string    `json:"failed,omitempty"` // the step that did
	Steps    []Step    `json:"steps"`
	Tools    []mcp.Raw `json:"tools,omitempty"`
	Problems []string  `json:"problems,omitempty"`
	Result   mcp.Raw   `json:"result,omitzero"`
	Stderr   []string  `json:"stderr,omitempty"`
	Blocked  []Blocked `json:"blocked,omitempty"`

	Catalog *catalog.Catalog `json:"-"` // nil unless it was listed
}

// Step is the handshake, the listing or the call.
type Step struct {
	Name     string  `json:"name"`
	Duration float64 `json:"duration_ms"`
	Summary  string  `json:"summary,omitempty"`
	Error    string  `json:"error,omitempty"`
}

// Inspect talks to a server as the gateway would, and stops at the first step that fails.
func Inspect(ctx context.Context, in Inspection) *Report {
	var (
		r    = new(Report)
		logs = logRing{masks: new(call.Masks)}
		conn *client.Conn
		cat  *catalog.Catalog
	)
	step := func(name string, do func(context.Context) (summary string, err error)) {
		if r.Failed != "" {
			return
		}
		ctx, cancel := context.WithTimeoutCause(ctx, in.Timeout, fmt.Errorf("no answer within %s", in.Timeout))
		defer cancel()
		start := time.Now()
		summary, err := do(ctx)
		s := Step{Name: name, Duration: float64(time.Since(start).Microseconds()) / 1000, Summary: summary}
		if err != nil {
			r.Failed, s.Summary, s.Error = name, "", err.Error()
		}
		r.Steps = append(r.Steps, s)
	}
	var blocked blockLog
	var process *sandbox.Process
	var start transport.Launch
	if in.URL == "" {
		dir, err := os.MkdirTemp("", "gatehouse-inspect-")
		defer func() { _ = os.RemoveAll(dir) }()
		l := &launch{
			Host: Host{dir, in.Hidden}, Connection: in.Connection, server: "inspect", denied: blocked.add,
			log: func(line string) { logs.add("", line, false) }, started: func(p *sandbox.Process) { process = p },
		}
		if err == nil {
			start, err = l.prepare(ctx)
		}
		if err != nil {
			step("install", func(context.Context) (string, error) { return "", err })
		}
	}
	var inner func(transport.Options) (transport.Transport, error)
	if in.OpenAPI != "" {
		inner = newWay(in.Connection).openAPI
	}
	step("handshake", func(ctx context.Context) (_ string, err error) {
		conn, err = client.Dial(ctx, client.Options{
			Inner: inner, Launch: start,
			Connection: in.Connection, Limits: config.DefaultLimits, Private: true,
			Log: func(line string) { logs.add("", line, false) }, Mask: logs.masks.ForLogs().Text,
			Changed: func(string) {}, Notify: func(string, mcp.Object) {},
		})
		if err != nil {
			return "", err
		}
		server := mcp.AsObject(conn.Server)
		return fmt.Sprintf("%s %s, protocol %s over %s", server.Text("name"), server.Text("version"), conn.Version, conn.Transport()), nil
	})
	step("listing", func(ctx context.Context) (string, error) {
		listing, err := conn.List(ctx, func(*client.Listing) {})
		if err != nil {
			return "", err
		}
		cat = catalog.Build("", listing)
		r.Problems, r.Catalog = cat.Problems, cat
		for _, e := range cat.Entries[mcp.Tools] {
			r.Tools = append(r.Tools, e.Append(nil, false, true))
		}
		return fmt.Sprintf("tools %d, prompts %d, resources %d, templates %d",
			len(r.Tools), len(cat.Entries[mcp.Prompts]), len(cat.Entries[mcp.Resources]), len(cat.Entries[mcp.Templates])), nil
	})
	if in.Tool != "" {
		step("call", func(ctx context.Context) (string, error) { return in.Tool, r.call(ctx, conn, cat, in) })
	}
	if conn != nil {
		conn.Close()
	}
	for _, line := range logs.after(0) {
		r.Stderr = append(r.Stderr, line.Text)
	}
	if process != nil && r.Failed != "" {
		for _, d := range process.Diagnose(strings.Join(append(r.Stderr, string(r.Result)), "\n")) {
			blocked.add(d)
		}
	}
	r.Blocked = blocked.since(time.Time{})
	return r
}

func (r *Report) call(ctx context.Context, conn *client.Conn, cat *catalog.Catalog, in Inspection) error {
	e := cat.Named(mcp.Tools, in.Tool)
	if e == nil {
		return fmt.Errorf("the server lists no tool %q", in.Tool)
	}
	c := &call.Call{
		Method: mcp.CallTool, Peer: call.Deaf{}, Target: e.Target,
		Params: mcp.Object{{Name: "name", Value: mcp.Quote(in.Tool)}, {Name: "arguments", Value: in.Arguments}},
	}
	c.Target.Timeout = 2 * in.Timeout // the step's own deadline comes first, and says more
	body, err := conn.Call(ctx, c)
	if err != nil {
		return err
	}
	if r.Result = body.JSON(); body.Bool("isError") {
		return errors.New("the tool answered with isError")
	}
	return nil
}
