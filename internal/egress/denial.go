package egress

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// Denial is something that a policy blocked. Host is an address or a name made
// of letters, digits, '-', '_' and '.', so it is safe to print.
type Denial struct {
	Host   string
	Port   int // 0 if only a name was asked for
	Reason string
	Fix    string // the config that would allow it, or "" if none would
}

func (d Denial) Error() string {
	place := d.Host
	if d.Port != 0 {
		place = net.JoinHostPort(d.Host, strconv.Itoa(d.Port))
	}
	return place + " is blocked: " + d.Reason
}

const reasonUndeclared = "it is not in the sandbox's network list"

// denial blocks t. The entries are those that would allow it.
func (t target) denial(reason string, entries ...target) Denial {
	d := Denial{Host: t.host(), Port: int(t.port), Reason: reason}
	var quoted []string
	for _, entry := range entries {
		quoted = append(quoted, strconv.Quote(entry.String()))
	}
	if len(quoted) > 0 {
		d.Fix = fmt.Sprintf("network = [%s]", strings.Join(quoted, ", "))
	}
	return d
}

func (t target) undeclared() Denial { return t.denial(reasonUndeclared, t) }

// misnamed blocks a request for another site that was sent to t, whose address
// may well serve both.
func (t target) misnamed(field, claimed string) Denial {
	if host, _, err := net.SplitHostPort(claimed); err == nil {
		claimed = host
	}
	name, ok := canonical(claimed)
	if !ok {
		name = "another host"
	}
	return t.denial(fmt.Sprintf("its %s names %s", field, name))
}
