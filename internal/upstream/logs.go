package upstream

import (
	"strings"
	"sync"
	"time"

	"gatehouse/internal/call"
)

// LogLine is a line that a server wrote, or one about its connection.
type LogLine struct {
	Number int64     `json:"number"`
	Time   time.Time `json:"time"`
	User   string    `json:"user,omitempty" doc:"Whose process or session it came from."`
	Text   string    `json:"text"`
}

const (
	keptLines = 1000
	maxLine   = 2000
)

// logRing keeps a server's latest lines.
type logRing struct {
	masks *call.Masks
	mu    sync.Mutex
	lines []LogLine
	total int64
}

// add masks a line and then cuts it, so that the cut cannot hide what a value is.
func (r *logRing) add(user, text string, own bool) {
	if own { // the gateway's own words, whose addresses say where to
		text = r.masks.Cause(text)
	} else {
		text = r.masks.ForLogs().Text(text)
	}
	text = strings.Clone(text[:min(len(text), maxLine)])
	r.mu.Lock()
	defer r.mu.Unlock()
	line := LogLine{r.total + 1, time.Now().UTC(), user, strings.ToValidUTF8(text, "\uFFFD")}
	if len(r.lines) < keptLines {
		r.lines = append(r.lines, line)
	} else {
		r.lines[r.total%keptLines] = line
	}
	r.total++
}

func (r *logRing) count() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.total
}

// Logs returns the kept lines of a server that are numbered above after.
func (p *Pool) Logs(server string, after int64) (lines []LogLine, ok bool) {
	s := p.current.Load().byName[server]
	if s == nil || s.Lent {
		return nil, false
	}
	return s.logs.after(after), true
}

func (r *logRing) after(after int64) []LogLine {
	r.mu.Lock()
	defer r.mu.Unlock()
	if after > r.total { // the number is from before the gateway restarted
		after = 0
	}
	lines := []LogLine{}
	for n := max(after, r.total-keptLines, 0); n < r.total; n++ {
		lines = append(lines, r.lines[n%keptLines])
	}
	return lines
}
