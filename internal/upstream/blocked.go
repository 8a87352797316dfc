package upstream

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/mcp"
	"gatehouse/internal/sandbox"
)

// Blocked is something that a server's sandbox refused.
type Blocked struct {
	Kind   string    `json:"kind" enum:"network,file,syscall,memory,processes"`
	What   string    `json:"what"`
	Reason string    `json:"reason"`
	Count  int       `json:"count"`
	Last   time.Time `json:"last"`
	fix    string
}

// blockLog keeps the latest distinct things that were blocked.
type blockLog struct {
	mu   sync.Mutex
	kept []Blocked // the newest last
}

const keptBlocked = 64

func (l *blockLog) add(d sandbox.Denial) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := Blocked{d.Kind, fmt.Sprintf("%.300s", d.What), d.Reason, 1, time.Now().UTC(), d.Fix}
	if i := slices.IndexFunc(l.kept, func(old Blocked) bool { return old.Kind == b.Kind && old.What == b.What }); i >= 0 {
		b.Count += l.kept[i].Count
		l.kept = slices.Delete(l.kept, i, i+1)
	}
	l.kept = append(l.kept[max(0, len(l.kept)+1-keptBlocked):], b)
}

// learnPorts mends the fix for a name that was only looked up, which guesses at
// port 443, if a failed call's text shows another.
func (l *blockLog) learnPorts(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, b := range l.kept {
		if b.fix != fmt.Sprintf(`network = ["%s:443"]`, b.What) {
			continue
		}
		_, rest, _ := strings.Cut(text, b.What+":")
		port, _ := strconv.ParseUint(rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))], 10, 16)
		if port == 0 && strings.Contains(text, "http://"+b.What) {
			port = 80
		}
		if port != 0 {
			l.kept[i].fix = fmt.Sprintf(`network = ["%s:%d"]`, b.What, port)
		}
	}
}

func (l *blockLog) since(start time.Time) []Blocked {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.kept), func(b Blocked) bool { return b.Last.Before(start) })
}

// allowing returns the lines of a sandbox block that would allow what was
// blocked. Each list starts with what the block has, so that it can replace it.
func allowing(blocked []Blocked, has config.Sandbox) (lines []string) {
	values := map[string][]string{}
	for key, entries := range map[string][]string{"read": has.Read, "write": has.Write, "network": has.Network} {
		for _, entry := range entries {
			values[key] = append(values[key], strings.Replace(strconv.Quote(entry), strings.Trim(strconv.Quote(config.Workspace), `"`), "${workspace}", 1))
		}
	}
	var keys []string
	for _, b := range blocked {
		key, value, ok := strings.Cut(b.fix, " = ")
		entry, isList := strings.CutPrefix(value, "[")
		if entry = strings.TrimSuffix(entry, "]"); !ok || slices.Contains(values[key], entry) {
			continue
		}
		if !isList {
			lines = append(slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, key+" = ") }), b.fix)
		} else if values[key] = append(values[key], entry); !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		lines = append(lines, fmt.Sprintf("%s = [%s]", key, strings.Join(values[key], ", ")))
	}
	slices.Sort(lines)
	return lines
}

// deny records what the slot's sandbox refused.
func (sl *slot) deny(d sandbox.Denial) {
	s := sl.endpoint
	sl.blocked.add(d)
	s.service.Load().blocked.add(d)
	s.pool.audit.Blocked(&call.Caller{Tenant: s.pool.tenant, User: sl.owner.user}, s.name, d)
}

// diagnose records the denials that a failure's text shows.
func (sl *slot) diagnose(text string) {
	if p := sl.process.Load(); p != nil {
		for _, d := range p.Diagnose(text) {
			sl.deny(d)
		}
	}
}

// blockedError is a failure during which the sandbox refused something.
type blockedError struct {
	error
	blocked []Blocked
}

func (e *blockedError) Unwrap() error { return e.error }

// killedError is the end of a process that passed a limit. It would do so again.
type killedError struct{ *blockedError }

func (e *killedError) Unwrap() error { return e.blockedError }

// blame ties a failed call to what the sandbox refused while it ran, and returns its error.
func (sl *slot) blame(c *call.Call, start time.Time, res *call.Result, err error) error {
	var text strings.Builder
	if answer, ok := errors.AsType[*mcp.Error](err); ok {
		text.WriteString(answer.Message)
	} else if err != nil {
		text.WriteString(sl.lastWords())
	}
	for _, block := range res.Body.Array("content") {
		text.WriteString(mcp.AsObject(block).Text("text") + "\n")
	}
	sl.diagnose(text.String())
	sl.endpoint.service.Load().blocked.learnPorts(text.String() + string(c.Arguments()))
	blocked := causes(sl.blocked.since(time.Time{}), start, text.String())
	switch exit, ended := errors.AsType[*sandbox.Exit](err); {
	case len(blocked) == 0:
		return err
	case ended && exit.Limit != "":
		return &killedError{&blockedError{err, blocked}}
	case err != nil:
		return &blockedError{err, blocked}
	}
	res.Blocked = sandboxRefusal(c, blocked).Denial
	return nil
}

var (
	// chromiumHome is where Chromium connects by itself, at its start and now and then.
	chromiumHome    = regexp.MustCompile(`\.(google|googleapis|gstatic|gvt1)\.com(:\d+)?$`)
	unreachableText = regexp.MustCompile(`(?i)ECONN|ENOTFOUND|EAI_|ERR_NAME|ERR_CONNECTION|getaddrinfo|no such host|name or service|` +
		`resol(ve |ution)|unreachable|connection (refused|error|failed|issue|attempts)|(not|to) connect|fetch failed|network error`)
)

// causes picks what a failure that began at start can be put down to. Programs
// probe for system calls and local ports, and browsers call home, and carry on
// when they are refused: such things count only if the failure's text bears them out.
func causes(all []Blocked, start time.Time, text string) (found []Blocked) {
	var named, unnamed []Blocked
	chatty := slices.ContainsFunc(all, func(b Blocked) bool {
		return b.Kind == "network" && (b.Last.Before(start) || chromiumHome.MatchString(b.What))
	})
	for _, b := range all {
		host, _, err := net.SplitHostPort(b.What)
		if err != nil {
			host = b.What
		}
		local := host == "localhost" || net.ParseIP(host).IsLoopback()
		switch {
		case b.Last.Before(start), b.Kind == "syscall" && !sandbox.SaysRefused(text):
		case b.Kind != "network":
			found = append(found, b)
		case strings.Contains(text, b.What), !local && strings.Contains(text, host):
			named = append(named, b)
		case chromiumHome.MatchString(b.What) && strings.Contains(text, "net::ERR_"): // Chromium's error about another site
		case unreachableText.MatchString(text), !local && !chatty:
			unnamed = append(unnamed, b)
		}
	}
	if len(named) == 0 {
		named = unnamed
	}
	return append(found, named...)
}

// lastWords returns the end of what the slot's process wrote.
func (sl *slot) lastWords() string {
	var text strings.Builder
	for _, line := range sl.endpoint.logs.after(sl.firstLine) {
		if line.User == sl.owner.user {
			text.WriteString(line.Text + "\n")
		}
	}
	return text.String()
}

func sandboxRefusal(c *call.Call, blocked []Blocked) *call.Result {
	var what []string
	var extra mcp.Object
	for _, b := range blocked[max(0, len(blocked)-5):] {
		if c.Verdict.Fields != nil && b.Kind == "file" { // it is taken from the server's words
			b.What = "a file"
		}
		what = append(what, fmt.Sprintf("%s (%s)", b.What, b.Reason))
		extra = call.BlockedExtra(extra, b.Kind, b.What)
	}
	res := call.Deny(call.SandboxDenied, "The sandbox of the server %q blocked %s. Trying again will not help: "+
		"tell the user, who can see how to allow it with `gatehouse status %[1]s`.", c.Target.Server, strings.Join(what, "; "))
	res.Denial.Extra = extra
	return res
}
