package egress

import (
	"errors"
	"net"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// resolver answers a sandbox's DNS from the allowlist alone. No query is passed
// on, even under a wildcard: a name is looked up only when it is connected to.
type resolver struct {
	*Gate
	reported dnsmessage.Question
}

func (r *resolver) serve(conn net.PacketConn) {
	query := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if reply, err := r.answer(query[:n]); err == nil {
			_, _ = conn.WriteTo(reply, from)
		}
	}
}

func (r *resolver) answer(query []byte) ([]byte, error) {
	var p dnsmessage.Parser
	header, err := p.Start(query)
	if err != nil {
		return nil, err
	}
	q, err := p.Question()
	if err != nil || header.Response || header.OpCode != 0 {
		return nil, errors.New("not a query")
	}
	reply := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: header.ID, Response: true, Authoritative: true,
			RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{q},
	}
	name, ok := canonical(q.Name.String())
	own := name == localhost || name == Hostname
	switch {
	case !ok || strings.HasSuffix(name, ".in-addr.arpa") || strings.HasSuffix(name, ".ip6.arpa"):
		reply.RCode = dnsmessage.RCodeNameError
	case !own && !r.dialer.Allow.AllowsHost(name):
		reply.RCode = dnsmessage.RCodeNameError
		r.report(name, q)
	case q.Type == dnsmessage.TypeA && q.Class == dnsmessage.ClassINET:
		addr := loopbacks[0]
		if !own {
			addr = r.names.standIn(name)
		}
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: 60},
			Body:   &dnsmessage.AResource{A: addr.As4()},
		}}
	}
	return reply.Pack()
}

// report counts the A and AAAA queries of one look-up as one denial.
func (r *resolver) report(name string, q dnsmessage.Question) {
	if q.Name == r.reported.Name && q.Type != r.reported.Type {
		r.reported = dnsmessage.Question{}
		return
	}
	r.reported = q
	r.denied(target{name: name}.denial(reasonUndeclared, target{name: name, port: 443}))
}
