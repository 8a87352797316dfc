package call

import "strings"

// TraceID returns the trace id in the first valid W3C traceparent, or "".
func TraceID(traceparents ...string) string {
	for _, p := range traceparents {
		if len(p) < 55 || p[2] != '-' || p[35] != '-' || p[52] != '-' {
			continue
		}
		if id := p[3:35]; strings.Trim(id, "0123456789abcdef") == "" && strings.Trim(id, "0") != "" {
			return id
		}
	}
	return ""
}
