// Package egress is a sandbox's only way out to the network.
//
// The sandbox has a network namespace in which every address is local. Its init
// opens a DNS socket and a listener for each declared port there (Plumb), and
// hands them to the gateway, whose Gate serves them from outside. A name is
// answered with a stand-in address, so the Gate knows from the address that was
// dialled which host was meant, and dials that host itself. The program needs
// no proxy settings and has no route around the Gate.
package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
)

// maxConnections bounds the open connections of one Gate.
const maxConnections = 512

// Hostname is the name that a sandbox should give itself. It resolves there.
const Hostname = "sandbox"

// resolverAddr is where a sandbox's DNS queries are answered.
const resolverAddr = "127.0.0.53"

// Policy is what one sandbox may do on the network.
type Policy struct {
	Allow       Allowlist
	Credentials []Credential
	ExtraRoots  []byte // PEM, trusted beside the system's roots by the sandbox and the Gate
}

// IsZero reports whether the policy asks for no network at all.
func (p Policy) IsZero() bool {
	return len(p.Allow.rules) == 0 && len(p.Credentials) == 0 && len(p.ExtraRoots) == 0
}

// Plan is what Plumb needs to know of a policy. It holds no secret.
type Plan struct {
	Ports []uint16
}

// Gate enforces a Policy for one sandbox.
type Gate struct {
	dialer    Dialer
	denied    func(Denial)
	names     *directory
	injector  *injector // nil without credentials
	bundle    []byte    // nil if the system's roots will do
	open      atomic.Int32
	witnesses atomic.Pointer[[]*witness]

	ctx    context.Context // ends with the Gate
	cancel context.CancelFunc
}

// NewGate makes the Gate of one sandbox. It calls denied, which may be nil,
// from several goroutines at once and as often as the sandbox cares to be
// refused; the refusal waits for it to return.
func NewGate(p Policy, denied func(Denial)) (*Gate, error) {
	if denied == nil {
		denied = func(Denial) {}
	}
	g := &Gate{dialer: Dialer{Allow: p.Allow}, denied: denied, names: newDirectory(p.Allow)}
	var ownRoot []byte
	if len(p.Credentials) > 0 {
		var err error
		if g.injector, err = newInjector(p, g.dialContext, denied); err != nil {
			return nil, err
		}
		ownRoot = g.injector.authority.pem
	}
	if len(ownRoot)+len(p.ExtraRoots) > 0 {
		g.bundle = slices.Concat(ownRoot, certificates(p.ExtraRoots), systemRoots())
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g, nil
}

// Plan returns what to pass to Plumb.
func (g *Gate) Plan() Plan { return Plan{Ports: g.dialer.Allow.ports} }

// Files returns the files to place in the sandbox, by path.
func (g *Gate) Files() map[string][]byte {
	files := map[string][]byte{
		"/etc/resolv.conf": []byte("nameserver " + resolverAddr + "\n"),
		// With ::1 as well, a program would knock there first on its way to a
		// listener of its own, and that would count as a denial.
		"/etc/hosts":         []byte("127.0.0.1 localhost " + Hostname + "\n::1 ip6-localhost\n"),
		"/etc/nsswitch.conf": []byte("passwd: files\ngroup: files\nhosts: files dns\n"),
	}
	if g.bundle != nil {
		files[BundlePath] = g.bundle
	}
	return files
}

// Env returns the variables to set in the sandbox. Where Files cannot be put at
// their own paths, replace each value that equals BundlePath.
func (g *Gate) Env() map[string]string {
	env := map[string]string{}
	if g.bundle != nil {
		for _, name := range bundleVariables {
			env[name] = BundlePath
		}
	}
	if g.injector != nil {
		for _, s := range g.injector.secrets {
			env[s.Name] = s.placeholder
		}
	}
	return env
}

// Close ends every listener and connection, after a last Sync.
func (g *Gate) Close() {
	g.Sync()
	g.cancel()
	if g.injector != nil {
		g.injector.transport.CloseIdleConnections()
	}
}

// own closes c with the Gate.
func (g *Gate) own(c io.Closer) (release func() bool) {
	return context.AfterFunc(g.ctx, func() { _ = c.Close() })
}

// dialContext dials under the policy and reports a refusal.
func (g *Gate) dialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := g.dialer.DialContext(ctx, network, address)
	if d, ok := errors.AsType[Denial](err); ok {
		g.denied(d)
	}
	return conn, err
}

// admit counts a connection, which the caller must take off g.open again.
func (g *Gate) admit(t target) bool {
	if g.open.Add(1) <= maxConnections {
		return true
	}
	g.open.Add(-1)
	g.denied(t.denial(fmt.Sprintf("the sandbox already has %d connections open", maxConnections)))
	return false
}
