package upstream

import (
	"cmp"
	"context"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
)

// Status describes a server. Only admins get the fields after Tools.
type Status struct {
	Name      string `json:"name"`
	State     string `json:"state" enum:"starting,ready,idle,down" doc:"A local server is idle while no process runs for it."`
	Transport string `json:"transport"`
	Protocol  string `json:"protocol,omitempty"`
	Tools     int    `json:"tools" doc:"For an admin, all that the server lists; for others, those granted."`

	Share       string   `json:"share,omitempty"`
	Connections int      `json:"connections,omitempty" doc:"Running processes, or open sessions."`
	Prompts     int      `json:"prompts,omitempty"`
	Resources   int      `json:"resources,omitempty"`
	ToolNames   []string `json:"tool_names,omitempty" doc:"The full names, as grants spell them."`
	Unpinned    int      `json:"unpinned,omitempty" doc:"Definitions that have changed, and wait to be accepted."`
	Error       string   `json:"error,omitempty"`
	Problems    []string `json:"problems,omitempty" doc:"What the server lists and the gateway withholds, and why."`
}

// Status describes the servers: all of them in full, or else those on which
// the caller has a grant, without what is the operator's business.
func (p *Pool) Status(c *call.Caller, full bool) []Status {
	all := []Status{}
	for _, s := range p.current.Load().sorted {
		if full {
			st := s.status()
			st.Unpinned = len(s.changes())
			all = append(all, st)
		} else if c.Sees(s.name) {
			st := s.status()
			all = append(all, Status{
				Name: st.Name, State: st.State, Transport: st.Transport, Protocol: st.Protocol, Tools: len(p.Visible(c, s.name, mcp.Tools)),
			})
		}
	}
	return all
}

func (s *server) status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := Status{Name: s.name, Share: string(s.connection.Share), Transport: "stdio"}
	if s.connection.URL != "" {
		st.Transport = cmp.Or(s.transport, s.connection.Transport, config.TransportHTTP)
	}
	for _, sl := range s.slots {
		if sl.conn != nil {
			st.Connections++
		}
	}
	switch {
	case s.failure != nil:
		st.State, st.Error = "down", s.pool.masks.Cause(s.failure.Error())
	case !s.current || st.Connections == 0 && len(s.slots) > 0:
		st.State = "starting"
	case st.Connections == 0:
		st.State = "idle"
	default:
		st.State = "ready"
	}
	if c := s.base; c != nil {
		st.Protocol = c.Version
		for _, problem := range c.Problems {
			st.Problems = append(st.Problems, s.pool.masks.Cause(problem))
		}
		st.Tools, st.Prompts = len(c.Entries[mcp.Tools]), len(c.Entries[mcp.Prompts])
		st.Resources = len(c.Entries[mcp.Resources]) + len(c.Entries[mcp.Templates])
		for _, e := range c.Entries[mcp.Tools] {
			st.ToolNames = append(st.ToolNames, e.Target.Full)
		}
	}
	return st
}

func (s *server) lastFailure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.failure, errStarting)
}

func (p *Pool) statusTool() builtin {
	return builtin{
		definition: `{"name":"gateway_status","title":"Gateway status",` +
			`"description":"Shows who you are to the gateway, and which of your servers are up. Use it when a tool is missing or unavailable.",` +
			`"inputSchema":{"type":"object","properties":{}},"annotations":{"readOnlyHint":true,"openWorldHint":false}}`,
		handler: func(_ context.Context, c *call.Call) *call.Result {
			report := mcp.Marshal(struct {
				Version string   `json:"version"`
				User    string   `json:"user"`
				Servers []Status `json:"servers"`
			}{mcp.Build, c.Caller.User, p.Status(c.Caller, false)})
			return &call.Result{Body: mcp.Object{
				{Name: "content", Value: mcp.Array([]mcp.Raw{mcp.TextContent(string(report))})},
				{Name: "structuredContent", Value: report},
			}}
		},
	}
}
