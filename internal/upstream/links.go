package upstream

import (
	"bytes"
	"hash/maphash"
	"sync"

	"gatehouse/internal/call"
	"gatehouse/internal/mcp"
)

// links remembers which server named a resource to which user, since servers
// need not list what their results point to.
type links struct {
	mu     sync.Mutex
	byUser map[string]*recentLinks
}

// recentLinks holds between one and two times maxLinks of the latest.
type recentLinks struct{ newer, older map[uint64]string }

const maxLinks = 4096

var linkSeed = maphash.MakeSeed()

func (l *links) server(user, uri string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	recent, key := l.byUser[user], maphash.String(linkSeed, uri)
	if recent == nil {
		return ""
	}
	if server, ok := recent.newer[key]; ok {
		return server
	}
	return recent.older[key]
}

func (l *links) add(c *call.Call, uri string) {
	if uri == "" {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	recent := l.byUser[c.Caller.User]
	if recent == nil {
		if l.byUser == nil {
			l.byUser = map[string]*recentLinks{}
		}
		recent = new(recentLinks)
		l.byUser[c.Caller.User] = recent
	}
	if recent.newer == nil || len(recent.newer) >= maxLinks {
		recent.newer, recent.older = map[uint64]string{}, recent.newer
	}
	recent.newer[maphash.String(linkSeed, uri)] = c.Target.Server
}

// note looks through a result for the resources that it names.
func (l *links) note(c *call.Call, body mcp.Object) {
	if c.Scope != "" {
		return
	}
	l.add(c, c.Target.App)
	l.add(c, body.Object("_meta").Object("ui").Text("resourceUri"))
	for _, field := range []string{"content", "messages", "contents"} {
		if !mentionsURI(body.Get(field)) {
			continue
		}
		for _, raw := range body.Array(field) {
			block := mcp.AsObject(raw)
			if field == "messages" {
				block = block.Object("content")
			}
			l.add(c, block.Text("uri"))
			l.add(c, block.Object("resource").Text("uri"))
		}
	}
}

// mentionsURI hops from quote to quote, which in a long text is many times
// quicker than bytes.Contains.
func mentionsURI(b []byte) bool {
	for i := bytes.IndexByte(b, '"'); i >= 0; i = bytes.IndexByte(b, '"') {
		if b = b[i+1:]; bytes.HasPrefix(b, []byte(`uri"`)) {
			return true
		}
	}
	return false
}
