package code

import (
	"fmt"
	"strings"
)

// maxTail is the part of maxOutput that goes to the end, where a traceback is.
const maxTail = maxOutput / 8

// output keeps the start and the end of a stream.
type output struct {
	head, tail []byte
	dropped    int
}

func (o *output) Write(p []byte) (int, error) {
	n := min(len(p), maxOutput-maxTail-len(o.head))
	o.head, o.tail = append(o.head, p[:n]...), append(o.tail, p[n:]...)
	if extra := len(o.tail) - maxTail; extra > 0 {
		o.tail, o.dropped = o.tail[extra:], o.dropped+extra
	}
	return len(p), nil
}

func (o *output) String() string {
	var gap string
	if o.dropped > 0 {
		gap = fmt.Sprintf("\n[%d bytes left out]\n", o.dropped)
	}
	return strings.ToValidUTF8(string(o.head)+gap+string(o.tail), "\uFFFD")
}
