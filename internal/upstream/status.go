package upstream

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/oauth"
	"gatehouse/internal/upstream/catalog"
)

// Status describes a server. Only admins get the fields after Tools.
type Status struct {
	Name      string `json:"name"`
	State     string `json:"state" enum:"starting,ready,idle,down" doc:"A local server is idle while no process runs for it."`
	Transport string `json:"transport"`
	Protocol  string `json:"protocol,omitempty"`
	Tools     int    `json:"tools" doc:"For an admin, all that the server lists; for others, those granted."`

	Lent        bool     `json:"lent,omitempty" doc:"It is the operator's."`
	Isolation   string   `json:"isolation,omitempty" doc:"How a local server is confined: native, gvisor, landlock, image or none."`
	Share       string   `json:"share,omitempty"`
	Connections int      `json:"connections,omitempty" doc:"Running processes, or open sessions."`
	Prompts     int      `json:"prompts,omitempty"`
	Resources   int      `json:"resources,omitempty"`
	ToolNames   []string `json:"tool_names,omitempty" doc:"The full names, as grants spell them."`
	Unpinned    int      `json:"unpinned,omitempty" doc:"Definitions that have changed, and wait to be accepted."`
	Error       string   `json:"error,omitempty"`
	Problems    []string `json:"problems,omitempty" doc:"What the gateway withholds and why, and rules that match no tool."`

	ExpiredLocks int              `json:"expired_locks,omitempty" doc:"Leases that ran out after a call whose outcome is unknown."`
	Blocked      []Blocked        `json:"blocked,omitempty" doc:"What its sandbox has refused."`
	Allow        []string         `json:"allow,omitempty" doc:"The lines of a sandbox block that would allow that."`
	Endpoints    []EndpointStatus `json:"endpoints,omitempty" doc:"If it has several."`
	Versions     []VersionStatus  `json:"versions,omitempty" doc:"If it has several."`
}

// EndpointStatus describes a replica, a standby, or the one endpoint of a version.
type EndpointStatus struct {
	Name    string `json:"name"`
	URL     string `json:"url,omitempty"`
	Standby bool   `json:"standby,omitempty"`
	State   string `json:"state"`
	Error   string `json:"error,omitempty"`
}

// VersionStatus describes a version.
type VersionStatus struct {
	Name   string  `json:"name"`
	Weight float64 `json:"weight"`
	Score
	Out    string   `json:"taken_out,omitempty" doc:"Why it gets no users."`
	Breaks []string `json:"breaks,omitempty" doc:"How its tools could break callers of the stable version's."`
}

// Status describes the servers: all of them in full, or else those on which
// the caller has a grant, without what is the operator's business.
func (p *Pool) Status(c *call.Caller, full bool) []Status {
	all := []Status{}
	for _, sv := range p.current.Load().sorted {
		switch {
		case full && sv.Lent: // where it runs, and why it fails, is the operator's business
			st, ceiling := sv.versions[0].status(), p.current.Load().config.Ceiling
			names := slices.DeleteFunc(st.ToolNames, func(name string) bool { return !ceiling.Admits(name) })
			all = append(all, Status{Name: st.Name, State: st.State, Transport: st.Transport, Protocol: st.Protocol, Tools: len(names), ToolNames: names, Lent: true})
		case full:
			all = append(all, sv.status())
		case c.Sees(sv.Name):
			st := sv.versionFor(c).status()
			all = append(all, Status{
				Name: st.Name, State: st.State, Transport: st.Transport, Protocol: st.Protocol, Tools: len(p.Visible(c, sv.Name, mcp.Tools)),
			})
		}
	}
	return all
}

func (sv *service) status() Status {
	st, stable := sv.versions[0].status(), sv.versions[0].listed()
	st.Connections, st.Problems = 0, append(st.Problems, sv.unmatched()...)
	st.Unpinned = len(sv.changes())
	st.Blocked = sv.blocked.since(time.Time{})
	st.Allow = allowing(st.Blocked, sv.Versions[0].Endpoints[0].Sandbox)
	for i := range st.Blocked {
		st.Blocked[i].What = sv.pool.masks.Cause(st.Blocked[i].What)
	}
	for _, v := range sv.versions {
		for i, s := range v.endpoints {
			own := s.status()
			url, _, _ := strings.Cut(s.url, "?")
			st.Connections += own.Connections
			st.Endpoints = append(st.Endpoints, EndpointStatus{s.key, sv.pool.masks.Cause(url), i >= v.Primaries, own.State, own.Error})
		}
		if len(sv.versions) > 1 {
			out, _ := sv.pool.board.Get(v.outName())
			own := VersionStatus{Name: v.Name, Weight: v.Weight, Score: v.score.sum(), Out: out.Reason}
			if listed := v.listed(); listed != nil && stable != nil {
				own.Breaks = stable.Breaks(listed)
			}
			st.Versions = append(st.Versions, own)
		}
	}
	if len(st.Endpoints) == 1 {
		st.Endpoints = nil
	}
	return st
}

// listed returns what a fresh connection to the version lists, or nil.
func (v *version) listed() *catalog.Catalog {
	for _, s := range v.endpoints {
		if listed := s.listedFor(nil); listed != nil {
			return listed
		}
	}
	return nil
}

// status is that of the endpoint that is best off.
func (v *version) status() (best Status) {
	rank := func(st Status) int { return slices.Index([]string{"down", "starting", "idle", "ready"}, st.State) }
	for _, s := range v.endpoints {
		if st := s.status(); rank(st) > rank(best) {
			best = st
		}
	}
	return best
}

func (s *endpoint) status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := Status{Name: s.name, Share: string(s.configured.Share), Transport: "stdio"}
	switch box := s.configured.Sandbox; {
	case s.remote:
		st.Transport = cmp.Or(s.transport, s.configured.Transport, config.TransportHTTP)
	case box.Image != "":
		st.Isolation = "image"
	default:
		st.Isolation = string(isolationOf(box))
	}
	for _, sl := range s.slots {
		if sl.conn != nil {
			st.Connections++
		}
	}
	switch {
	case is[*oauth.ConnectError](s.failure):
		st.State, st.Error = "down", fmt.Sprintf("the gateway is not signed in to it; run `gatehouse login %s`", s.name)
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

// StatusTool is gateway_status.
func (p *Pool) StatusTool() Builtin {
	return Builtin{
		Definition: `{"name":"gateway_status","title":"Gateway status",` +
			`"description":"Shows who you are to the gateway, and which of your servers are up. Use it when a tool is missing or unavailable.",` +
			`"inputSchema":{"type":"object","properties":{}},"annotations":{"readOnlyHint":true,"openWorldHint":false}}`,
		Handler: func(_ context.Context, c *call.Call) *call.Result {
			return call.Structured(mcp.Marshal(struct {
				Version string   `json:"version"`
				User    string   `json:"user"`
				Servers []Status `json:"servers"`
			}{mcp.Build, c.Caller.User, p.Status(c.Caller, false)}))
		},
	}
}
