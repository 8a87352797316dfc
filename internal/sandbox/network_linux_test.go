package sandbox

import (
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"gatehouse/internal/egress"
)

// nameServer refuses every query, and counts those that carry the marker.
func nameServer(t *testing.T, marker string) (address string, leaks *atomic.Int32) {
	conn := must(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = conn.Close() })
	leaks = &atomic.Int32{}
	go func() {
		for query := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			if strings.Contains(string(query[:n]), marker) {
				leaks.Add(1)
			}
			query[2], query[3] = 0x81, 0x83 // a response: no such name
			_, _ = conn.WriteTo(query[:n], from)
		}
	}()
	return conn.LocalAddr().String(), leaks
}

func TestContainsTheNetwork(t *testing.T) {
	each(t, withMounts, func(t *testing.T, spec Spec) {
		declared, other := greeter(t, "tcp", "127.0.0.1:0"), greeter(t, "tcp", "127.0.0.1:0")
		_, port, _ := net.SplitHostPort(declared)
		otherHost := greeter(t, "tcp", "127.0.0.2:"+port)
		server, leaks := nameServer(t, "stolen")
		spec.Network.Allow = must(egress.ParseAllowlist([]string{declared}))
		r := start(t, spec)
		equal(t, r.can("dial", "tcp", declared), "hello")
		r.cannot("lookup", "stolen.example.test.", server)
		if spec.Isolation == None {
			r.can("dial", "tcp", other)
			r.can("dial", "tcp", otherHost)
			equal(t, leaks.Load() > 0, true)
			return
		}
		r.cannot("dial", "tcp", other)
		r.cannot("dial", "tcp", otherHost)
		equal(t, leaks.Load(), 0)
		r.Diagnose("")
		_, otherPort, _ := net.SplitHostPort(other)
		d, _ := r.find("network", ":"+otherPort)
		contains(t, d.Fix, otherPort)

		// The sandbox's own resolver is the gate, which answers by itself.
		r.cannot("lookup", "stolen.example.test.")
		r.await(t, "network", "stolen.example.test")
	}, unconfined)
}

func TestTreeHasSocketsOfItsOwn(t *testing.T) {
	each(t, withMounts, func(t *testing.T, spec Spec) {
		d := newTree(t)
		named := greeter(t, "unix", d.at("named"))
		spec.Write, spec.Home = []string{named}, d.at("home")
		r := start(t, spec)
		for _, at := range [][2]string{{"unix", "/tmp/s"}, {"unix", privateHome + "/s"}, {"unix", "@s"}, {"tcp", "127.0.0.1:0"}} {
			equal(t, r.can("dial", at[0], r.can("listen", at[0], at[1])), "hello")
		}
		if spec.Isolation != GVisor {
			equal(t, r.can("dial", "unix", named), "hello")
		}
	})
}
